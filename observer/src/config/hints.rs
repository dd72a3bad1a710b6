//! Suggests what the author of a mistake in the config probably meant.

use crate::model::facts::pattern::NamePattern;

/// A known word is suggested only if its Jaro-Winkler similarity to the typed word is above this.
const MIN_SIMILARITY: f64 = 0.8;

/// The section that each key belongs in, for a key that was typed outside it or in the wrong one.
const SECTION_OF_KEY: &[(&str, &str)] = &[
    ("quiet", "[debounce]"),
    ("max", "[debounce]"),
    ("settle", "[baseline]"),
    ("accept_after", "[baseline]"),
    ("tables", "[ignore]"),
    ("routes", "[watch] or [ignore]"),
    ("paths", "[watch]"),
    ("resolv_conf", "[watch]"),
    ("sections", "[ignore]"),
    ("renumbering", "[ignore]"),
    ("bridge", "[require]"),
    ("cni_plugins", "[require]"),
    ("cni_paths", "[require]"),
    ("name", "[[network]], [[floating]] or [[action]]"),
    ("interface", "[[network]]"),
    ("address", "[[floating]] or [nomad]"),
    ("command", "[[action]]"),
    ("unit", "[[accept]]"),
    ("token_file", "[nomad]"),
    ("reload_command", "[nomad]"),
    ("restart_command", "[nomad]"),
    ("publish", "[kubernetes]"),
    ("cidr", "[[network]]"),
    ("mode", "[[floating]]"),
    ("login", "[[accept]]"),
    ("subjects", "[[accept]]"),
    ("value", "[[accept]]"),
    ("actors", "[expose]"),
    ("publish_meta", "[nomad]"),
    ("stop_stranded", "[nomad]"),
    ("stranded_after", "[nomad]"),
    ("optional_networks", "[nomad]"),
    ("group", "[fleet]"),
    ("node_name", "[kubernetes]"),
    ("kubeconfig", "[kubernetes]"),
];

/// Returns a hint for the parser's error `message` about `line`. `is_valid` says whether another
/// line would parse instead of this one, so that a rewritten value is suggested only if it works.
pub(super) fn hint(message: &str, line: &str, is_valid: impl Fn(&str) -> bool) -> Option<String> {
    if message.starts_with("unknown key") {
        // The message quotes the typed key first, and then those that are allowed.
        let mut quoted = message.split('`').skip(1).step_by(2);
        let typed = quoted.next()?;
        // `interface` under `[ignore]` is more likely a missing letter than a misplaced key.
        let plural = quoted.clone().find(|known| known.strip_suffix('s') == Some(typed));
        let section = SECTION_OF_KEY
            .iter()
            .find(|(key, _)| *key == typed && plural.is_none())
            .map(|(_, section)| format!("it belongs under {section}"));
        return section.or_else(|| did_you_mean(typed, quoted));
    }
    if message.starts_with("duplicate key") && line.starts_with('[') {
        return Some("this section is above already, so put its keys there".into());
    }
    let line = line.split('#').next()?.trim();
    if line.contains(['“', '”', '‘', '’']) {
        return Some("use straight quotes (\")".into());
    }
    if line.starts_with("```") {
        return Some("remove this line, which is Markdown".into());
    }
    if message.contains("expected a sequence") {
        return Some(match line.strip_prefix('[') {
            Some(_) => format!("write [{line}], with double brackets"),
            None => "write a list, such as [\"one\", \"two\"]".into(),
        });
    }
    let (key, value) =
        line.split_once('=').filter(|(key, _)| !key.contains("token") && !is_valid(line))?;
    let mut rewrites = rewrites(value.trim()).into_iter();
    rewrites.find(|(value, _)| is_valid(&format!("{key}= {value}"))).map(|(_, hint)| hint)
}

/// Returns other spellings of a value, the likeliest first, each with the hint that suggests it.
fn rewrites(value: &str) -> Vec<(String, String)> {
    let write = |meant: &str, how: &str| (meant.to_owned(), format!("write {meant}{how}"));
    let mut rewrites = match value.trim_matches(['"', '\'']).to_lowercase().as_str() {
        "true" | "yes" | "on" => vec![write("true", ", without quotes")],
        "false" | "no" | "off" => vec![write("false", ", without quotes"), write("\"never\"", "")],
        _ => Vec::new(),
    };
    if !value.is_empty() && !value.contains(['"', '\'', '[']) {
        rewrites.push((format!("\"{value}\""), format!("did you mean \"{value}\", in quotes?")));
    }
    rewrites
}

/// Says how to write an interface that was pasted from `ip`, or typed in another notation. The
/// kernel allows these characters in a name or an altname, so they cannot be refused.
pub fn misspelt_interface(pattern: &NamePattern) -> Option<String> {
    let text = pattern.as_str();
    if text.contains([',', ';', '|', '{']) {
        Some("give each name or pattern by itself".into())
    } else if text.starts_with('^') || text.contains(['$', '+', '(']) || text.contains("\\d") {
        Some("write a pattern such as `eth*`, and no regular expression".into())
    } else if text.starts_with('!') {
        Some("a pattern cannot be negated, but watch.interfaces wins over ignore.interfaces".into())
    } else {
        let (link, _) = text.split_once(['@', ':']).filter(|(link, _)| !link.is_empty())?;
        Some(format!("write `{link}`, since the rest is no part of the link's name"))
    }
}

/// Suggests the known word that is most like the typed one, if any is close enough.
pub fn did_you_mean<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let typed = typed.to_lowercase().replace('-', "_");
    let scored = known.into_iter().map(|word| (strsim::jaro_winkler(&typed, word), word));
    let (_, best) =
        scored.filter(|(score, _)| *score > MIN_SIMILARITY).max_by(|a, b| a.0.total_cmp(&b.0))?;
    Some(format!("did you mean `{best}`?"))
}
