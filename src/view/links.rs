//! A place in the source as a cell, which links to a code host if the user has named one.

use crate::input::Checkouts;
use crate::model::paths::{self, Root};
use crate::report::Cell;

#[derive(Clone, Debug, Default)]
pub struct SourceLinks {
    /// A URL with `{path}` and `{line}` in it.
    pub template: Option<String>,
    pub checkouts: Checkouts,
}

impl SourceLinks {
    /// `file` is relative to the root, if it lies there.
    pub fn place(&self, root: &Root, file: &str, line: u32) -> Cell {
        let with_line = |path: &str| if line == 0 { path.to_owned() } else { format!("{path}:{line}") };
        let (shown, whole) = (with_line(&paths::abridged(file)), with_line(file));
        let is_in_root = !file.starts_with(['/', '<']) && !file.split('/').any(|part| part == "..");
        match &self.template {
            Some(template) if is_in_root => {
                Cell::Link(shown, url(template, self.checkouts.path_within(root, file), line))
            }
            _ if shown == whole => Cell::Name(shown),
            _ => Cell::Abridged { shown, whole: whole.into() },
        }
    }
}

fn url(template: &str, path: &str, line: u32) -> String {
    let url = template.replace("{line}", &line.max(1).to_string()).replace("{file}", "{path}");
    let parts: Vec<String> = url.split("{path}").map(|part| percent_encoded(part, "/:?#&=%@+,;")).collect();
    parts.join(&percent_encoded(path, "/"))
}

fn percent_encoded(text: &str, also_kept: &str) -> String {
    let is_kept =
        |byte: u8| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) || also_kept.as_bytes().contains(&byte);
    let mut encoded = String::new();
    for byte in text.bytes() {
        if is_kept(byte) {
            encoded.push(char::from(byte));
        } else {
            encoded += &format!("%{byte:02X}");
        }
    }
    encoded
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_cannot_break_out_of_its_link() {
        let template = Some("https://example.org/blob/main/{path}#L{line}".into());
        let (links, root) = (SourceLinks { template, ..SourceLinks::default() }, Root::default());
        let url = "https://example.org/blob/main/a%20b/x%29%5D.c#L7";
        assert_eq!(links.place(&root, "a b/x)].c", 7), Cell::Link("a b/x)].c:7".into(), url.into()));
        assert_eq!(links.place(&root, "/usr/include/x.h", 7), Cell::name("/usr/include/x.h:7"));
    }
}
