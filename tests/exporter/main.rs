//! The real binary on simulated machines. These need no GPU, no root, and no program but a C compiler.

mod allocations;
mod amdsmi;
mod capture;
mod choosing;
mod completions;
mod counter_faults;
mod counter_listing;
mod counter_values;
mod counting;
mod cpu;
mod demo;
mod dme;
mod dme_config;
mod docs;
mod doctor;
mod driver;
mod faults;
mod health;
mod identity;
mod list;
mod listener;
mod partitions;
mod push_faults;
mod push_settings;
mod pushing;
mod readings;
mod serving;
mod settings;
mod sockets;
mod status_page;
#[path = "../support/mod.rs"]
mod support;
mod totals;
mod workloads;
