//! The first pass over a unit: where its functions and globals are.

use gimli::constants as dw;
use rustc_hash::FxHashSet;

use super::nesting::NestingReader;
use super::{Damage, Entry, EntryId, Program, Unit, UnitId, Value};
use crate::model::{ClassKey, Detail, Span, class_key};

/// A subprogram with live code.
#[derive(Clone, Copy, Debug)]
pub struct Function {
    pub id: EntryId,
    /// The first of its ranges.
    pub first: Span,
}

#[derive(Default)]
pub struct Outline {
    pub functions: Vec<Function>,
    /// Subprograms whose code the linker dropped.
    pub discarded: u64,
    /// The addresses in live code at which such a subprogram seems to start.
    pub false_starts: FxHashSet<u64>,
    /// Variables defined outside any function.
    pub globals: Vec<EntryId>,
    pub imports: Vec<UnitId>,
    pub is_partial_unit: bool,
    /// The named classes that it defines, except those with a known name. Empty unless lines are wanted.
    pub classes: Vec<ClassKey>,
}

/// The class names that earlier outlines have listed, each as the index of a file and an offset in its `.debug_str`.
/// Every unit defines the classes of its headers again, and this saves reading and hashing their names each time.
#[derive(Default)]
pub struct KnownClassNames(FxHashSet<(usize, u64)>);

impl KnownClassNames {
    /// The key of a class that has a name, unless that name is known.
    fn key_if_new(&mut self, class: &Entry<'_>) -> Option<ClassKey> {
        let name = class.get(dw::DW_AT_name)?;
        if let Value::StringOffset(offset) = name
            && !self.0.insert((class.unit.file, offset))
        {
            return None;
        }
        class.unit.string(name).map(class_key)
    }
}

impl Program<'_> {
    /// If functions will be named, it also learns how entries nest, which saves a second walk.
    pub fn outline(&self, unit: &Unit<'_>, detail: Detail, known: &mut KnownClassNames) -> Result<Outline, Damage> {
        let mut outline = Outline::default();
        let mut ranges = Vec::new();
        // In C a type holds no functions, so the walk can jump over it.
        let types_are_flat = unit.is_c();
        // The depth of the outermost function around the cursor, or `usize::MAX` outside any.
        let mut function_depth = usize::MAX;
        let mut nesting = (detail > Detail::Units && !types_are_flat).then(NestingReader::default);
        let mut has_call_sites = false;
        self.will_read(&unit.header);
        unit.abbreviations.prefetch();
        let root = unit.root()?;
        outline.is_partial_unit = root.tag() == dw::DW_TAG_partial_unit;
        let mut cursor = root.descendants()?;
        while let Some((entry, depth)) = cursor.next()? {
            if let Some(reader) = &mut nesting {
                reader.visit(&entry, depth);
            }
            if depth <= function_depth {
                function_depth = usize::MAX;
            }
            if detail == Detail::Lines
                && entry.is_class()
                && !entry.has(dw::DW_AT_declaration)
                && let Some(key) = known.key_if_new(&entry)
            {
                outline.classes.push(key);
            }
            match entry.tag() {
                dw::DW_TAG_subprogram => {
                    function_depth = function_depth.min(depth);
                    if entry.has(dw::DW_AT_low_pc) || entry.has(dw::DW_AT_ranges) {
                        self.live_ranges(&entry, &mut ranges)?;
                        match ranges.first() {
                            Some(&first) => outline.functions.push(Function { id: entry.id(), first }),
                            None => outline.discarded += 1,
                        }
                    }
                }
                dw::DW_TAG_variable if function_depth == usize::MAX && !entry.has(dw::DW_AT_declaration) => {
                    outline.globals.push(entry.id());
                }
                dw::DW_TAG_call_site | dw::DW_TAG_GNU_call_site => has_call_sites = true,
                dw::DW_TAG_imported_unit => {
                    outline.imports.extend(self.reference(&entry, dw::DW_AT_import).map(|id| id.unit))
                }
                dw::DW_TAG_structure_type | dw::DW_TAG_union_type | dw::DW_TAG_enumeration_type if types_are_flat => {
                    cursor.jump_to_sibling(&entry);
                }
                _ => {}
            }
        }
        cursor.check_end_of_unit()?;
        if has_call_sites {
            // GCC writes call sites only if it tracks variables. Noting that here saves `is_untracked` a walk.
            unit.compilation.is_untracked.get_or_init(|| false);
        }
        if let Some(reader) = nesting {
            unit.nesting.get_or_init(|| reader.nesting);
        }
        if outline.discarded > 0 && self.image.code.is_linked {
            let discarded = self.take_discarded(unit, &mut outline.functions)?;
            outline.discarded += discarded.len() as u64;
            outline.false_starts.extend(discarded.iter().map(|function| function.first.start));
        }
        Ok(outline)
    }

    /// Replaces `ranges` with those of the function's that hold code, in the order listed.
    pub fn live_ranges(&self, function: &Entry<'_>, ranges: &mut Vec<Span>) -> Result<(), Damage> {
        ranges.clear();
        let steps = function.ranges(ranges)?;
        ranges.retain(|&span| {
            !span.is_empty() && self.image.code.contains(span.start) && self.is_really_at(function, span)
        });
        self.spend(steps)
    }

    /// In firmware, address 0 is both real and the linker's mark for discarded code. Symbols tell them apart.
    fn is_really_at(&self, function: &Entry<'_>, span: Span) -> bool {
        let (0, Some(symbols)) = (span.start, &self.image.code.at_zero) else { return true };
        symbols.iter().any(|symbol| self.is_symbol_of(function, span, symbol))
    }
}
