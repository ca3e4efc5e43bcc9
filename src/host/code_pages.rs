//! Letting go of the program's own code that only its start needed.

#![allow(unsafe_code)]

unsafe extern "C" {
    /// The linker puts only read-only parts of the program's file between these two.
    static __executable_start: u8;
    static etext: u8;
}

/// The kernel maps the neighbours of each page that runs, so the start leaves most of the file resident, with the code
/// of features that are off. The pages stay in the page cache, and those that a scrape needs are mapped again.
pub fn release() {
    let start = &raw const __executable_start;
    let length = (&raw const etext).addr() - start.addr();
    let whole_pages = length - length % rustix::param::page_size();
    // SAFETY: Nothing has written to these pages, so the kernel gives the same bytes again on their next use.
    unsafe { libc::madvise(start.cast_mut().cast(), whole_pages, libc::MADV_DONTNEED) };
}
