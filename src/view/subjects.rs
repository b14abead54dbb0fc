//! How a unit, file, function or variable is named in a table and in CSV.

use super::SourceLinks;
use crate::model::groups::{By, Subject};
use crate::model::paths::Root;
use crate::report::text::counted;
use crate::report::{Cell, Columns, Records, Target};

/// The subject's name at this level, such as its file's or its function's. On the page, it links to that one.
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

impl<'a> Levels<'a> {
    fn has(&self, by: By) -> bool {
        self.by.contains(&by)
    }

    /// The innermost level that has a place in the source.
    pub fn innermost_with_place(&self) -> Option<By> {
        [By::Variable, By::Function].into_iter().find(|&by| self.has(by))
    }

    /// Whether a variable's row has to say which function it is in.
    fn names_function(&self) -> bool {
        self.has(By::Variable) && !self.has(By::Function)
    }

    /// The levels that get a CSV field named after them. Rows of functions or variables always have the fields `file`,
    /// `function` and so on, so those levels are then left out here.
    fn other_levels(&self) -> impl Iterator<Item = By> + '_ {
        let has_place = self.innermost_with_place().is_some();
        self.by.iter().copied().filter(move |by| !(has_place && matches!(by, By::File | By::Function | By::Variable)))
    }

    /// A record for each row, with the fields that name its subject and then those of `columns`.
    pub fn records<'r, 'b, T: Sync + 'r>(
        self,
        rows: impl IntoIterator<Item = T>,
        subject_of: impl Fn(&T) -> (Subject<'b>, &'b Root) + Sync + 'r,
        columns: Columns<'r, T>,
    ) -> Records<'r>
    where
        'a: 'r,
    {
        let fields: Vec<&str> = self.fields().into_iter().chain(columns.fields()).collect();
        let width = fields.len();
        Records::of(fields, rows, move |row| {
            let mut cells = Vec::with_capacity(width);
            let (subject, root) = subject_of(row);
            self.push_field_cells(&subject, root, &mut cells);
            cells.extend(columns.field_cells(row));
            cells
        })
    }

    pub fn fields(&self) -> Vec<&'static str> {
        let mut fields: Vec<_> = self.other_levels().map(By::name).collect();
        if self.innermost_with_place().is_some() {
            fields.extend(["file", "line", "function"]);
        }
        if self.has(By::Variable) {
            fields.extend(["variable", "kind"]);
        }
        fields
    }

    pub fn push_field_cells(&self, subject: &Subject<'_>, root: &Root, cells: &mut Vec<Cell>) {
        cells.extend(self.other_levels().map(|by| Cell::name(subject.label(by, root))));
        if let Some((file, line)) = self.innermost_with_place().and_then(|by| subject.place(by, root)) {
            cells.extend([Cell::name(file), Cell::Count(line.into()), Cell::name(subject.label(By::Function, root))]);
        }
        if self.has(By::Variable)
            && let Some(variable) = subject.variable
        {
            let kind = if variable.is_parameter { "parameter" } else { "local" };
            cells.extend([Cell::name(subject.label(By::Variable, root)), Cell::text(kind)]);
        }
    }

    pub fn header(&self) -> Vec<String> {
        let mut first = self.by.iter().map(|by| by.name()).collect::<Vec<_>>().join(" / ");
        if let Some(initial) = first.get_mut(..1) {
            initial.make_ascii_uppercase();
        }
        let mut header = vec![first];
        if self.names_function() {
            header.push("Function".to_owned());
        }
        if self.innermost_with_place().is_some() {
            header.push("Declared".to_owned());
        }
        header
    }

    /// The cells under [`Self::header`].
    pub fn cells(&self, depth: usize, subject: &Subject<'_>, root: &Root) -> Vec<Cell> {
        let by = self.by[depth];
        let mut cells = vec![Cell::Nested(depth, Box::new(label(subject, by, root)))];
        if self.names_function() {
            cells.push(if by == By::Variable { label(subject, By::Function, root) } else { Cell::Empty });
        }
        if self.innermost_with_place().is_some() {
            cells.push(subject.place(by, root).map_or(Cell::Empty, |(file, line)| self.links.place(root, file, line)));
        }
        cells
    }

    /// The cells under [`Self::header`] for a row that has only a caption, such as the total.
    pub fn captioned(&self, depth: usize, caption: String) -> Vec<Cell> {
        let mut cells = vec![Cell::Nested(depth, Box::new(Cell::Text(caption)))];
        cells.resize(self.header().len(), Cell::Empty);
        cells
    }

    pub fn remainder(&self, depth: usize, rows: usize) -> Vec<Cell> {
        self.captioned(depth, format!("({})", counted(rows as u64, "other")))
    }
}
