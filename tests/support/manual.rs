//! The manual's blocks of commands, and running them as written.
//!
//! A word after a block's language names the suite that runs it, as in "```sh slurm". tests/manual.rs runs those without one.

use std::{
    env, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use tempfile::TempDir;

use super::Run;

pub const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

pub struct Block {
    pub language: String,
    pub suite: String,
    pub text: String,
}

/// The README and all under docs/, from the checkout's root.
pub fn pages() -> Vec<String> {
    let (mut pages, mut folders) = (vec!["README.md".to_owned()], vec![PathBuf::from("docs")]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(Path::new(CHECKOUT).join(&folder)).unwrap().map(Result::unwrap) {
            let path = folder.join(entry.file_name());
            if entry.path().is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|extension| extension == "md") {
                pages.push(path.display().to_string());
            }
        }
    }
    pages.sort();
    pages
}

pub fn text_of(page: &str) -> String {
    fs::read_to_string(Path::new(CHECKOUT).join(page)).unwrap()
}

pub fn blocks(page: &str) -> Vec<Block> {
    let block = |fenced: &str| {
        let (head, text) = fenced.split_once('\n').unwrap();
        let (language, suite) = head.split_once(' ').unwrap_or((head, ""));
        Block { language: language.into(), suite: suite.into(), text: text.into() }
    };
    text_of(page).split("```").skip(1).step_by(2).map(block).collect()
}

impl Block {
    /// `None` unless it has commands.
    pub fn script(&self) -> Option<String> {
        match self.language.as_str() {
            "sh" => Some(self.text.clone()),
            "console" => {
                Some(self.text.lines().filter_map(|line| Some(format!("{}\n", line.strip_prefix("$ ")?))).collect())
            }
            _ => None,
        }
    }

    /// Each line of output that the block shows must be in `output`, but for its figures and spacing.
    #[track_caller]
    pub fn assert_shows(&self, output: &str) {
        let words = |line: &str| String::from_iter(line.chars().filter(|each| each.is_alphabetic()));
        let shown = self.text.lines().filter(|line| self.language == "console" && !line.starts_with("$ "));
        for part in shown.flat_map(|line| line.split('…')) {
            assert!(words(output).contains(&words(part)), "the manual shows {part:?}, which is not in:\n{output}");
        }
    }
}

/// A reader's terminal: an empty working folder, and scripts that stand in for programs that a test cannot run.
pub struct Terminal {
    pub folder: TempDir,
    programs: TempDir,
}

impl Terminal {
    pub fn new() -> Self {
        let terminal = Self { folder: TempDir::new().unwrap(), programs: TempDir::new().unwrap() };
        terminal.stand_in("sudo", r#"exec "$@""#);
        terminal
    }

    /// A name with a slash is in the working folder. The script's own `PATH` has the real program of that name.
    pub fn stand_in(&self, name: &str, script: &str) {
        let path = if name.contains('/') { self.folder.path().join(name) } else { self.program(name) };
        let real = if name == "sudo" { String::new() } else { format!("PATH='{}'", env::var("PATH").unwrap()) };
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, format!("#!/bin/bash\nset -e\n{real}\n{script}\n")).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn program(&self, name: &str) -> PathBuf {
        self.programs.path().join(name)
    }

    pub fn command(&self, script: &str) -> Command {
        let mut shell = Command::new("bash");
        // What the script has put in the background ends with it.
        shell.args([
            "-euo",
            "pipefail",
            "-c",
            &format!("trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT\n{script}"),
        ]);
        shell.env("PATH", format!("{}:{}", self.programs.path().display(), env::var("PATH").unwrap()));
        shell.current_dir(self.folder.path());
        shell
    }

    /// Checks that the block succeeds, and prints what the manual shows.
    #[track_caller]
    pub fn follow(&self, block: &Block) {
        block.assert_shows(Run::of(&mut self.command(&block.script().unwrap())).succeeded());
    }
}
