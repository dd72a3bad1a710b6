//! `netdrift snapshot` prints the covered part of the network, as it is or as it was.

use anyhow::Result;

use super::options::{ConfigOption, JsonOption};
use super::outcome::Outcome;
use super::past::{PastOptions, parse_when, read_snapshot};
use super::terminal::{Cell, Tone, plain, table};
use crate::model::facts::snapshot::{LinkSummary, Snapshot, plain_lines};
use crate::model::network::listing::Listing;
use crate::model::network::name::Name;
use crate::model::network::section::ROUTES;
use crate::sections::describe;
use crate::serve::protocol::When;

const PLUGINS_PER_LINE: usize = 6;

#[derive(clap::Args)]
pub struct Options {
    /// Show it as it was: `baseline`, a time ago ("1h30m"), a local time ("yesterday 03:00") or RFC
    /// 3339
    #[arg(long, value_name = "WHEN", allow_hyphen_values = true, value_parser = parse_when)]
    at: Option<When>,
    #[command(flatten)]
    config: ConfigOption,
    #[command(flatten)]
    past: PastOptions,
    #[command(flatten)]
    output: JsonOption,
}

pub fn run(options: &Options) -> Result<Outcome> {
    let snapshot = match options.at {
        Some(when) => options.past.snapshot(when, &options.config)?,
        None => read_snapshot(&options.config, &options.past.socket)?,
    };
    options.output.print(&snapshot, text)?;
    Ok(Outcome::Fine)
}

fn text(snapshot: &Snapshot) -> String {
    let mut facts: Vec<Vec<Cell>> = Vec::new();
    let mut list = |title: &str, lines: Vec<String>| {
        for (number, line) in lines.into_iter().enumerate() {
            facts.push(vec![Tone::Bold.cell(if number == 0 { title } else { "" }), plain(line)]);
        }
    };
    let exits = snapshot.egress.families().map(|(family, exit)| {
        format!("{family} {}", exit.map_or("none".into(), ToString::to_string))
    });
    list("fingerprint", vec![snapshot.fingerprint.clone()]);
    list("digest", vec![snapshot.digest.clone()]);
    list("egress", exits.into());
    list("routes", snapshot.routes.iter().cloned().collect());
    list("rules", snapshot.rules.iter().cloned().collect());
    list("bridges", vec![snapshot.bridge.to_string()]);
    list(
        "cni plugins",
        snapshot
            .cni_plugins
            .chunks(PLUGINS_PER_LINE)
            .map(|names| names.iter().map(|name| name.as_str()).collect::<Vec<_>>().join(" "))
            .collect(),
    );
    list(
        "paths",
        snapshot.paths.iter().map(|path| format!("{}: {}", path.destination, path.route)).collect(),
    );
    for (name, section) in &snapshot.sections {
        // The title `routes` is taken by the row above, which lists the fingerprint's routes.
        let title = if name.as_str() == ROUTES { "routes section" } else { name };
        let with_listing = |(fact, listing): (&Name, &Listing)| {
            let lines = listing.all_lines().map(|line| format!("    {line}"));
            [describe(name).text(fact, section.facts.get(fact).map_or("", Name::as_str))]
                .into_iter()
                .chain(lines)
                .collect::<Vec<String>>()
        };
        list(
            title,
            match section.listings.is_empty() {
                true => describe(name).listing(&section.facts),
                false => section.listings.iter().flat_map(with_listing).collect(),
            },
        );
        list("in use", plain_lines(&section.in_use));
        list("not read", section.error.iter().map(|why| format!("{name}: {why}")).collect());
    }
    let heading = ["LINK", "KIND", "STATE", "MTU", "MASTER", "ADDRESSES"]
        .map(|title| Tone::Bold.cell(title))
        .to_vec();
    let links: Vec<Vec<Cell>> =
        std::iter::once(heading).chain(snapshot.links.iter().flat_map(link_rows)).collect();
    format!("{}\n{}", table(&facts), table(&links))
}

/// Returns a row for the link with its first address, and one more row for each further address.
fn link_rows(link: &LinkSummary) -> Vec<Vec<Cell>> {
    let state = if link.usable { Tone::Good } else { Tone::Bad }.cell(link.state());
    let address = plain(link.addresses.first().map_or("", String::as_str));
    let first = vec![
        plain(&link.name),
        plain(&link.kind),
        state,
        plain(link.mtu),
        plain(link.master.as_deref().unwrap_or("-")),
        address,
    ];
    let others = link
        .addresses
        .iter()
        .skip(1)
        .map(|address| [vec![plain(""); 5], vec![plain(address)]].concat());
    std::iter::once(first).chain(others).collect()
}
