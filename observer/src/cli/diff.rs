//! `netdrift diff` compares two snapshots. Each is the baseline, the present, an earlier time or a
//! saved file.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Serialize;

use super::options::{ConfigOption, JsonOption};
use super::outcome::{Outcome, complain};
use super::past::{PastOptions, parse_when};
use super::terminal::{Cell, Tone, diff_rows, plain, sign, table};
use super::time;
use crate::config::text::decode;
use crate::model::facts::snapshot::Snapshot;
use crate::model::facts::snapshot_diff::{Difference, differences, uncompared_sections};
use crate::model::network::name::Name;
use crate::model::pair::Pair;
use crate::model::shape::without_node_specifics;
use crate::serve::protocol::When;

/// The largest snapshot file that is read. A network that is at every limit takes less.
const MAX_BYTES: u64 = 256 << 20;

#[derive(clap::Args)]
pub struct Options {
    /// Two of `baseline`, `now`, a time, and a file from `netdrift snapshot --json`; `-` is standard
    /// input [default: baseline now]
    #[arg(value_name = "SIDE")]
    sides: Vec<String>,
    /// Leave out what is a node's own, such as its addresses and MACs
    #[arg(long)]
    shape: bool,
    #[command(flatten)]
    past: PastOptions,
    #[command(flatten)]
    config: ConfigOption,
    #[command(flatten)]
    output: JsonOption,
}

/// Identifies one of the two compared snapshots in the JSON output.
#[derive(Serialize)]
struct Side<'a> {
    host: &'a Name,
    fingerprint: &'a str,
    digest: &'a str,
}

#[derive(Serialize)]
struct Report<'a> {
    a: Side<'a>,
    b: Side<'a>,
    changes: Vec<Difference>,
}

/// Where one side's snapshot comes from.
enum Source {
    Record(When),
    File(Box<Snapshot>),
}

impl Source {
    fn parse(side: &str) -> Result<Self> {
        // A file may be named after the Unix time at which it was saved.
        let is_file = side.parse::<u64>().is_ok() && Path::new(side).exists();
        match parse_when(side) {
            Ok(when) if !is_file => Ok(Self::Record(when)),
            Err(why) if time::is_time(side) => bail!("`{}`: {why}", side.trim()),
            _ => Ok(Self::File(Box::new(read_file(side)?))),
        }
    }
}

pub fn run(options: &Options) -> Result<Outcome> {
    let sides = time::unquoted::sides(&options.sides)?;
    let side = |index: usize, default| sides.get(index).map_or(default, String::as_str);
    // Both sides are parsed before either is looked up, so that a mistyped one is what is reported.
    let (old, new) = (Source::parse(side(0, "baseline"))?, Source::parse(side(1, "now"))?);
    let load = |source| match source {
        Source::Record(when) => options.past.snapshot(when, &options.config),
        Source::File(snapshot) => Ok(*snapshot),
    };
    let snapshots = Pair { old: &load(old)?, new: &load(new)? };
    for section in uncompared_sections(snapshots) {
        complain(&format!("the section {section} is not compared, since one side lacks it"));
    }
    let Pair { old: a, new: b } = snapshots
        .map(|Snapshot { host, fingerprint, digest, .. }| Side { host, fingerprint, digest });
    let changes = if options.shape {
        let declared = options.config.load()?.scope.declared;
        differences(snapshots.map(|snapshot| without_node_specifics(snapshot, &declared)).as_ref())
    } else {
        differences(snapshots)
    };
    let report = Report { a, b, changes };
    options.output.print(&report, text)?;
    Ok(Outcome::fine_if(report.changes.is_empty()))
}

fn read_file(path: &str) -> Result<Snapshot> {
    let file: Box<dyn Read> = match File::open(path) {
        _ if path == "-" => Box::new(io::stdin()),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            bail!(
                "`{path}` is not `baseline`, `now`, a time such as \"yesterday 03:00\", or a file"
            )
        }
        file => Box::new(file.with_context(|| format!("cannot open {path}"))?),
    };
    let mut bytes: Vec<u8> = Vec::new();
    file.take(MAX_BYTES + 1)
        .read_to_end(&mut bytes)
        .with_context(|| format!("cannot read {path}"))?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, "{path} is larger than the limit of 256 MiB");
    let text = decode(&bytes).map_err(|line| anyhow!("{path}: line {line} is not UTF-8"))?;
    ensure!(!text.trim().is_empty(), "{path} is empty; did `netdrift snapshot --json` fail?");
    serde_json::from_str(&text)
        .map(Snapshot::with_v1_sections)
        .with_context(|| format!("{path} is not from `netdrift snapshot --json`"))
}

fn text(report: &Report) -> String {
    let row = |Difference { object, action, subject, old, value, diff }: &Difference| {
        let (mark, tone) = sign(*action);
        let shown = |text: &str| if text.is_empty() { "none".to_owned() } else { text.to_owned() };
        let values = match (old, value) {
            (Some(old), Some(new)) => format!("{} -> {}", shown(old), shown(new)),
            _ => old.clone().or(value.clone()).unwrap_or_default(),
        };
        let values = (!values.is_empty()).then(|| plain(values));
        let row = [tone.cell(mark), plain(object), tone.cell(subject)].into_iter().chain(values);
        [row.collect()].into_iter().chain(diff_rows(diff, 1, usize::MAX))
    };
    match report.changes.is_empty() {
        true => Tone::Good.paint("No differences.") + "\n",
        false => table(&report.changes.iter().flat_map(row).collect::<Vec<Vec<Cell>>>()),
    }
}
