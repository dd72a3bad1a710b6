//! Parses a scrape of `/metrics`, and selects series from it.

use std::collections::{BTreeMap, BTreeSet};

type Labels = BTreeMap<String, String>;

#[derive(Debug, Clone, PartialEq)]
pub struct Sample {
    pub name: String,
    pub labels: Labels,
    pub value: f64,
}

/// A parsed scrape. Its methods take simple PromQL selectors, such as
/// `netdrift_findings{source="baseline"}`.
#[derive(Debug)]
pub struct Metrics {
    pub text: String,
    pub samples: Vec<Sample>,
}

impl Metrics {
    /// Panics on a malformed line or a repeated series, so every scrape of every test checks that.
    pub fn parse(text: String) -> Self {
        let lines = text.lines().filter(|line| !line.starts_with('#'));
        let samples: Vec<_> = lines
            .map(|line| sample(line).unwrap_or_else(|| panic!("not a sample: {line:?}")))
            .collect();
        let mut seen = BTreeSet::new();
        for Sample { name, labels, .. } in &samples {
            assert!(seen.insert((name, labels)), "twice: {name}{labels:?}");
        }
        Self { text, samples }
    }

    pub fn select(&self, selector: &str) -> Vec<&Sample> {
        let (name, labels) = series(selector).expect("a selector");
        let matches = |sample: &&Sample| {
            let has = |(key, value)| sample.labels.get(key) == Some(value);
            sample.name == name && labels.iter().all(has)
        };
        self.samples.iter().filter(matches).collect()
    }

    /// The sum of the matching series, if there are any.
    pub fn get(&self, selector: &str) -> Option<f64> {
        let values = self.select(selector).into_iter().map(|sample| sample.value);
        values.reduce(|sum, value| sum + value)
    }

    /// The sum of the matching series, of which there must be one.
    #[track_caller]
    pub fn value(&self, selector: &str) -> f64 {
        match self.get(selector) {
            Some(value) => value,
            None => panic!("no {selector} in:\n{}", self.text),
        }
    }

    /// The values that one label has in the matching series.
    pub fn labels(&self, selector: &str, label: &str) -> Vec<String> {
        let samples = self.select(selector).into_iter();
        samples.filter_map(|s| s.labels.get(label).cloned()).collect()
    }
}

fn sample(line: &str) -> Option<Sample> {
    let (text, value) = line.rsplit_once(' ')?;
    let (name, labels) = series(text)?;
    Some(Sample { name: name.to_owned(), labels, value: value.parse().ok()? })
}

fn series(text: &str) -> Option<(&str, Labels)> {
    let mut labels = Labels::new();
    let (name, mut rest) = text.split_once('{').unwrap_or((text, "}"));
    while rest != "}" {
        let (key, quoted) = rest.split_once("=\"")?;
        let mut characters = quoted.chars();
        let mut value = String::new();
        loop {
            value.push(match characters.next()? {
                '"' => break,
                '\\' => match characters.next()? {
                    'n' => '\n',
                    escaped @ ('\\' | '"') => escaped,
                    _ => return None,
                },
                plain => plain,
            });
        }
        labels.insert(key.to_owned(), value);
        rest = characters.as_str().trim_start_matches(',');
    }
    Some((name, labels))
}
