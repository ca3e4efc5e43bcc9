//! A state folder that outlasts the exporters that use it.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use tempfile::TempDir;

use super::{Machine, Run, Scrape, Server};

pub struct State(TempDir);

impl State {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    pub fn flag(&self) -> String {
        format!("--state.folder={}", self.folder().display())
    }

    pub fn file(&self) -> PathBuf {
        self.folder().join("state.json")
    }

    /// Empty while there is no file.
    pub fn text(&self) -> String {
        fs::read_to_string(self.file()).unwrap_or_default()
    }

    pub fn command(&self, machine: &Machine, arguments: &[&str]) -> Command {
        let mut command = machine.command(arguments);
        command.env("STATE_DIRECTORY", self.folder());
        command
    }

    pub fn serve(&self, machine: &Machine, arguments: &[&str]) -> Server {
        Server::start(&mut self.command(machine, arguments))
    }

    /// Starts a server, scrapes it, and stops it cleanly.
    pub fn scrape(&self, machine: &Machine) -> Scrape {
        self.serve(machine, &[]).scrape()
    }

    pub fn run(&self, machine: &Machine, arguments: &[&str]) -> Run {
        Run::of(&mut self.command(machine, arguments))
    }
}
