//! Text that is safe and short enough to show.

use std::borrow::Cow;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::model::names::without_template_arguments;

/// Characters that move a cursor or reorder the text around them.
pub fn is_disruptive(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells out disruptive characters as Rust escapes.
pub fn printable(text: &str) -> Cow<'_, str> {
    // A fold, unlike `all`, has no early exit, which lets it run on many bytes at once.
    let is_plain_ascii = text.bytes().fold(true, |is_plain, byte| is_plain & (b' '..=b'~').contains(&byte));
    if is_plain_ascii || !text.contains(is_disruptive) {
        return Cow::Borrowed(text);
    }
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if is_disruptive(c) {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    Cow::Owned(safe)
}

/// As [`printable`], for text whose line breaks are meant.
pub fn printable_lines(text: &str) -> String {
    let lines: Vec<_> = text.lines().map(|line| printable(&line.replace('\t', "    ")).into_owned()).collect();
    lines.join("\n")
}

/// Cuts the middle out, since both ends of a path or qualified name identify it.
pub fn elided(text: &str, width: usize) -> Cow<'_, str> {
    if text.width() <= width {
        return Cow::Borrowed(text);
    }
    let head: String = fitting(text.chars(), width / 3).into_iter().collect();
    let tail = fitting(text.chars().rev(), width.saturating_sub(head.width() + 1));
    head.chars().chain(['…']).chain(tail.into_iter().rev()).collect()
}

/// As many of these characters as fit in so many columns.
fn fitting(characters: impl Iterator<Item = char>, mut room: usize) -> Vec<char> {
    let mut taken = Vec::new();
    for c in characters {
        let Some(left) = room.checked_sub(c.width().unwrap_or(0)) else { break };
        room = left;
        taken.push(c);
    }
    taken
}

/// As [`elided`], but template arguments go first, since they say least about which function this is.
pub fn elided_name(name: &str, width: usize) -> Cow<'_, str> {
    let has_arguments = !name.starts_with('<') && name.matches('<').count() == name.matches('>').count();
    if name.width() <= width || !has_arguments {
        return elided(name, width);
    }
    let bare = without_template_arguments(name);
    let mark = if name.ends_with('>') && !bare.ends_with('>') { "<…>" } else { "" };
    elided(&(bare + mark), width).into_owned().into()
}

/// `1234567` as `1,234,567`.
pub fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// `1 unit`, `2 units`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_direction_overrides_are_spelled_out() {
        assert_eq!(printable("a\x1b[2J\n\u{9b}\u{202e}é"), "a\\u{1b}[2J\\n\\u{9b}\\u{202e}é");
    }

    #[test]
    fn elision_keeps_both_ends_and_the_width() {
        assert_eq!(elided("src/deep/folder/file.c", 13), "src/…r/file.c");
        assert_eq!(elided("short", 5), "short");
        assert_eq!(elided_name("sim::jaro<sim::Wrapper, char>", 14), "sim::jaro<…>");
        assert_eq!(elided_name("sim::jaro<char>", 15), "sim::jaro<char>");
    }
}
