//! The host's files and folders, and the recorder behind `capture`.

pub mod backoff;
pub mod blocking;
pub mod clock;
pub mod code_pages;
pub mod descriptors;
pub mod file;
pub mod folder;
pub mod folder_id;
pub mod pause;
pub mod pem;
pub mod recorder;
