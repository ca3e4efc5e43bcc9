//! The real binary on simulated machines. These need no GPU, no root, and no program but a C compiler.

mod amdsmi;
mod choosing;
mod counters;
mod cpu;
mod demo;
mod docs;
mod faults;
mod identity;
mod list;
mod partitions;
mod push_faults;
mod push_settings;
mod pushing;
mod readings;
mod serving;
mod settings;
#[path = "../support/mod.rs"]
mod support;
