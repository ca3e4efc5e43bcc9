//! A line on a terminal that shows how far a long report has come.

use std::{
    io::{self, IsTerminal},
    time::{Duration, Instant},
};

const QUIET_AT_FIRST: Duration = Duration::from_secs(1);
const ERASE_LINE: &str = "\r\x1b[K";

pub struct Progress {
    started: Instant,
    is_shown: bool,
}

impl Progress {
    pub fn new() -> Self {
        Self { started: Instant::now(), is_shown: false }
    }

    pub fn show(&mut self, step: &str) {
        if self.started.elapsed() > QUIET_AT_FIRST && io::stderr().is_terminal() {
            eprint!("{ERASE_LINE}{step}");
            self.is_shown = true;
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_shown {
            eprint!("{ERASE_LINE}");
        }
    }
}
