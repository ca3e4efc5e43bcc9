//! AMD's libamd_smi, hosted by a child process.

pub mod child;
mod client;
mod ffi;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod layouts;
mod library;
mod protocol;

pub use client::{Client, Task};
pub use library::{Library, REMEDY};
