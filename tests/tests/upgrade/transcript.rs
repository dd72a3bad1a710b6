//! Commands and what they printed, in a file that reads like a terminal session.

use std::fmt;

use netdrift_tests::{Node, Run, Value};

use super::scenario::SAVED_FOLDER;

const PROMPT: &str = "$ ";
const EXIT_STATUS: &str = "[exit status ";

/// One command of a transcript.
pub struct Printed {
    /// A line for the shell.
    pub command: String,
    /// Its standard output and standard error.
    pub output: String,
    pub code: i32,
}

impl Printed {
    /// Runs a command in the folder of the saved snapshots, with times in UTC and no colour.
    pub fn run(node: &Node, command: &str) -> Self {
        let script = format!("PATH=/run/bin:$PATH; cd {SAVED_FOLDER}; {command} 2>&1");
        let mut shell = node.command("sh");
        let outcome = shell.args(["-c", &script]).env("TZ", "UTC0").env("NO_COLOR", "1").outcome();
        Self { command: command.to_owned(), output: outcome.stdout, code: outcome.code.unwrap() }
    }

    pub fn parse_all(transcript: &str) -> Vec<Self> {
        let parse = |block: &str| {
            let (command, rest) = block.strip_prefix(PROMPT)?.split_once('\n')?;
            let (output, code) = rest.rsplit_once(EXIT_STATUS)?;
            let code = code.strip_suffix(']')?.parse().ok()?;
            Some(Self { command: command.to_owned(), output: output.to_owned(), code })
        };
        let (mut all, mut block) = (Vec::new(), String::new());
        for line in transcript.lines() {
            block += line;
            if line.starts_with(EXIT_STATUS) {
                all.push(parse(block.trim_start()).expect(&block));
                block.clear();
            }
            block.push('\n');
        }
        assert!(!all.is_empty() && block.trim().is_empty(), "not a whole transcript: {block}");
        all
    }

    /// The JSON values in the output: one for most commands, and one for each entry of `log`. A
    /// note on standard error is skipped.
    #[track_caller]
    pub fn values(&self) -> Vec<Value> {
        let json: String =
            self.output.lines().filter(|line| !line.starts_with("netdrift: ")).collect();
        let values = serde_json::Deserializer::from_str(&json).into_iter();
        values.collect::<Result<_, _>>().unwrap_or_else(|error| panic!("{error}:\n{self}"))
    }
}

impl fmt::Display for Printed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{PROMPT}{}\n{}{EXIT_STATUS}{}]", self.command, self.output, self.code)
    }
}

pub fn to_text(transcript: &[Printed]) -> String {
    transcript.iter().map(Printed::to_string).collect::<Vec<_>>().join("\n")
}
