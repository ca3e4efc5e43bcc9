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

#[cfg(test)]
mod tests {
    use std::{fs, slice};

    use super::*;

    fn resident_file_bytes() -> usize {
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let kilobytes = crate::host::file::property(&status, "RssFile").unwrap().trim_end_matches(" kB");
        1024 * kilobytes.parse::<usize>().unwrap()
    }

    #[test]
    fn the_code_leaves_memory_and_comes_back_the_same() {
        let start = &raw const __executable_start;
        // SAFETY: The program's file is mapped between these two for as long as it runs.
        let code = unsafe { slice::from_raw_parts(start, (&raw const etext).addr() - start.addr()) };
        let copy = code.to_vec();
        let before = resident_file_bytes();
        release();
        // The tests beside this one map some of it again at once.
        assert!(resident_file_bytes() < before - code.len() / 4);
        assert!(code == copy);
    }
}
