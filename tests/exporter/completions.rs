//! The completion script, in a real bash.

use std::process::Command;

use crate::support::{BINARY, Run, exporter};

/// What bash offers for the last of the words.
fn offers(words: &str) -> String {
    const COMPLETE: &str = r#"
        eval "$("$BINARY" completions Bash)"
        COMP_WORDS=(amd-exporter "$@") COMP_CWORD=$#
        function=$(complete -p amd-exporter | sed 's/.*-F \([^ ]*\).*/\1/')
        $function amd-exporter "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[*]}""#;

    let mut bash = Command::new("bash");
    bash.args(["-c", COMPLETE, "bash"]).args(words.split(' ')).env("BINARY", BINARY);
    Run::of(bash.current_dir(env!("CARGO_MANIFEST_DIR"))).succeeded().trim().into()
}

#[test]
fn commands_flags_and_files_are_completed() {
    assert_eq!(offers("li"), "list");
    assert_eq!(offers("list --j"), "--json");
    assert_eq!(offers("once --otlp.p"), "--otlp.protocol --otlp.push-timeout");
    assert_eq!(offers("--config.file Cargo.t"), "Cargo.toml");
}

#[test]
fn the_exporters_own_commands_are_not_offered() {
    let offered = offers("");
    let commands = Vec::from_iter(offered.split(' ').filter(|word| !word.starts_with('-')));
    assert_eq!(
        commands,
        ["once", "list", "check", "events", "report", "doctor", "capture", "forget", "completions", "help"]
    );
}

#[test]
fn an_unknown_shell_is_refused_with_the_known_ones() {
    Run::of(&mut exporter(&["completions", "tcsh"])).expect_refusal(&["tcsh", "bash", "zsh"]);
}
