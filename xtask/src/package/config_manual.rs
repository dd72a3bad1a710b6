//! Makes the man page `netdrift-config(5)` from the Markdown of the config's reference.
//!
//! A table would not fit a terminal, so each row becomes a paragraph under its first cell.

use std::fs;
use std::mem::take;
use std::path::Path;

use anyhow::{Context, Result, bail};
use netdrift_tests::paths;
use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use roff::{Inline, Roff, bold, italic, line_break, roman};

const SOURCE: &str = "docs/reference/configuration.md";
const NAME: &str = "netdrift-config";
/// Where the packages put the pages that the source links to.
const INSTALLED_FOLDER: &str = "/usr/share/doc/netdrift/reference";

pub fn write(folder: &Path) -> Result<()> {
    let markdown = fs::read_to_string(paths::workspace().join(SOURCE))?;
    let page = render(&markdown).with_context(|| format!("cannot make a man page of {SOURCE}"))?;
    fs::create_dir_all(folder)?;
    Ok(fs::write(folder.join(format!("{NAME}.5")), page)?)
}

fn render(markdown: &str) -> Result<String> {
    let mut page = Page::default();
    let version = concat!("netdrift ", env!("CARGO_PKG_VERSION"));
    page.roff.control("TH", [NAME, "5", "\"\"", version]);
    // Without hyphenation, a key can be searched for and copied.
    page.roff.control("nh", []).control("ad", ["l"]);
    page.roff
        .control("SH", ["NAME"])
        .text([roman(format!("{NAME} - the config file of netdrift"))]);
    page.roff.control("SH", ["SYNOPSIS"]).text([italic("/etc/netdrift/config.toml")]);
    page.roff.control("SH", ["DESCRIPTION"]);
    Parser::new_ext(markdown, Options::ENABLE_TABLES).try_for_each(|event| page.add(event))?;
    page.roff.control("SH", ["SEE ALSO"]);
    page.roff.text([bold("netdrift"), roman("(1), "), bold("netdrift-check-config"), roman("(1)")]);
    page.roff.control("PP", []).text([roman("The pages that are named above are in ")]);
    page.roff.text([italic(INSTALLED_FOLDER), roman(".")]);
    Ok(page.roff.render())
}

#[derive(Default)]
struct Page {
    roff: Roff,
    /// The text since the last block began.
    text: Vec<Inline>,
    /// The font of emphasised text, while that lasts.
    font: Option<fn(String) -> Inline>,
    /// The page that the open link leads to.
    linked_page: Option<String>,
    /// For each open list, the number of its next item if it is numbered.
    lists: Vec<Option<u64>>,
    /// Whether a list item's marker still waits for its first text.
    is_at_marker: bool,
    headings: Vec<Vec<Inline>>,
    cells: Vec<Vec<Inline>>,
}

impl Page {
    fn add(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Text(text) => self.text.push(self.font.unwrap_or(roman)(text.into_string())),
            Event::Code(code) => self.text.push(bold(code.into_string())),
            Event::SoftBreak => self.text.push(roman(" ")),
            Event::HardBreak => self.text.push(line_break()),
            Event::Start(tag) => self.start(tag)?,
            Event::End(tag) => self.end(tag),
            other => bail!("a man page has no form for {other:?}"),
        }
        Ok(())
    }

    fn start(&mut self, tag: Tag) -> Result<()> {
        match tag {
            Tag::Paragraph => self.paragraph(),
            Tag::CodeBlock(_) => {
                self.paragraph();
                self.roff.control("RS", ["4"]).control("nf", []);
            }
            Tag::BlockQuote(_) => self.indent(),
            Tag::List(first_number) => {
                self.flush();
                if !self.lists.is_empty() {
                    self.indent();
                }
                self.lists.push(first_number);
            }
            Tag::Item => {
                let number = self.lists.last_mut().and_then(Option::as_mut);
                let number = number.map(|next| format!("{}.", std::mem::replace(next, *next + 1)));
                self.roff.control("IP", [number.as_deref().unwrap_or(r"\(bu"), "4"]);
                self.is_at_marker = true;
            }
            Tag::Emphasis => self.font = Some(italic),
            Tag::Strong => self.font = Some(bold),
            Tag::Link { dest_url, .. } => {
                let page = dest_url.split('#').next().filter(|page| !page.is_empty());
                self.linked_page = page.map(str::to_owned);
            }
            Tag::Heading { .. }
            | Tag::Table(_)
            | Tag::TableHead
            | Tag::TableRow
            | Tag::TableCell => {}
            other => bail!("a man page has no form for {other:?}"),
        }
        Ok(())
    }

    fn end(&mut self, tag: TagEnd) {
        match tag {
            // The page has a title of its own.
            TagEnd::Heading(HeadingLevel::H1) => self.text.clear(),
            TagEnd::Heading(level) => {
                // A heading about a table of the config keeps its case, which TOML minds.
                let is_prose = self.text.iter().all(|part| matches!(part, Inline::Roman(_)));
                let (is_section, title) = (level == HeadingLevel::H2, plain(&take(&mut self.text)));
                self.roff.control(if is_section { "SH" } else { "SS" }, []);
                self.roff.text([roman(if is_section && is_prose {
                    title.to_uppercase()
                } else {
                    title
                })]);
            }
            TagEnd::Paragraph | TagEnd::Item => self.flush(),
            TagEnd::CodeBlock => {
                for line in plain(&take(&mut self.text)).lines() {
                    self.roff.text([roman(line)]);
                }
                self.roff.control("fi", []).control("RE", []);
            }
            TagEnd::BlockQuote(_) => self.outdent(),
            TagEnd::List(_) => {
                self.lists.pop();
                if !self.lists.is_empty() {
                    self.outdent();
                }
            }
            TagEnd::Emphasis | TagEnd::Strong => self.font = None,
            TagEnd::Link => {
                let page = self.linked_page.take();
                self.text
                    .extend(page.into_iter().flat_map(|it| [roman(" ("), italic(it), roman(")")]));
            }
            TagEnd::TableCell => self.cells.push(take(&mut self.text)),
            TagEnd::TableHead => self.headings = take(&mut self.cells),
            TagEnd::TableRow => self.row(),
            _ => {}
        }
    }

    /// Writes a table's row: the first cell, the last one, and then each other with its heading.
    fn row(&mut self) {
        let mut cells = take(&mut self.cells).into_iter();
        // Without the break, a short key would run into its meaning.
        self.roff.control("TP", ["4"]).text(cells.next().unwrap_or_default()).control("br", []);
        let mut lines: Vec<Vec<Inline>> = cells.next_back().into_iter().collect();
        for (heading, cell) in self.headings.iter().skip(1).zip(cells) {
            if !cell.is_empty() {
                lines.push([heading.clone(), vec![roman(": ")], cell].concat());
            }
        }
        self.roff.text(lines.join(&line_break()));
    }

    /// Starts a paragraph, which in a list stays under its item.
    fn paragraph(&mut self) {
        self.flush();
        if !take(&mut self.is_at_marker) {
            self.roff.control(if self.lists.is_empty() { "PP" } else { "IP" }, []);
        }
    }

    fn indent(&mut self) {
        self.roff.control("RS", ["4"]);
    }

    fn outdent(&mut self) {
        self.roff.control("RE", []);
    }

    fn flush(&mut self) {
        if !self.text.is_empty() {
            self.roff.text(take(&mut self.text));
            self.is_at_marker = false;
        }
    }
}

fn plain(text: &[Inline]) -> String {
    text.iter()
        .map(|part| match part {
            Inline::Roman(text) | Inline::Italic(text) | Inline::Bold(text) => text.as_str(),
            Inline::LineBreak => " ",
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::render;

    #[test]
    fn each_kind_of_block_has_its_form() {
        let page = render(
            "# Title\n## Some words\n1. One\n   - Inner\n2. [Two](other.md#part)\n\n\
             ## `[a]`\n| Key | Default | Meaning |\n|-|-|-|\n| `b` | `1s` | Waits. |\n\n\
             ```toml\n.x = '\\n'\n```\n",
        );
        let page = page.unwrap();
        for expected in [
            ".SH\nSOME WORDS\n.IP 1. 4\nOne\n.RS 4\n.IP \\(bu 4\nInner\n.RE\n",
            ".IP 2. 4\nTwo (\\fIother.md\\fR)\n",
            ".SH\n[a]\n.TP 4\n\\fBb\\fR\n.br\nWaits.\n.br\nDefault: \\fB1s\\fR\n",
            ".nf\n\\&.x = \\*(Aq\\\\n\\*(Aq\n.fi\n",
        ] {
            assert!(page.contains(expected), "{expected} in {page}");
        }
    }

    #[test]
    fn what_would_be_lost_is_refused() {
        assert!(render("![a picture](page.png)").is_err() && render("<b>bold</b>").is_err());
    }
}
