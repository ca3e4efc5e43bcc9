//! AMD's libamd_smi, hosted by a child process.

pub mod child;
mod client;
mod ffi;
mod layouts;
mod library;
mod protocol;

pub use client::{Client, Task};
pub use library::{Library, LibraryUse, Options};
