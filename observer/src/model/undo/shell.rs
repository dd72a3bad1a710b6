//! The steps of a script, and words for a POSIX shell.

use crate::model::network::name::unescape;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// A shell command.
    Run(String),
    /// A command that the script has only once, however many findings need it.
    RunOnce(String),
    /// The reason why something stays as it is, which the script prints as a comment.
    Leave(String),
}

/// Quotes the text of a `Name` as one word. Bytes that the name had to escape are written by
/// `printf`.
pub fn word(name: &str) -> String {
    let bytes = unescape(name);
    match shlex::try_quote(name) {
        Ok(quoted) if bytes == name.as_bytes() => quoted.into_owned(),
        _ => {
            let octal = |byte: &u8| match byte.is_ascii_alphanumeric() || b"/._".contains(byte) {
                true => char::from(*byte).to_string(),
                false => format!("\\{byte:03o}"),
            };
            format!("\"$(printf '{}')\"", bytes.iter().map(octal).collect::<String>())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::word;
    use crate::model::network::name::Name;

    #[test]
    fn a_shell_reads_each_word_back_as_its_bytes() {
        for name in [&b"eth0"[..], b"$(x);y", b"a'b\"c", b"`x`\\", b"-n%s\xff7", br"\x41", b"#*"] {
            let script = format!("printf %s {}", word(&Name::from_bytes(name)));
            let shell = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
            assert_eq!(shell.stdout, name, "{script}");
        }
    }
}
