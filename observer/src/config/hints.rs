//! What the author of a mistake in the config probably meant.

/// Keys that belong to a section, for one that was typed outside it or in the wrong one.
const HOMES: [(&str, &str); 24] = [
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
    ("cidr", "[[network]]"),
    ("mode", "[[floating]]"),
    ("login", "[[accept]]"),
    ("subjects", "[[accept]]"),
    ("actors", "[expose]"),
    ("publish_meta", "[nomad]"),
    ("stop_stranded", "[nomad]"),
    ("stranded_after", "[nomad]"),
    ("optional_networks", "[nomad]"),
    ("group", "[fleet]"),
    ("node_name", "[kubernetes]"),
    ("kubeconfig", "[kubernetes]"),
];

/// `is_valid` says whether a line would do in the place of this one.
pub(super) fn hint(message: &str, line: &str, is_valid: impl Fn(&str) -> bool) -> Option<String> {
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
    let line = line.split('#').next()?.trim();
    if line.contains(['“', '”', '‘', '’']) {
        return Some("use straight quotes (\")".into());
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

/// Other spellings of a value, the likeliest first, each with the words that suggest it.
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

pub fn did_you_mean<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let typed = typed.to_lowercase().replace('-', "_");
    let scored = known.into_iter().map(|word| (strsim::jaro_winkler(&typed, word), word));
    let (_, best) = scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0))?;
    Some(format!("did you mean `{best}`?"))
}
