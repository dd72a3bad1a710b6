//! Prints the figures, and holds them against their targets.

use std::fs;

use anyhow::{Result, ensure};

pub struct Report {
    /// The heading that was printed last.
    title: String,
    missed: Vec<String>,
}

impl Report {
    pub fn start() -> Result<Self> {
        let processors = fs::read_to_string("/proc/cpuinfo")?;
        let model =
            processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
        let (cores, kernel) = (std::thread::available_parallelism()?, rustix::system::uname());
        println!(
            "{cores} cores of {}, Linux {}",
            model.map_or("an unknown processor", |(_, name)| name),
            kernel.release().to_string_lossy()
        );
        Ok(Self { title: String::new(), missed: Vec::new() })
    }

    pub fn heading(&mut self, title: &str) {
        title.clone_into(&mut self.title);
        println!("\n{title}");
    }

    pub fn figure(&self, what: &str, value: f64, unit: &str) {
        println!("  {what:<58} {:>9} {unit}", rounded(value));
    }

    pub fn at_most(&mut self, what: &str, value: f64, unit: &str, target: f64) {
        let verdict = if value <= target { "met" } else { "MISSED" };
        println!(
            "  {what:<58} {:>9} {unit:<10} at most {}: {verdict}",
            rounded(value),
            rounded(target)
        );
        if value > target {
            self.missed.push(format!("{}: {what}", self.title));
        }
    }

    pub fn finish(self) -> Result<()> {
        ensure!(self.missed.is_empty(), "targets missed:\n  {}", self.missed.join("\n  "));
        Ok(())
    }
}

/// Three significant digits, or the whole number.
fn rounded(value: f64) -> String {
    let decimals =
        if value.fract() == 0.0 { 0.0 } else { (2.0 - value.abs().log10().floor()).max(0.0) };
    format!("{value:.*}", decimals as usize)
}
