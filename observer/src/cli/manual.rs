//! Writes a man page for each command.

use std::path::Path;
use std::{fs, io};

use clap_mangen::Man;
use clap_mangen::roff::{Inline, Roff, bold, roman};

use super::examples;

/// The config's page, which the packages make from the reference.
const CONFIG_PAGE: (&str, u8) = ("netdrift-config", 5);

pub(super) fn write_pages(command: clap::Command, folder: &Path) -> io::Result<()> {
    let mut command = command.disable_help_subcommand(true);
    command.build();
    let subcommands = command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set());
    subcommands.chain([&command]).try_for_each(|command| write_page(command, folder))
}

fn write_page(command: &clap::Command, folder: &Path) -> io::Result<()> {
    // The library passes the date on as it is, and roff would skip an empty one without its quotes.
    let man = Man::new(command.clone())
        .date("\"\"")
        .source(concat!("netdrift ", env!("CARGO_PKG_VERSION")));
    let mut page: Vec<u8> = Vec::new();
    man.render_title(&mut page)?;
    // Without hyphenation, a flag or a path can be searched for and copied.
    Roff::new().control("nh", []).control("ad", ["l"]).to_writer(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_description_section(&mut page)?;
    man.render_options_section(&mut page)?;
    if command.has_subcommands() {
        man.render_subcommands_section(&mut page)?;
    }
    closing_sections(command).to_writer(&mut page)?;
    fs::write(folder.join(man.get_filename()), page)
}

fn closing_sections(command: &clap::Command) -> Roff {
    let mut roff = Roff::new();
    if let Some(notes) = command.get_after_help().map(ToString::to_string) {
        match notes.strip_prefix("Exit status: ") {
            Some(statuses) => roff.control("SH", ["EXIT STATUS"]).text([roman(statuses)]),
            None => roff.control("SH", ["NOTES"]).text([roman(notes)]),
        };
    }
    roff.control("SH", ["EXAMPLES"]);
    for (purpose, line) in examples::for_command(command.get_name()) {
        roff.control("PP", []).text([roman(*purpose)]);
        roff.control("RS", ["4"]).control("nf", []).text([bold(*line)]);
        roff.control("fi", []).control("RE", []);
    }
    let link = |(name, section): (&str, u8)| [bold(name), roman(format!("({section})"))].to_vec();
    let main_page = (!command.has_subcommands()).then_some(("netdrift", 1));
    let links: Vec<Vec<Inline>> = main_page.into_iter().chain([CONFIG_PAGE]).map(link).collect();
    roff.control("SH", ["SEE ALSO"]).text(links.join(&roman(", ")));
    roff
}
