//! Hashes an IR module's code without its debug info, for telling whether two runs of an optimiser agree.

use std::hash::{DefaultHasher, Hash, Hasher};

use rustc_hash::{FxHashMap, FxHashSet};

use super::bare;
use super::lexer::{Lexer, Token, TokenClass};

/// A digest of each function and global, in order.
///
/// It leaves out whatever can differ between two runs without changing the machine code: metadata, declarations, the
/// names of local values, the numbers of attribute groups, and the suffixes that keep global names apart.
pub struct CodeDigest(Vec<(String, u64)>);

impl CodeDigest {
    /// `text` is as LLVM prints it.
    pub fn of(text: &str) -> Self {
        let groups = text.lines().filter_map(|line| line.strip_prefix("attributes ")?.split_once(" = ")).collect();
        let mut reader = Reader { groups, locals: FxHashMap::default(), suffixed: FxHashMap::default() };
        let mut digests: Vec<(String, DefaultHasher)> = Vec::new();
        for line in text.lines() {
            let is_annotation = ["#dbg_", "uselistorder"].iter().any(|start| line.trim_start().starts_with(start));
            let is_declaration = ["!", "%", "$", "declare ", "attributes ", "source_filename "]
                .iter()
                .any(|start| line.starts_with(start));
            if is_annotation || is_declaration || line.contains("@llvm.dbg.") {
                continue;
            }
            if line.starts_with("define ") || line.starts_with('@') {
                let name = tokens(line).find(|token| token.class == TokenClass::Global);
                digests.push((name.map_or("", |name| bare(name.text)).to_owned(), DefaultHasher::new()));
                reader.locals.clear();
            }
            if let Some((_, digest)) = digests.last_mut() {
                reader.read(line, digest);
            }
        }
        Self(digests.into_iter().map(|(name, digest)| (name, digest.finish())).collect())
    }

    /// The names of the functions and globals that are the same in both.
    pub fn in_common(&self, other: &Self) -> FxHashSet<&str> {
        let theirs: FxHashSet<_> = other.0.iter().collect();
        self.0.iter().filter(|ours| theirs.contains(ours)).map(|(name, _)| name.as_str()).collect()
    }

    /// The name of the first function or global that differs.
    pub fn first_difference<'c>(&'c self, other: &'c Self) -> Option<&'c str> {
        let same = self.0.iter().zip(&other.0).take_while(|(ours, theirs)| ours.1 == theirs.1).count();
        self.0.get(same).or(other.0.get(same)).map(|(name, _)| name.as_str())
    }
}

fn tokens(line: &str) -> impl Iterator<Item = Token<'_>> {
    let mut lexer = Lexer::new(line);
    std::iter::from_fn(move || Some(lexer.next_token()).filter(|token| token.class != TokenClass::End))
}

struct Reader<'a> {
    groups: FxHashMap<&'a str, &'a str>,
    /// A name is hashed as the order in which it was first seen.
    locals: FxHashMap<&'a str, usize>,
    suffixed: FxHashMap<&'a str, usize>,
}

impl<'a> Reader<'a> {
    fn read(&mut self, line: &'a str, digest: &mut DefaultHasher) {
        let number = |seen: &mut FxHashMap<&'a str, usize>, name| {
            let next = seen.len();
            *seen.entry(name).or_insert(next)
        };
        for Token { class, text, .. } in tokens(line) {
            match class {
                TokenClass::Metadata => {}
                TokenClass::Punctuation if text == "," => {}
                TokenClass::Local => number(&mut self.locals, bare(text)).hash(digest),
                TokenClass::Label => number(&mut self.locals, bare(text.trim_end_matches(':'))).hash(digest),
                TokenClass::Hash => self.groups.get(text).hash(digest),
                TokenClass::Global => match bare(text).rsplit_once('.') {
                    Some((stem, suffix)) if suffix.parse::<u32>().is_ok() => {
                        (stem, number(&mut self.suffixed, text)).hash(digest)
                    }
                    _ => text.hash(digest),
                },
                _ => text.hash(digest),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "define i32 @f(i32 %a, i32 %b) #0 {\n  %c = sub nsw i32 %a, %b\n  ret i32 %c\n}\n\
        attributes #0 = { nounwind }\n";

    fn differs(from: &str, to: &str) -> bool {
        CodeDigest::of(TEXT).first_difference(&CodeDigest::of(&TEXT.replace(from, to))) == Some("f")
    }

    #[test]
    fn names_and_debug_info_are_not_code() {
        assert!(!differs("%c", "%sum") && !differs("#0", "#7"));
        assert!(!differs("  ret i32 %c", "    #dbg_value(i32 %c, !1, !DIExpression(), !2)\n  ret i32 %c, !dbg !3"));
    }

    #[test]
    fn operands_flags_and_attributes_are() {
        assert!(differs("%a, %b\n", "%b, %a\n") && differs(" nsw", "") && differs("nounwind", "cold"));
    }
}
