//! Shows a mistake in the config with its line and, where there is one, the likely intent.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

#[derive(Debug)]
pub struct Mistake {
    pub span: Range<usize>,
    pub message: String,
}

/// Keys that belong to a section, for one that was typed outside it or in the wrong one.
const HOMES: [(&str, &str); 11] = [
    ("quiet", "[debounce]"),
    ("max", "[debounce]"),
    ("settle", "[baseline]"),
    ("accept_after", "[baseline]"),
    ("tables", "[ignore]"),
    ("routes", "[watch]"),
    ("bridge", "[require]"),
    ("cni_plugins", "[require]"),
    ("cidr", "[[network]]"),
    ("mode", "[[floating]]"),
    ("publish_meta", "[nomad]"),
];

impl Mistake {
    pub fn of_toml(error: &toml::de::Error, text: &str) -> Self {
        let span = error.span().unwrap_or_default();
        let message = error
            .message()
            .trim()
            .replace("unknown field", "unknown key")
            .replace("missing field", "missing key");
        let line =
            text[..span.start.min(text.len())].rsplit('\n').next().unwrap_or_default().to_owned()
                + text[span.start.min(text.len())..].lines().next().unwrap_or_default();
        let message = match hint(&message, line.trim()) {
            Some(hint) => format!("{message}; {hint}"),
            None => message,
        };
        Self { span, message }
    }

    pub fn render(&self, origin: &str, text: &str) -> String {
        let span = self.span.start.min(text.len())..self.span.end.min(text.len());
        let line = 1 + text[..span.start].matches('\n').count();
        let heading = format!("{origin}, line {line}: {}", self.message);
        // The message goes to logs, and people paste secrets into configs.
        let source = text.lines().nth(line - 1).unwrap_or_default();
        if ["token", "password", "@"].iter().any(|sign| source.contains(sign)) {
            return heading;
        }
        let snippet = Snippet::source(text).annotation(AnnotationKind::Primary.span(span));
        let excerpt = Renderer::plain().render(&[Group::with_level(Level::ERROR).element(snippet)]);
        format!("{heading}\n{excerpt}")
    }
}

fn hint(message: &str, line: &str) -> Option<String> {
    if message.starts_with("unknown key") {
        // The message quotes the typed key first, and then those that are allowed.
        let mut quoted = message.split('`').skip(1).step_by(2);
        let typed = quoted.next()?;
        let home = HOMES
            .iter()
            .find(|(key, _)| *key == typed)
            .map(|(_, home)| format!("it belongs under {home}"));
        return home.or_else(|| did_you_mean(typed, quoted));
    }
    if line.contains(['“', '”', '‘', '’']) {
        return Some("use straight quotes (\")".into());
    }
    if message.contains("expected a sequence") {
        return Some(match line.strip_prefix('[') {
            Some(_) => format!("write [{line}], with double brackets"),
            None => "write a list, such as [\"one\", \"two\"]".into(),
        });
    }
    let (_, value) = line
        .split_once('=')
        .filter(|(key, _)| !key.contains("token") && !key.trim().contains(' '))?;
    let value = value.split('#').next()?.trim();
    let unquoted =
        !value.is_empty() && !value.contains(['"', '\'', '[']) && !message.contains("duplicate");
    match value.trim_matches('"').to_lowercase().as_str() {
        "true" | "yes" | "on" => Some("write true, without quotes".into()),
        "false" | "no" | "off" => Some("write false, without quotes".into()),
        _ => (unquoted && value.parse::<f64>().is_err())
            .then(|| format!("did you mean \"{value}\", in quotes?")),
    }
}

pub fn did_you_mean<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let typed = typed.to_lowercase().replace('-', "_");
    let scored = known.into_iter().map(|word| (strsim::jaro_winkler(&typed, word), word));
    let (_, best) = scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0))?;
    Some(format!("did you mean `{best}`?"))
}
