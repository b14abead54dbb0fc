//! Commands that a reader can paste.

use super::text::is_disruptive;

/// These words, quoted for a POSIX shell. No report has to change a character of the result in order to print it.
pub fn shell_line(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    words.into_iter().map(|word| quoted(word.as_ref())).collect::<Vec<_>>().join(" ")
}

fn quoted(word: &str) -> String {
    // A character that a report would escape is written as `"$(printf '\033')"`. A line break cannot be, since the
    // shell drops it from the end of a command substitution. It stays in ordinary quotes.
    let needs_printf = |c: char| is_disruptive(c) && c != '\n';
    if word.contains(needs_printf) {
        let mut text = String::new();
        for piece in word.split_inclusive(needs_printf) {
            let (plain, special) = piece.split_at(piece.find(needs_printf).unwrap_or(piece.len()));
            if !plain.is_empty() {
                text += &quoted(plain);
            }
            if !special.is_empty() {
                let octal: String = special.bytes().map(|byte| format!("\\{byte:03o}")).collect();
                text += &format!("\"$(printf '{octal}')\"");
            }
        }
        return text;
    }
    // shlex would also quote `=` and `,`, which mean nothing within an option.
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_=,./+:".contains(c));
    if is_plain { word.to_owned() } else { shlex::try_quote(word).unwrap_or_default().into_owned() }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use crate::report::text::printable_lines;

    #[test]
    fn a_shell_reads_back_the_words_of_a_printed_line() {
        let words = ["-DS='\t'", "a b\u{1b}\u{202e}", "", "$(x)\ny", "\r"];
        let line = printable_lines(&shell_line(["printf", "[%s]"].into_iter().chain(words)));
        let printed = std::process::Command::new("sh").args(["-c", &line]).output().unwrap().stdout;
        assert_eq!(String::from_utf8(printed).unwrap(), words.map(|word| format!("[{word}]")).concat());
    }
}
