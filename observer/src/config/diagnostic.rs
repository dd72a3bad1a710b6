//! Reports a mistake in the config, with its line and a hint.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::hints::hint;

#[derive(Debug)]
pub struct Mistake {
    /// The bytes of the config's text that the message is about.
    pub span: Range<usize>,
    pub message: String,
}

impl Mistake {
    /// Turns the TOML parser's error into a mistake with a hint. `error_in` parses other text as a
    /// config, and is used to test a hint before it is given.
    pub fn from_toml_error(
        error: &toml::de::Error,
        text: &str,
        error_in: impl Fn(&str) -> Option<toml::de::Error>,
    ) -> Self {
        let span = error.span().unwrap_or_default();
        let message = error
            .message()
            .trim()
            .replace("unknown field", "unknown key")
            .replace("missing field", "missing key");
        let line_start = text[..span.start.min(text.len())].rfind('\n').map_or(0, |end| end + 1);
        let (above, rest) = text.split_at(line_start);
        let header =
            above.lines().rfind(|line| line.trim_start().starts_with('[')).unwrap_or_default();
        // The line is parsed alone under its section's header, so that the file's other mistakes
        // cannot hide a mistake in this line.
        let is_valid = |line: &str| {
            error_in(&format!("{header}\n{line}"))
                .is_none_or(|error| error.message().starts_with("missing field"))
        };
        let message = match hint(&message, rest.lines().next().unwrap_or_default().trim(), is_valid)
        {
            Some(hint) => format!("{message}; {hint}"),
            None => message,
        };
        Self { span, message }
    }

    /// Formats the message with an excerpt of `text`. `origin` is the name of the file.
    pub fn render(&self, origin: &str, text: &str) -> String {
        let span = self.span.start.min(text.len())..self.span.end.min(text.len());
        let line = 1 + text[..span.start].matches('\n').count();
        let heading = format!("{origin}, line {line}: {}", self.message);
        // A line that may hold a secret is not quoted, since the message goes to logs.
        let source = text.lines().nth(line - 1).unwrap_or_default();
        if ["token", "password", "@"].iter().any(|marker| source.contains(marker)) {
            return heading;
        }
        let snippet = Snippet::source(text).annotation(AnnotationKind::Primary.span(span));
        let excerpt = Renderer::plain().render(&[Group::with_level(Level::ERROR).element(snippet)]);
        format!("{heading}\n{excerpt}")
    }
}
