//! Tuning of the allocator.

#![allow(unsafe_code)]

/// glibc gives large blocks back to the kernel when they are freed. A page of 10,000 series would then be faulted in
/// anew by every scrape, which takes a third of its time.
/// One arena serves all threads, since they seldom run at once.
pub fn tune() {
    #[cfg(target_env = "gnu")]
    for (setting, value) in
        [(libc::M_MMAP_THRESHOLD, 8 << 20), (libc::M_TRIM_THRESHOLD, 16 << 20), (libc::M_ARENA_MAX, 1)]
    {
        // SAFETY: It takes only numbers, and no other thread has started.
        unsafe { libc::mallopt(setting, value) };
    }
}
