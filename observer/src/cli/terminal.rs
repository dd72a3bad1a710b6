//! Writes output for people. Tables are aligned, colour is used only on a terminal, and a closed
//! pipe is not an error.

use std::io::{self, ErrorKind, Write};
use std::sync::LazyLock;

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result};
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::options::JsonOption;
pub use super::time::zone::local_time;
use crate::model::facts::diff::Action;

/// A cell that is wider than this overflows its column, so that it does not widen every other row.
const MAX_COLUMN_WIDTH: usize = 48;
/// The number of spaces between two columns.
const COLUMN_GAP: usize = 2;

#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Plain,
    Bold,
    Dim,
    Good,
    Warning,
    Bad,
}

static USE_COLOUR: LazyLock<bool> =
    LazyLock::new(|| AutoStream::choice(&io::stdout()) != ColorChoice::Never);

#[derive(Clone)]
pub struct Cell {
    tone: Tone,
    text: String,
}

impl Tone {
    pub fn cell(self, text: impl ToString) -> Cell {
        Cell { tone: self, text: text.to_string() }
    }

    pub fn paint(self, text: &str) -> String {
        let style = match self {
            _ if !*USE_COLOUR || text.is_empty() => Style::new(),
            Self::Plain => Style::new(),
            Self::Bold => Style::new().bold(),
            Self::Dim => Style::new().dimmed(),
            Self::Bad => AnsiColor::Red.on_default(),
            Self::Good => AnsiColor::Green.on_default(),
            Self::Warning => AnsiColor::Yellow.on_default(),
        };
        format!("{style}{text}{style:#}")
    }
}

pub fn plain(text: impl ToString) -> Cell {
    Tone::Plain.cell(text)
}

/// Returns the mark and the colour that a diff uses for an action.
pub fn sign(action: Action) -> (&'static str, Tone) {
    match action {
        Action::Added => ("+", Tone::Good),
        Action::Removed => ("-", Tone::Bad),
        Action::Changed => ("~", Tone::Warning),
    }
}

/// The rows that show a diff under its finding or its entry, after `indent` empty cells.
pub fn diff_rows(diff: &[String], indent: usize, max_lines: usize) -> Vec<Vec<Cell>> {
    let line = |line: &String| match line.chars().next() {
        Some('+') => Tone::Good.cell(line),
        Some('-') => Tone::Bad.cell(line),
        _ => Tone::Dim.cell(line),
    };
    let more = diff.len().checked_sub(max_lines).filter(|more| *more > 0);
    let more = more.map(|more| plain(format!("and {more} more lines; `netdrift diff` shows all")));
    let cells = diff.iter().take(max_lines).map(line).chain(more);
    cells.map(|cell| [vec![plain(""); indent], vec![cell]].concat()).collect()
}

/// Aligns the rows in columns, one line for each row. A row's last cell is never padded and widens
/// no column.
pub fn table(rows: &[Vec<Cell>]) -> String {
    let mut widths: Vec<usize> = Vec::new();
    for row in rows {
        widths.resize(widths.len().max(row.len()), 0);
        for (width, cell) in widths.iter_mut().zip(&row[..row.len().saturating_sub(1)]) {
            if cell.text.width() <= MAX_COLUMN_WIDTH {
                *width = cell.text.width().max(*width);
            }
        }
    }
    rows.iter().map(|row| line(row, &widths)).collect()
}

/// Formats one row, with its cells padded to `widths`.
pub fn line(row: &[Cell], widths: &[usize]) -> String {
    let padded = row.iter().zip(widths).map(|(Cell { tone, text }, width)| {
        tone.paint(text) + &" ".repeat(width.saturating_sub(text.width()) + COLUMN_GAP)
    });
    padded.collect::<String>().trim_end().to_owned() + "\n"
}

/// Writes to standard output. Returns false if the reader has closed the pipe.
pub fn print(text: &str) -> Result<bool> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true).context("cannot write the output"),
    }
}

impl JsonOption {
    /// Prints the data as one line of JSON, or as `text` shows it.
    pub fn print<T: Serialize>(&self, data: &T, text: impl FnOnce(&T) -> String) -> Result<bool> {
        print(&if self.json { serde_json::to_string(data)? + "\n" } else { text(data) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_by_what_a_terminal_shows() {
        let rows = [
            vec![plain("网卡"), plain("up")],
            vec![plain("lo"), plain("down")],
            vec![plain("a long note by itself")],
        ];
        assert_eq!(table(&rows), "网卡  up\nlo    down\na long note by itself\n");
    }
}
