//! Splits a command line that is still being typed into words, and quotes a completion for bash.
//!
//! bash inserts a completion as it is, so an unquoted name such as `$(reboot)` would run with the
//! command. It also replaces only a part of the last word: what follows an open quote, or else the
//! last of its word breaks, such as `=` and `:`.

pub(super) struct Line {
    /// The words without their quoting. The last one is being typed, and may be empty.
    pub(super) words: Vec<String>,
    /// The quote that is still open at the end.
    open_quote: Option<char>,
    /// How many bytes of the last word bash leaves in place.
    kept: usize,
}

impl Line {
    pub(super) fn parse(text: &str, word_breaks: &str) -> Self {
        let (mut words, mut word): (Vec<String>, String) = Default::default();
        let (mut quote, mut after_quote, mut after_break, mut is_started) = (None, 0, 0, false);
        let mut characters = text.chars().peekable();
        while let Some(character) = characters.next() {
            match (quote, character) {
                (None, ' ' | '\t' | '\n') => {
                    words.extend(is_started.then(|| std::mem::take(&mut word)));
                    (after_break, is_started) = (0, false);
                    continue;
                }
                (None, '\\') => word.extend(characters.next()),
                (None, '\'' | '"') => (quote, after_quote) = (Some(character), word.len()),
                (None, _) if word_breaks.contains(character) => {
                    // These two breaks belong to the part that they begin.
                    let stays = if "@$".contains(character) { 0 } else { character.len_utf8() };
                    after_break = word.len() + stays;
                    word.push(character);
                }
                (Some(open), _) if open == character => quote = None,
                (Some('"'), '\\') => {
                    word.push(characters.next_if(|next| "$`\"\\".contains(*next)).unwrap_or('\\'));
                }
                _ => word.push(character),
            }
            is_started = true;
        }
        words.push(word);
        Self {
            words,
            open_quote: quote,
            kept: if quote.is_some() { after_quote } else { after_break },
        }
    }

    /// Returns what bash has to insert so that the last word becomes `value`. There is nothing if
    /// the open quote cannot hold it, since bash adds and drops quotes around such a completion.
    pub(super) fn replacement(&self, value: &str) -> Option<String> {
        let rest = value.get(self.kept..)?;
        match self.open_quote {
            Some('\'') => (!rest.contains('\'')).then(|| rest.to_owned()),
            Some(_) => (!rest.contains(['"', '$', '`', '\\', '!'])).then(|| rest.to_owned()),
            None => {
                let is_under_home = self.words.last().is_some_and(|word| word.starts_with("~/"));
                let mut quoted = String::new();
                for (index, character) in rest.char_indices() {
                    let is_home = is_under_home && self.kept + index == 0;
                    if !(character.is_alphanumeric() || "-_./:=@,+".contains(character) || is_home)
                    {
                        quoted.push('\\');
                    }
                    quoted.push(character);
                }
                Some(quoted)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Line;

    #[test]
    fn the_replacement_fits_what_was_typed() {
        for (typed, last_word, value, replacement) in [
            ("accept  ", "", "eth0 mtu", Some(r"eth0\ mtu")),
            (r"accept eth0\ m", "eth0 m", "eth0 mtu", Some(r"eth0\ mtu")),
            (r"accept eth0\", "eth0", "eth0 mtu", Some(r"eth0\ mtu")),
            ("accept 'eth0 m", "eth0 m", "eth0 mtu", Some("eth0 mtu")),
            ("accept 'a", "a", "a'b", None),
            ("accept \"a", "a", "a$b", None),
            ("log --by=de", "--by=de", "--by=deploy", Some("deploy")),
            ("log --by getty@t", "getty@t", "getty@tty1", Some("@tty1")),
            (r"accept ü\ 2001:d", "ü 2001:d", "ü 2001:db8::/32", Some("db8::/32")),
            ("diff ~/b", "~/b", "~/b c", Some(r"~/b\ c")),
            ("log --by ", "", "~/$(x)", Some(r"\~/\$\(x\)")),
        ] {
            let line = Line::parse(typed, " \t\n\"'@><=;|&(:");
            assert_eq!(line.words.last().unwrap(), last_word, "{typed}");
            assert_eq!(line.replacement(value).as_deref(), replacement, "{typed}");
        }
    }
}
