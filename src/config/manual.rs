//! The man page and shell completions, made from the command line's grammar.

use clap_complete::Shell;
use clap_mangen::{
    Man,
    roff::{Roff, bold, roman},
};

pub fn man_page(grammar: clap::Command) -> anyhow::Result<String> {
    // clap_mangen's own synopsis lists every flag, and it refers to a page for each command.
    let mut usage = Roff::new();
    usage.control("SH", ["SYNOPSIS"]).text([bold(grammar.get_name()), roman(" [COMMAND] [OPTIONS]")]);
    usage.control("SH", ["COMMANDS"]);
    for command in grammar.get_subcommands() {
        let about = command.get_about().unwrap_or_default().to_string();
        usage.control("TP", []).text([bold(command.get_name())]).text([roman(about)]);
        for argument in command.get_arguments() {
            let name = argument
                .get_long()
                .map_or_else(|| argument.get_id().as_str().to_uppercase(), |long| format!("--{long}"));
            let help = argument.get_help().unwrap_or_default();
            usage.control("br", []).text([bold(name), roman(format!(": {help}"))]);
        }
    }
    let mut notes = Roff::new();
    notes.control("SH", ["NOTES"]).control("nf", []);
    notes.text([roman(grammar.get_after_help().unwrap_or_default().to_string())]).control("fi", []);

    let man = Man::new(grammar);
    let mut page = Vec::new();
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    usage.to_writer(&mut page)?;
    man.render_options_section(&mut page)?;
    notes.to_writer(&mut page)?;
    Ok(String::from_utf8(page)?)
}

pub fn completions(mut grammar: clap::Command, shell: Shell) -> anyhow::Result<String> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut grammar, env!("CARGO_PKG_NAME"), &mut script);
    // clap_complete 4.6 spells a name's hyphen in two ways for bash, and so completes nothing after a command.
    Ok(String::from_utf8(script)?.replace("amd__subcmd__exporter", "amd__exporter"))
}
