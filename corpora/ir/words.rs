//! Iterators, slices, enums and unwinding: what Rust adds to IR, fragments above all.

use std::collections::{BTreeMap, HashMap};

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'a> {
    Word(&'a str),
    Number(i128),
    Fraction(f64),
}

pub fn tokens(text: &str) -> Vec<Token<'_>> {
    let token = |word| match (str::parse(word), str::parse(word)) {
        (Ok(number), _) => Token::Number(number),
        (_, Ok(fraction)) => Token::Fraction(fraction),
        _ => Token::Word(word),
    };
    text.split_whitespace().map(token).collect()
}

pub fn commonest(text: &str, wanted: usize) -> Vec<(String, u32)> {
    let mut counts = HashMap::new();
    for token in tokens(text) {
        if let Token::Word(word) = token {
            *counts.entry(word.to_lowercase()).or_insert(0) += 1;
        }
    }
    let mut ranked: Vec<_> = counts.into_iter().collect();
    ranked.sort_unstable_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
    ranked.truncate(wanted);
    ranked
}

pub fn checksums(bytes: &[u8]) -> BTreeMap<usize, u32> {
    let checksum = |chunk: &[u8]| chunk.iter().fold(1u32, |sum, &byte| sum.rotate_left(5) ^ u32::from(byte));
    let _unused = bytes.len() / 16 + 1;
    bytes.chunks(16).map(checksum).enumerate().collect()
}
