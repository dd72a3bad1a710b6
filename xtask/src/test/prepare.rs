//! Fetches and builds what the chosen tests need. All of it is done before the first test starts,
//! because a build beside the tests would starve them.

use std::collections::BTreeSet;
use std::{panic, thread};

use anyhow::Result;
use netdrift_tests::paths::TestPackages;

use super::need::Need;
use crate::package::{self, Architecture, binaries};
use crate::shell::step;
use crate::tools;

pub fn provide(needs: &BTreeSet<Need>) -> Result<()> {
    let wanted: Vec<_> = needs.iter().flat_map(Need::tools).collect();
    step("Fetching tools", || tools::fetch_missing(&wanted))?;
    if [Need::OptimisedPackage, Need::AllPackages, Need::Arm64Vm].iter().any(|n| needs.contains(n))
    {
        step("Building the optimised binaries", || build_optimised(needs))?;
    }
    if needs.contains(&Need::Package) || needs.contains(&Need::AllPackages) {
        step("Packaging", || build_packages(needs))?;
    }
    Ok(())
}

/// Each build ends in a long step on one core, so the two architectures are built side by side.
fn build_optimised(needs: &BTreeSet<Need>) -> Result<()> {
    let for_arm64 = || {
        if needs.contains(&Need::Arm64Vm) {
            binaries::for_arm64_vm()?;
        } else if needs.contains(&Need::AllPackages) {
            binaries::portable(Architecture::Arm64)?;
        }
        Ok(())
    };
    thread::scope(|scope| {
        let arm64 = scope.spawn(for_arm64);
        if needs.contains(&Need::AllPackages) {
            binaries::portable(Architecture::X86_64)?;
        }
        if needs.contains(&Need::OptimisedPackage) {
            binaries::native()?;
        }
        arm64.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
    })
}

fn build_packages(needs: &BTreeSet<Need>) -> Result<()> {
    if needs.contains(&Need::AllPackages) {
        for (packages, revision) in [(TestPackages::All, 1), (TestPackages::NextRevision, 2)] {
            let folder = packages.folder();
            package::build(&package::Options { all: true, debug: false, revision, folder })?;
        }
    }
    // This goes last, so that `cargo install` finds the native binary up to date.
    if needs.contains(&Need::Package) {
        let debug = !needs.contains(&Need::OptimisedPackage);
        let folder = TestPackages::Native.folder();
        package::build(&package::Options { all: false, debug, revision: 1, folder })?;
    }
    Ok(())
}
