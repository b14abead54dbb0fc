//! How a unit, file, function or variable is named in a table and in CSV.

use crate::model::groups::{By, Subject};
use crate::model::paths::{self, Root};
use crate::report::text::counted;
use crate::report::{Cell, Target};

/// Turns `file:line` into a link, by a template with `{path}` and `{line}`.
#[derive(Clone, Debug, Default)]
pub struct SourceLinks(pub Option<String>);

impl SourceLinks {
    pub fn place(&self, file: &str, line: u32) -> Cell {
        let short = paths::abridged(file);
        let text = if line == 0 { short } else { format!("{short}:{line}") };
        let is_in_root = !file.starts_with(['/', '<']) && !file.split('/').any(|part| part == "..");
        let Some(template) = self.0.as_ref().filter(|_| is_in_root) else { return Cell::Name(text) };
        let url = template.replace("{line}", &line.max(1).to_string()).replace("{file}", "{path}");
        let parts: Vec<String> = url.split("{path}").map(|part| percent_encoded(part, "/:?#&=%@+,;")).collect();
        Cell::Link(text, parts.join(&percent_encoded(file, "/")))
    }
}

fn percent_encoded(text: &str, also_kept: &str) -> String {
    let is_kept =
        |byte: u8| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) || also_kept.as_bytes().contains(&byte);
    text.bytes().map(|byte| if is_kept(byte) { char::from(byte).into() } else { format!("%{byte:02X}") }).collect()
}

/// What a level calls the subject, leading to its place on the page.
pub fn label(subject: &Subject<'_>, by: By, root: &Root) -> Cell {
    let name = subject.label(by, root);
    let target = match (by, subject.function, subject.variable) {
        (By::Variable, Some(function), Some(variable)) => Target::of_variable(root, function, variable),
        (By::Function, Some(function), _) => Target::function(root, function),
        (By::File | By::Unit, ..) => Target::path(name),
        (By::Dir, ..) => Target::path(&format!("{name}/")),
        _ => return Cell::name(name),
    };
    Cell::name(name).leading_to(target)
}

/// The levels that a report is grouped by.
#[derive(Clone, Copy)]
pub struct Levels<'a> {
    pub by: &'a [By],
    pub links: &'a SourceLinks,
}

impl Levels<'_> {
    fn has(&self, by: By) -> bool {
        self.by.contains(&by)
    }

    /// The innermost level that has a place in the source.
    fn placed(&self) -> Option<By> {
        [By::Variable, By::Function].into_iter().find(|&by| self.has(by))
    }

    /// Whether a variable's row has to say which function it is in.
    fn names_function(&self) -> bool {
        self.has(By::Variable) && !self.has(By::Function)
    }

    fn others(&self) -> impl Iterator<Item = By> + '_ {
        let is_placed = self.placed().is_some();
        self.by.iter().copied().filter(move |by| !(is_placed && matches!(by, By::File | By::Function | By::Variable)))
    }

    pub fn columns(&self) -> Vec<&'static str> {
        let mut columns: Vec<_> = self.others().map(By::name).collect();
        columns.extend(self.placed().into_iter().flat_map(|_| ["file", "line", "function"]));
        columns.extend(self.has(By::Variable).then_some(["variable", "kind"]).into_iter().flatten());
        columns
    }

    pub fn record(&self, subject: &Subject<'_>, root: &Root) -> Vec<Cell> {
        let mut cells = Vec::with_capacity(24);
        cells.extend(self.others().map(|by| Cell::name(subject.label(by, root))));
        if let Some((file, line)) = self.placed().and_then(|by| subject.place(by, root)) {
            cells.extend([Cell::name(file), Cell::Count(line.into()), Cell::name(subject.label(By::Function, root))]);
        }
        if let Some(variable) = subject.variable.filter(|_| self.has(By::Variable)) {
            let kind = if variable.is_parameter { "parameter" } else { "local" };
            cells.extend([Cell::name(subject.label(By::Variable, root)), Cell::text(kind)]);
        }
        cells
    }

    pub fn header(&self) -> Vec<String> {
        let mut first = self.by.iter().map(|by| by.name()).collect::<Vec<_>>().join(" / ");
        first.get_mut(..1).map(str::make_ascii_uppercase).unwrap_or_default();
        let mut header = vec![first];
        header.extend(self.names_function().then(|| "Function".to_owned()));
        header.extend(self.placed().map(|_| "Declared".to_owned()));
        header
    }

    pub fn cells(&self, depth: usize, subject: &Subject<'_>, root: &Root) -> Vec<Cell> {
        let by = self.by[depth];
        let mut cells = vec![Cell::Nested(depth, Box::new(label(subject, by, root)))];
        if self.names_function() {
            cells.push(if by == By::Variable { label(subject, By::Function, root) } else { Cell::Empty });
        }
        if self.placed().is_some() {
            cells.push(subject.place(by, root).map_or(Cell::Empty, |(file, line)| self.links.place(file, line)));
        }
        cells
    }

    /// The leading cells of a row that is no subject's.
    pub fn captioned(&self, depth: usize, caption: String) -> Vec<Cell> {
        let mut cells = vec![Cell::Nested(depth, Box::new(Cell::Text(caption)))];
        cells.resize(self.header().len(), Cell::Empty);
        cells
    }

    pub fn remainder(&self, depth: usize, rows: usize) -> Vec<Cell> {
        self.captioned(depth, format!("({})", counted(rows as u64, "other")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_cannot_break_out_of_its_link() {
        let links = SourceLinks(Some("https://example.org/blob/main/{path}#L{line}".into()));
        let url = "https://example.org/blob/main/a%20b/x%29%5D.c#L7";
        assert_eq!(links.place("a b/x)].c", 7), Cell::Link("a b/x)].c:7".into(), url.into()));
        assert_eq!(links.place("/usr/include/x.h", 7), Cell::name("/usr/include/x.h:7"));
    }
}
