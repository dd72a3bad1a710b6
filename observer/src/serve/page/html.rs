//! Writes HTML. Markup must be a static string and everything else is escaped, so that a name
//! cannot become a tag.

use std::fmt::Display;

use crate::model::limits::Limit;

pub(super) const MAX_ROWS: usize = Limit::Series.maximum();

#[derive(Clone, Copy)]
pub enum BadgeColour {
    Good,
    Info,
    Warning,
    Bad,
    Quiet,
}

pub struct Html(String);

impl Html {
    pub fn new(head: &'static str) -> Self {
        Self(head.to_owned())
    }

    pub fn finish(self) -> String {
        self.0
    }

    pub fn markup(&mut self, markup: &'static str) {
        self.0.push_str(markup);
    }

    pub fn element(&mut self, tag: &'static str, content: impl FnOnce(&mut Self)) {
        self.0.extend(["<", tag, ">"]);
        content(self);
        self.0.extend(["</", tag, ">\n"]);
    }

    pub fn text(&mut self, tag: &'static str, text: impl Display) {
        self.element(tag, |html| html.escaped(text));
    }

    /// Writes an element whose class is the colour.
    pub(super) fn coloured(
        &mut self,
        tag: &'static str,
        colour: BadgeColour,
        content: impl FnOnce(&mut Self),
    ) {
        let class = match colour {
            BadgeColour::Good => "good",
            BadgeColour::Info => "info",
            BadgeColour::Warning => "warning",
            BadgeColour::Bad => "bad",
            BadgeColour::Quiet => "quiet",
        };
        self.0.extend(["<", tag, " class=", class, ">"]);
        content(self);
        self.0.extend(["</", tag, ">\n"]);
    }

    pub fn badge(&mut self, colour: BadgeColour, text: impl Display) {
        self.coloured("span", colour, |badge| badge.escaped(text));
    }

    /// Writes what changed from `old` to `new`. A route's subject is its new value, and is said once.
    pub(super) fn change(&mut self, subject: &str, old: &str, new: &str) {
        if subject != new {
            self.text("code", subject);
        }
        self.text("del", old);
        self.markup("→ ");
        self.text("ins", new);
    }

    /// Writes a term of a description list with one description for each item, or nothing if there
    /// are no items.
    pub(super) fn term<T>(
        &mut self,
        term: &'static str,
        items: impl IntoIterator<Item = T>,
        mut content: impl FnMut(&mut Self, T),
    ) {
        for (number, item) in items.into_iter().enumerate() {
            if number == 0 {
                self.text("dt", term);
            }
            self.element("dd", |html| content(html, item));
        }
    }

    pub fn badge_cell(&mut self, colour: BadgeColour, text: impl Display) {
        self.element("td", |cell| cell.badge(colour, text));
    }

    pub fn code_cell(&mut self, words: impl IntoIterator<Item = impl Display>) {
        self.element("td", |cell| words.into_iter().for_each(|word| cell.text("code", word)));
    }

    pub fn table<T>(
        &mut self,
        title: &'static str,
        columns: &[&'static str],
        rows: &[T],
        mut cells: impl FnMut(&mut Self, &T),
    ) {
        self.card(title, rows, |section| {
            section.element("table", |table| {
                table.element("tr", |row| columns.iter().for_each(|name| row.text("th", name)));
                for item in rows {
                    table.element("tr", |row| cells(row, item));
                }
            });
        });
    }

    pub(super) fn list<T>(
        &mut self,
        title: &'static str,
        items: &[T],
        mut content: impl FnMut(&mut Self, &T),
    ) {
        self.card(title, items, |section| {
            items.iter().for_each(|item| section.element("article", |html| content(html, item)));
        });
    }

    /// Writes a section with a title, or nothing if there are no items.
    fn card<T>(&mut self, title: &'static str, items: &[T], content: impl FnOnce(&mut Self)) {
        if !items.is_empty() {
            self.element("section", |section| {
                section.text("h2", title);
                content(section);
            });
        }
    }

    /// Writes a paragraph, in which text between backticks becomes code.
    pub(super) fn prose(&mut self, text: &str) {
        self.element("p", |html| {
            for (number, part) in text.split('`').enumerate() {
                let [start, end] = if number % 2 == 1 { ["<code>", "</code>"] } else { ["", ""] };
                html.markup(start);
                html.escaped(part);
                html.markup(end);
            }
        });
    }

    /// Says how many things were left out of a list, if any were.
    pub fn omitted(&mut self, count: usize, things: &'static str) {
        if count > 0 {
            self.text("p", format_args!("{count} more {things} are not shown."));
        }
    }

    fn escaped(&mut self, text: impl Display) {
        html_escape::encode_double_quoted_attribute_to_string(text.to_string(), &mut self.0);
    }
}
