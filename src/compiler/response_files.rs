//! `@FILE` arguments, read as the compilers read them.

use std::path::Path;

use crate::error::{Error, InFile, Result};

/// The most response files that are read. A limit is needed because they can name each other, and so form a cycle.
const MAX_RESPONSE_FILES: usize = 256;

#[derive(Clone, Copy)]
pub enum Syntax {
    /// GCC, clang and LLVM's tools.
    Gnu,
    /// rustc.
    OnePerLine,
}

/// Replaces each `@FILE` with the arguments in it, since those may name outputs too.
pub fn expand(mut pending: Vec<String>, folder: &Path, syntax: Syntax) -> Result<Vec<String>> {
    // It is a stack, with the next argument on top.
    pending.reverse();
    let (mut expanded, mut files_read) = (Vec::new(), 0);
    while let Some(argument) = pending.pop() {
        let Some(path) = argument.strip_prefix('@').map(|name| folder.join(name)).filter(|path| path.is_file()) else {
            expanded.push(argument);
            continue;
        };
        files_read += 1;
        if files_read > MAX_RESPONSE_FILES {
            let cause = format_args!("is past the limit of {MAX_RESPONSE_FILES} response files");
            return Err(Error::in_file(path, cause));
        }
        let text = std::fs::read_to_string(&path).in_file(&path)?.replace("\r\n", "\n");
        let text = text.trim_start_matches('\u{feff}');
        let words = match syntax {
            Syntax::Gnu => gnu_words(text),
            Syntax::OnePerLine => text.lines().map(str::to_owned).collect(),
        };
        pending.extend(words.into_iter().rev());
    }
    Ok(expanded)
}

/// Splits a response file into arguments as GCC does. Unlike in a shell, a backslash escapes within either kind of
/// quote, `#` starts no comment, and the end of the file closes a quote.
pub(super) fn gnu_words(text: &str) -> Vec<String> {
    let (mut words, mut word, mut quote) = (Vec::new(), String::new(), None);
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => word.extend(characters.next()),
            _ if quote == Some(character) => quote = None,
            '\'' | '"' if quote.is_none() => quote = Some(character),
            _ if quote.is_none() && character.is_ascii_whitespace() => words.push(std::mem::take(&mut word)),
            _ => word.push(character),
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As `gcc -### @FILE` and `clang -### @FILE` show them.
    #[test]
    fn quotes_are_not_those_of_a_shell() {
        let words = gnu_words(r#"'-DA=\'x\''  "-DB=\1 2" -I #dir -DC=a\ b "-DD=open"#);
        assert_eq!(words, ["-DA='x'", "-DB=1 2", "-I", "#dir", "-DC=a b", "-DD=open"]);
    }
}
