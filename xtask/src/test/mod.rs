//! `cargo xtask test`: chooses tests, provides what they need, and has cargo-nextest run them.

mod declarations;
pub mod launch;
mod machine;
mod need;
mod nextest;
mod prepare;
mod select;
mod tier;

use std::collections::BTreeSet;
use std::env;
use std::process::{self, Command};

use anyhow::{Result, ensure};

use crate::shell::step;
use declarations::DECLARATIONS;
use need::Need;
use nextest::Nextest;
use select::{Filter, Selection};
use tier::Tier;

#[derive(clap::Args)]
pub struct Options {
    /// Only the file of this name in tests/tests, or else the tests whose names contain it
    filter: Option<String>,
    /// Run this tier and those below it [default: everyday, or every tier with a filter]
    #[arg(long)]
    tier: Option<Tier>,
    /// Run only what the tier adds to the one below it
    #[arg(long, requires = "tier")]
    added: bool,
    /// The number of random operations in the `convergence` tests; the long run takes 100000
    #[arg(long)]
    operations: Option<u32>,
    /// Another seed for the random tests
    #[arg(long)]
    seed: Option<u64>,
}

pub fn run(options: &Options) -> Result<()> {
    let default_tier = if options.filter.is_some() { Tier::Release } else { Tier::Everyday };
    let selection = Selection {
        filter: Filter::new(options.filter.as_deref(), DECLARATIONS),
        tier: options.tier.unwrap_or(default_tier),
        only_added: options.added,
    };
    let nextest = Nextest::find_or_fetch(&selection)?;
    let all = step("Building the tests", || nextest.build_and_list())?;
    let chosen = selection.choose(&all, DECLARATIONS)?;
    let obstacles = machine::obstacles(select::needs(&chosen));
    let (runnable, skips) = select::skip_obstructed(chosen, &obstacles);
    ensure!(
        skips.is_empty() || env::var_os("CI").is_none(),
        "CI is set, so no test may be skipped:\n{}",
        skips.join("\n")
    );

    let needs = select::needs(&runnable);
    prepare::provide(&needs)?;
    let mut status = None;
    if !runnable.is_empty() {
        let mut command = nextest.run(runnable.iter().map(|chosen| chosen.test));
        status = Some(run_tests(&mut command, &needs, options)?);
    }
    if !skips.is_empty() {
        skips.iter().for_each(|line| eprintln!("{line}"));
        eprintln!("{} cannot run here; docs/testing.md says what tests need", skips.len());
    }
    // nextest has named the failures, so an error message would add nothing.
    if status.is_some_and(|status| !status.success()) {
        process::exit(1);
    }
    Ok(())
}

fn run_tests(
    nextest: &mut Command,
    needs: &BTreeSet<Need>,
    options: &Options,
) -> Result<process::ExitStatus> {
    if needs.contains(&Need::Nodes) {
        // sudo may have forgotten the password during the builds, and a test cannot ask for it.
        ensure!(machine::can_become_root(), "{}", machine::Obstacle::NoRoot);
    }
    nextest
        .envs(options.seed.map(|seed| ("NETDRIFT_SEED", seed.to_string())))
        .envs(options.operations.map(|count| ("NETDRIFT_OPERATIONS", count.to_string())));
    Ok(nextest.status()?)
}
