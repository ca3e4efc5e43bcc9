//! Loading a vendor library. Only a child process does this.

#![allow(unsafe_code)]

use std::{
    error::Error,
    ffi::{CStr, c_int},
    path::Path,
};

use libloading::os::unix::{self, RTLD_NOW};

/// Stays loaded until the process ends.
pub struct Library(&'static unix::Library);

impl Library {
    /// `scope` is `RTLD_LOCAL` or `RTLD_GLOBAL`.
    pub fn open(path: &Path, scope: c_int) -> Result<Self, String> {
        // SAFETY: This runs the library's constructors, which is what the child process is for.
        let library = unsafe { unix::Library::open(Some(path), RTLD_NOW | scope) };
        Ok(Self(Box::leak(Box::new(library.map_err(|error| error.source().unwrap_or(&error).to_string())?))))
    }

    /// # Safety
    ///
    /// `F` must be the function's signature.
    pub unsafe fn function<F: Copy>(&self, name: &CStr) -> Result<F, String> {
        // SAFETY: The caller vouches for the type, and the library is never unloaded.
        let symbol = unsafe { self.0.get::<F>(name) };
        symbol.map(|symbol| *symbol).map_err(|_| format!("it lacks {}", name.to_string_lossy()))
    }
}
