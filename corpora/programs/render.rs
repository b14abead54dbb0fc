//! Renders markdown with pulldown-cmark, and counts its words.

use std::collections::BTreeMap;

use pulldown_cmark::{Event, Options, Parser, html};

fn count_words(markdown: &str) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for event in Parser::new(markdown) {
        if let Event::Text(text) = event {
            for word in text.split_whitespace() {
                *counts.entry(word.to_lowercase()).or_default() += 1;
            }
        }
    }
    counts
}

fn main() -> std::io::Result<()> {
    let markdown = std::io::read_to_string(std::io::stdin())?;
    let mut page = String::new();
    html::push_html(&mut page, Parser::new_ext(&markdown, Options::all()));
    println!("{page}");
    for (word, count) in count_words(&markdown) {
        eprintln!("{count} {word}");
    }
    Ok(())
}
