//! Runs the chosen tests, with what they need, and names those that this machine cannot run.

mod declarations;
mod group;
mod machine;
mod need;
mod plan;
mod select;
mod suite;

use std::collections::BTreeSet;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, panic, thread};

use anyhow::{Context, Error, Result, ensure};

use crate::package::{Architecture, binaries};
use crate::tools;
use declarations::{CHECKS, DECLARATIONS};
use need::Need;
use plan::Plan;
use select::{Filter, Group};

#[derive(clap::Args)]
pub struct Options {
    /// Only the file of this name in tests/tests, or else the tests whose names contain it; slow
    /// ones too
    filter: Option<String>,
    /// Only the slow tests, such as those of VMs, Nomad, packages and the browser
    #[arg(long)]
    slow: bool,
    /// Random operations in the `convergence` tests; the long run takes 100000
    #[arg(long)]
    operations: Option<u32>,
    /// Another seed for the random tests
    #[arg(long)]
    seed: Option<u64>,
}

pub fn run(options: &Options) -> Result<()> {
    let filter = match options.filter.clone() {
        None => Filter::None,
        Some(name) if is_file(&name)? => Filter::File(name),
        Some(word) => Filter::Word(word),
    };
    let suites = suite::build(&filter, options.slow)?;
    let groups = select::select(&suites, DECLARATIONS, &filter, options.slow)?;
    let needs: BTreeSet<_> = groups.iter().flat_map(|group| &group.needs).copied().collect();
    let plan = Plan::new(groups, &machine::obstacles(needs)?);

    let skips = plan.skips();
    ensure!(
        skips.is_empty() || env::var_os("CI").is_none(),
        "CI is set, so no test may be skipped:\n{}",
        skips.join("\n")
    );
    tools::fetch_missing(&Vec::from_iter(plan.tools()))?;
    let failures = run_all(&plan.runnable, options);

    skips.iter().for_each(|line| eprintln!("{line}"));
    failures.iter().for_each(|error| eprintln!("FAILED {error:#}"));
    if !skips.is_empty() {
        eprintln!("{} skipped; docs/testing.md says what tests need", skips.len());
    }
    ensure!(failures.is_empty(), "some tests failed");
    Ok(())
}

fn is_file(name: &str) -> Result<bool> {
    Ok(CHECKS.contains(&name) || suite::system_files()?.contains(name))
}

/// Runs every group, even after one has failed, and returns the failures.
fn run_all(groups: &[Group], options: &Options) -> Vec<Error> {
    let for_arm64 = groups.iter().filter(|group| group.needs.contains(&Need::Arm64Vm));
    let for_arm64: Vec<&str> = for_arm64.map(|_| "system").take(1).collect();
    let release: OnceLock<Result<()>> = OnceLock::new();
    let run = |group: &Group| {
        // A failed build is reported once, at the end.
        if group.needs.contains(&Need::ReleaseBuild) && release.wait().is_err() {
            return None;
        }
        group::run(group, options).context(group.suite.name.clone()).err()
    };
    let needs_release = groups.iter().any(|group| group.needs.contains(&Need::ReleaseBuild));
    let (builds, tests): (Vec<_>, Vec<_>) =
        groups.iter().partition(|group| group.needs.contains(&Need::EbpfToolchain));
    let mut failures = thread::scope(|scope| {
        let builder = scope.spawn(|| {
            // Builds take the time that tests spend waiting. The priority holds for this thread
            // and its children, and a refusal to lower it only slows the tests.
            let _ = rustix::process::nice(19);
            if needs_release {
                release.get_or_init(|| build_release(&for_arm64));
            }
            builds.into_iter().filter_map(run).collect::<Vec<_>>()
        });
        let (alone, shared): (Vec<_>, Vec<_>) =
            tests.into_iter().partition(|group| group.runs_alone());
        // An emulator keeps one core busy.
        let (emulated, alone): (Vec<_>, Vec<_>) =
            alone.into_iter().partition(|group| group.needs.contains(&Need::Arm64Vm));
        let mut failures = two_at_a_time(shared, run);
        failures.extend(alone.into_iter().filter_map(run));
        failures.extend(two_at_a_time(emulated, run));
        failures.extend(builder.join().unwrap_or_else(|cause| panic::resume_unwind(cause)));
        failures
    });
    failures.extend(release.into_inner().and_then(Result::err));
    failures
}

/// Each build ends in a long step on one core, so two run side by side.
fn build_release(files_for_arm64: &[&str]) -> Result<()> {
    thread::scope(|scope| {
        let arm64 = scope.spawn(|| match files_for_arm64 {
            [] => binaries::portable(Architecture::Arm64).map(drop),
            files => binaries::for_arm64_vm(files),
        });
        binaries::native()?;
        binaries::portable(Architecture::X86_64)?;
        arm64.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
    })
}

/// Most tests wait for a daemon or a peer, and the end of a file leaves the cores idle.
fn two_at_a_time(groups: Vec<&Group>, run: impl Fn(&Group) -> Option<Error> + Sync) -> Vec<Error> {
    let next = AtomicUsize::new(0);
    let work = || -> Vec<Error> {
        let taken = std::iter::from_fn(|| groups.get(next.fetch_add(1, Ordering::Relaxed)));
        taken.filter_map(|group| run(group)).collect()
    };
    thread::scope(|scope| {
        let other = scope.spawn(work);
        let mut failures = work();
        failures.extend(other.join().unwrap_or_else(|cause| panic::resume_unwind(cause)));
        failures
    })
}
