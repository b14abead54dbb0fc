//! One pass over a unit's entries, in which each hands its children a [`Context`].

use gimli::constants as dw;
use rustc_hash::FxHashMap;

use super::StepBatcher;
use super::addresses::{Lists, wrapping_length};
use super::digest::Digest;
use super::identity::{Lineage, Path};
use super::lines::LineTables;
use super::missing::{Instance, UnitOrigins, raw_origin};
use super::totals::{Kind, Totals};
use crate::dwarf::{Damage, Entry, EntryId, Program, Unit};
use crate::model::Span;

/// Hashing this many bytes of a name is one step.
const NAME_BYTES_PER_STEP: usize = 32;

#[derive(Clone, Copy)]
struct Context {
    function: Option<Digest>,
    path: Path,
    scope_size: u64,
    is_inlined: bool,
    /// False below a scope that is passed over. Only `is_abstract` and `late_instance` still have an effect there.
    is_counted: bool,
    /// Whether only blocks lie between here and an abstract function.
    is_abstract: bool,
    /// The enclosing instance, if its origin had been read when it was entered. Any variable below counts as its own.
    early_instance: Option<Instance>,
    /// The enclosing instance, if its origin had not been read yet, and only blocks lie between.
    late_instance: Option<Instance>,
}

/// An entry whose children are being visited.
struct Parent {
    context: Context,
    /// Its own ranges are those in `Walk::spans` between these two.
    spans_start: usize,
    spans_end: usize,
    blocks: u8,
    parameters: u8,
}

struct Walk<'p, 'w> {
    program: &'p Program<'p>,
    lines: &'w LineTables,
    totals: &'w mut Totals,
    origins: &'w mut UnitOrigins,
    lists: Lists<'p>,
    spans: Vec<Span>,
    /// By origin, since a function is inlined many times and reading its name is slow.
    functions: FxHashMap<EntryId, (Digest, PresentAttributes)>,
    variables: FxHashMap<(EntryId, Option<Digest>, Path), PresentAttributes>,
}

/// Which attributes an entry has, either itself or through those that it inherits from.
#[derive(Clone, Copy)]
struct PresentAttributes {
    file: bool,
    line: bool,
    of_type: bool,
    origin: bool,
}

impl PresentAttributes {
    fn of(lineage: &Lineage<'_>) -> Self {
        let [file, line, of_type, origin] =
            [dw::DW_AT_decl_file, dw::DW_AT_decl_line, dw::DW_AT_type, dw::DW_AT_abstract_origin]
                .map(|name| lineage.has(name));
        Self { file, line, of_type, origin }
    }
}

/// On damage, what came before it stays counted.
pub fn walk<'p>(
    program: &'p Program<'p>,
    unit: &'p Unit<'p>,
    lines: &LineTables,
    totals: &mut Totals,
    origins: &mut UnitOrigins,
) -> Result<(), Damage> {
    program.check_steps()?;
    let mut walk = Walk {
        program,
        lines,
        totals,
        origins,
        lists: Lists::new(program, unit),
        spans: Vec::new(),
        functions: FxHashMap::default(),
        variables: FxHashMap::default(),
    };
    let mut steps = StepBatcher::new(program);
    let root = unit.root()?;
    walk.lists.ranges(&root, &mut walk.spans);
    let context = Context {
        function: None,
        path: Path::GLOBAL,
        scope_size: 0,
        is_inlined: false,
        is_counted: true,
        is_abstract: false,
        early_instance: None,
        late_instance: None,
    };
    let mut parents = vec![Parent { context, spans_start: 0, spans_end: walk.spans.len(), blocks: 0, parameters: 0 }];
    let types_are_flat = unit.is_c();
    let mut cursor = root.descendants()?;
    while let Some((entry, depth)) = cursor.next()? {
        let is_data_type =
            matches!(entry.tag(), dw::DW_TAG_structure_type | dw::DW_TAG_union_type | dw::DW_TAG_enumeration_type);
        let has_skipped_type = is_data_type && types_are_flat && cursor.jump_to_sibling(&entry);
        if has_skipped_type || is_inert(&entry) {
            continue;
        }
        parents.truncate(depth);
        let parent = &mut parents[depth - 1];
        let spans_start = parent.spans_end;
        walk.spans.truncate(spans_start);
        match walk.visit(entry, parent) {
            Some(context) if entry.has_children() => {
                parents.push(Parent { context, spans_start, spans_end: walk.spans.len(), blocks: 0, parameters: 0 });
            }
            _ => cursor.skip_children(&entry)?,
        }
        steps.take(std::mem::take(&mut walk.lists.steps))?;
    }
    cursor.check_end_of_unit()
}

/// A quick test for the commonest entries that change no figure. It may miss some.
#[inline(always)]
fn is_inert(entry: &Entry<'_>) -> bool {
    !entry.has_children()
        && match entry.tag() {
            dw::DW_TAG_member => !entry.has(dw::DW_AT_const_value),
            dw::DW_TAG_pointer_type
            | dw::DW_TAG_reference_type
            | dw::DW_TAG_const_type
            | dw::DW_TAG_typedef
            | dw::DW_TAG_enumerator
            | dw::DW_TAG_subrange_type
            | dw::DW_TAG_template_type_parameter => true,
            _ => false,
        }
}

fn next_ordinal(counter: &mut u8) -> u8 {
    std::mem::replace(counter, counter.wrapping_add(1))
}

impl<'p> Walk<'p, '_> {
    /// Counts an entry. Returns the context of its children, unless they are of no interest.
    #[inline]
    fn visit(&mut self, entry: Entry<'p>, parent: &mut Parent) -> Option<Context> {
        let mut context = parent.context;
        let tag = entry.tag();
        if tag == dw::DW_TAG_lexical_block {
            context.path = context.path.block(next_ordinal(&mut parent.blocks));
            if context.is_counted {
                match self.scope(&entry) {
                    Some(size) => context.resize(size),
                    None => context.is_counted = false,
                }
            }
            return Some(context);
        }
        if matches!(tag, dw::DW_TAG_formal_parameter | dw::DW_TAG_variable) {
            if context.is_abstract {
                self.origins.add_variable(&entry);
            }
            if let Some(instance) = context.late_instance {
                self.origins.add_located(instance, &entry);
            }
        }
        if !context.is_counted {
            return None;
        }
        context.late_instance = None;
        match tag {
            dw::DW_TAG_subprogram | dw::DW_TAG_inlined_subroutine => return self.function(entry, context),
            dw::DW_TAG_subroutine_type => return None,
            dw::DW_TAG_formal_parameter => {
                context.path = context.path.parameter(next_ordinal(&mut parent.parameters));
                self.variable(entry, Kind::Parameter, &context, parent);
            }
            dw::DW_TAG_variable if !entry.has(dw::DW_AT_declaration) => {
                self.variable(entry, Kind::Local, &context, parent);
            }
            dw::DW_TAG_member if entry.has(dw::DW_AT_const_value) => {
                self.variable(entry, Kind::Other, &context, parent);
            }
            dw::DW_TAG_call_site | dw::DW_TAG_GNU_call_site => self.totals.call_sites += 1,
            dw::DW_TAG_call_site_parameter | dw::DW_TAG_GNU_call_site_parameter => {
                self.totals.call_site_parameters += 1;
            }
            _ => {}
        }
        if entry.has_children() && (entry.has(dw::DW_AT_high_pc) || entry.has(dw::DW_AT_ranges)) {
            self.lists.ranges(&entry, &mut self.spans);
        }
        Some(context)
    }

    /// Reads a scope's ranges and returns its size, unless it is to be passed over.
    fn scope(&mut self, entry: &Entry<'_>) -> Option<u64> {
        if entry.has(dw::DW_AT_declaration) {
            return None;
        }
        self.totals.call_site_entries += u64::from(entry.has(dw::DW_AT_call_file) && entry.has(dw::DW_AT_call_line));
        let start = self.spans.len();
        self.lists.ranges(entry, &mut self.spans)?;
        Some(self.spans[start..].iter().copied().map(wrapping_length).fold(0, u64::wrapping_add))
    }

    fn function(&mut self, entry: Entry<'p>, mut context: Context) -> Option<Context> {
        let origin = raw_origin(&entry);
        let is_origin_known = origin.is_some_and(|origin| self.origins.list(origin).is_some());
        if !is_origin_known && let Some(origin) = origin {
            context.early_instance = None;
            context.late_instance = Some(self.origins.add_instance(origin));
        }
        let size = match self.scope(&entry) {
            Some(size) if !entry.has(dw::DW_AT_inline) => size,
            size => {
                context.is_counted = false;
                context.is_abstract = size.is_some();
                if context.is_abstract {
                    self.origins.add_function(&entry);
                }
                let has_work_below = context.is_abstract || context.late_instance.is_some();
                return has_work_below.then_some(context);
            }
        };
        if is_origin_known && let Some(origin) = origin {
            context.early_instance = Some(self.origins.add_instance(origin));
        }

        let (key, present) = self.identify_function(entry);
        let group = self.totals.groups.entry(key).or_default();
        group.instances += 1;
        group.has_source_location |= present.file && present.line;
        let is_inlined = entry.tag() == dw::DW_TAG_inlined_subroutine;
        if is_inlined {
            self.totals.inlined += 1;
            self.totals.inlined_with_origin += u64::from(present.origin);
            self.totals.inlined_bytes += if context.is_inlined { 0 } else { size };
        } else {
            self.totals.out_of_line += 1;
            self.totals.function_bytes += size;
        }
        context.resize(size);
        Some(Context { function: Some(key), path: Path::FUNCTION, is_inlined, ..context })
    }

    fn identify_function(&mut self, entry: Entry<'p>) -> (Digest, PresentAttributes) {
        let is_plain_copy = Lineage::is_plain_copy(&entry);
        let origin = if is_plain_copy { self.program.reference(&entry, dw::DW_AT_abstract_origin) } else { None };
        if let Some(&identified) = origin.and_then(|origin| self.functions.get(&origin)) {
            return identified;
        }
        let lineage = Lineage::of(self.program, entry);
        let identified = (lineage.declared(self.name(&lineage), self.lines), PresentAttributes::of(&lineage));
        if let Some(origin) = origin {
            self.functions.insert(origin, identified);
        }
        identified
    }

    /// Adds the variable that `source` declares to the identities.
    fn identify_variable(&mut self, source: Entry<'p>, is_copied: bool, context: &Context) -> PresentAttributes {
        let key = is_copied.then_some((source.id(), context.function, context.path));
        if let Some(&present) = key.and_then(|key| self.variables.get(&key)) {
            return present;
        }
        let lineage = Lineage::of(self.program, source);
        let identity = lineage.variable(self.name(&lineage), context.path, self.lines);
        self.totals.identities.insert((context.function, identity));
        let present = PresentAttributes::of(&lineage);
        if let Some(key) = key {
            self.variables.insert(key, present);
        }
        present
    }

    fn name(&mut self, lineage: &Lineage<'p>) -> &'p [u8] {
        let name = lineage.name();
        self.lists.steps += name.len() / NAME_BYTES_PER_STEP;
        name
    }

    fn variable(&mut self, entry: Entry<'p>, kind: Kind, context: &Context, parent: &Parent) {
        if let Some(instance) = context.early_instance {
            self.origins.add_located(instance, &entry);
        }
        let source = self.program.follow(&entry, dw::DW_AT_abstract_origin).unwrap_or(entry);
        let mut present = self.identify_variable(source, source.id() != entry.id(), context);
        let is_artificial = source.has(dw::DW_AT_artificial);
        if entry.has(dw::DW_AT_specification) {
            present = PresentAttributes::of(&Lineage::of(self.program, entry));
        }
        let has_place =
            (present.file || entry.has(dw::DW_AT_decl_file)) && (present.line || entry.has(dw::DW_AT_decl_line));

        let size = context.scope_size;
        let located = self.lists.coverage(&entry, size, &self.spans[parent.spans_start..parent.spans_end]);
        let coverage = located.unwrap_or_default();
        let totals = &mut *self.totals;
        totals.globals += u64::from(context.function.is_none() && (kind != Kind::Parameter || is_artificial));
        totals.located += u64::from(located.is_some());
        totals.any_scope_bytes += coverage.in_any_scope;

        let family = totals.family(kind);
        if !is_artificial {
            family.written += 1;
            family.with_source_location += u64::from(has_place);
            family.with_type += u64::from(present.of_type || entry.has(dw::DW_AT_type));
            family.with_location += u64::from(located.is_some());
        }
        if size == 0 {
            return;
        }
        family.scope_bytes += size;
        family.covered_bytes += coverage.in_parent;
        family.entry_value_bytes += coverage.by_entry_value;
        // One with an origin and no location is left for its function's list of missing variables.
        if !entry.has(dw::DW_AT_abstract_origin) || entry.has(dw::DW_AT_location) || entry.has(dw::DW_AT_const_value) {
            family.histogram.add(coverage.in_parent, size);
            family.histogram_without_entry_values.add(coverage.in_parent.wrapping_sub(coverage.by_entry_value), size);
        }
    }
}

impl Context {
    /// A scope without bytes is charged those of the scope around it.
    fn resize(&mut self, size: u64) {
        if size > 0 {
            self.scope_size = size;
        }
    }
}
