//! The second pass: one function's frames, scopes and variables, omitted ones included.
//!
//! A [`Body`] is refilled for each function, so that reading allocates nothing once it has grown.

use std::ops::Range;

use gimli::constants as dw;

use super::origins::{Origins, Role};
use super::{Damage, Entry, EntryId, Program, steps_over};
use crate::model::{Oddities, Span, spans};

/// The function itself, or an instance inlined into it.
#[derive(Clone, Copy)]
pub struct Frame<'p> {
    pub entry: Entry<'p>,
    /// An index into the body's origins.
    pub origin: usize,
    pub scope: usize,
    pub parent: Option<usize>,
    pub call_sites: u64,
}

#[derive(Clone)]
pub struct Scope {
    pub frame: usize,
    pub bytes: u64,
    spans: Range<usize>,
}

#[derive(Clone, Copy)]
pub struct Variable<'p> {
    /// Its own entry, or the origin's if the instance has none for it.
    pub entry: Entry<'p>,
    /// The entry that gives it a location or a constant value.
    pub location: Option<Entry<'p>>,
    pub frame: usize,
    /// An index into the body's scopes. None for an omitted variable whose block is gone too.
    pub scope: Option<usize>,
    /// Its position among the variables of its frame's origin.
    pub declared: Option<usize>,
    pub is_omitted: bool,
    /// Where the function that holds its frame is entered.
    pub function_start: u64,
}

impl Variable<'_> {
    pub fn is_parameter(&self) -> bool {
        self.entry.tag() == dw::DW_TAG_formal_parameter
    }
}

/// A frame whose children are still being read.
#[derive(Clone, Copy)]
struct OpenFrame {
    frame: usize,
    depth: usize,
    /// Where its part of `has_entry` starts.
    first_variable: usize,
    /// Where its part of `block_scopes` starts.
    first_block: usize,
}

pub struct Body<'p> {
    program: &'p Program<'p>,
    pub origins: Origins<'p>,
    /// In file order, so a frame comes after its parent.
    pub frames: Vec<Frame<'p>>,
    pub scopes: Vec<Scope>,
    /// The variables that count, which leaves out those in a scope without bytes.
    pub variables: Vec<Variable<'p>>,
    pub oddities: Oddities,
    /// Where the function is entered.
    pub function_start: u64,
    pub has_nested_function: bool,
    spans: Vec<Span>,
    /// The ranges of the scope that is being read, before they are clipped to the function.
    listed: Vec<Span>,
    /// Work that has not yet been reported to `Program::spend`.
    steps: u64,
    open: Vec<OpenFrame>,
    scope_at_depth: Vec<usize>,
    /// For each open frame, whether it has an entry for each of its origin's variables.
    has_entry: Vec<bool>,
    /// For each open frame, the scope that stands for each of its origin's blocks.
    block_scopes: Vec<Option<usize>>,
}

impl<'p> Body<'p> {
    pub fn new(program: &'p Program<'p>) -> Self {
        Self {
            program,
            origins: Origins::default(),
            frames: Vec::new(),
            scopes: Vec::new(),
            variables: Vec::new(),
            oddities: Oddities::default(),
            function_start: 0,
            has_nested_function: false,
            spans: Vec::new(),
            listed: Vec::new(),
            steps: 0,
            open: Vec::new(),
            scope_at_depth: Vec::new(),
            has_entry: Vec::new(),
            block_scopes: Vec::new(),
        }
    }

    #[inline]
    pub fn spans(&self, scope: usize) -> &[Span] {
        &self.spans[self.scopes[scope].spans.clone()]
    }

    #[inline]
    pub fn scope_of(&self, variable: &Variable<'_>) -> &[Span] {
        variable.scope.map_or(&[], |scope| self.spans(scope))
    }

    #[inline]
    pub fn scope_bytes_of(&self, variable: &Variable<'_>) -> u64 {
        variable.scope.map_or(0, |scope| self.scopes[scope].bytes)
    }

    /// Whether the compiler wrote a frame's function, so that the line it is declared at says little.
    pub fn is_artificial(&self, frame: usize) -> bool {
        self.program.holder(self.origins.entry(self.frames[frame].origin), dw::DW_AT_artificial).is_some()
    }

    /// An address of a frame that is in no frame inlined into it.
    pub fn own_address(&self, frame: usize) -> Option<u64> {
        const MAX_DESCENDANTS: usize = 1 << 12;
        // Frames are in file order, so a frame's descendants directly follow it.
        let later = self.frames[frame + 1..].iter().take(MAX_DESCENDANTS);
        let descendants = later.take_while(|later| later.parent >= Some(frame));
        let children = descendants.filter(|descendant| descendant.parent == Some(frame));
        let mut inlined: Vec<Span> = children.flat_map(|child| self.spans(child.scope)).copied().collect();
        spans::normalize(&mut inlined);
        let own =
            self.spans(self.frames[frame].scope).iter().find_map(|&span| spans::outside(&inlined, span).next())?;
        // An inlined instance at the function's very start may include the prologue, whose row belongs to the caller.
        // Its last byte is then the safer choice.
        Some(if frame > 0 && own.start == self.function_start { own.end - 1 } else { own.start })
    }

    pub fn read(&mut self, function: EntryId) -> Result<(), Damage> {
        let function = self.program.entry(function).ok_or_else(|| Damage::new("a function's entry is malformed"))?;
        self.start(function)?;
        let mut cursor = function.descendants()?;
        while let Some((entry, depth)) = cursor.next()? {
            while self.open.last().is_some_and(|open| open.depth >= depth) {
                self.close_frame();
            }
            self.scope_at_depth.truncate(depth);
            let scope = self.scope_at_depth[depth - 1];
            let frame = self.scopes[scope].frame;
            match Role::of(entry.tag()) {
                Role::Block => {
                    let block = self.add_scope(&entry, frame)?;
                    self.match_block(&entry, block)?;
                    continue;
                }
                Role::InlinedInstance => {
                    let scope = self.add_scope(&entry, self.frames.len())?;
                    self.open_frame(entry, scope, Some(frame), depth)?;
                    continue;
                }
                Role::Transparent => {
                    self.scope_at_depth.push(scope);
                    continue;
                }
                Role::Parameter | Role::Local => self.add_variable(entry, scope)?,
                Role::CallSite => self.frames[frame].call_sites += 1,
                // Nested functions are read on their own.
                Role::Other => {
                    if entry.is_function_definition() {
                        self.has_nested_function = true;
                    }
                }
            }
            cursor.skip_children(&entry)?;
        }
        while !self.open.is_empty() {
            self.close_frame();
        }
        let bytes_read = cursor.position() - function.id().offset as usize;
        self.program.spend(std::mem::take(&mut self.steps) + steps_over(bytes_read))
    }

    fn start(&mut self, function: Entry<'p>) -> Result<(), Damage> {
        self.has_nested_function = false;
        self.frames.clear();
        self.scopes.clear();
        self.variables.clear();
        self.open.clear();
        self.has_entry.clear();
        self.block_scopes.clear();
        self.scope_at_depth.clear();
        self.program.live_ranges(&function, &mut self.spans)?;
        self.function_start = self.spans.first().map_or(0, |span| span.start);
        spans::normalize(&mut self.spans);
        self.scopes.push(Scope { frame: 0, bytes: spans::length(&self.spans), spans: 0..self.spans.len() });
        self.scope_at_depth.push(0);
        self.open_frame(function, 0, None, 0)
    }

    /// Reports work to the program in batches, since its counter is shared between threads.
    fn spend(&mut self, steps: u64) -> Result<(), Damage> {
        self.steps += steps;
        if self.steps < 1 << 16 { Ok(()) } else { self.program.spend(std::mem::take(&mut self.steps)) }
    }

    fn add_scope(&mut self, entry: &Entry<'p>, frame: usize) -> Result<usize, Damage> {
        self.listed.clear();
        let steps = entry.ranges(&mut self.listed)?;
        self.oddities.reversed_ranges += self.listed.iter().filter(|span| span.end < span.start).count() as u64;
        spans::normalize(&mut self.listed);
        let first = self.spans.len();
        // The function's own spans come first, and the scope is clipped to them.
        let function_end = self.scopes[0].spans.end;
        for &span in &self.listed {
            let first_overlapping = self.spans[..function_end].partition_point(|part| part.end <= span.start);
            for part in first_overlapping..function_end {
                let clipped = span.clipped_to(self.spans[part]);
                if clipped.is_empty() {
                    break;
                }
                self.spans.push(clipped);
            }
        }
        self.scopes.push(Scope { frame, bytes: spans::length(&self.spans[first..]), spans: first..self.spans.len() });
        self.scope_at_depth.push(self.scopes.len() - 1);
        self.spend(steps + 2 * (self.spans.len() - first) as u64)?;
        Ok(self.scopes.len() - 1)
    }

    fn open_frame(
        &mut self,
        entry: Entry<'p>,
        scope: usize,
        parent: Option<usize>,
        depth: usize,
    ) -> Result<(), Damage> {
        let named = self.program.follow(&entry, dw::DW_AT_abstract_origin);
        let is_function =
            |named: &Entry<'_>| matches!(named.tag(), dw::DW_TAG_subprogram | dw::DW_TAG_inlined_subroutine);
        let named = named.filter(is_function);
        self.oddities.broken_references += u64::from(named.is_none() && entry.has(dw::DW_AT_abstract_origin));
        let origin = self.origins.index_of(self.program, named.unwrap_or(entry))?;
        let (variables, blocks) = (self.origins.variables(origin).len(), self.origins.blocks(origin).len());

        let (first_variable, first_block) = (self.has_entry.len(), self.block_scopes.len());
        self.open.push(OpenFrame { frame: self.frames.len(), depth, first_variable, first_block });
        self.frames.push(Frame { entry, origin, scope, parent, call_sites: 0 });
        self.has_entry.resize(first_variable + variables, false);
        self.block_scopes.push(Some(scope));
        self.block_scopes.resize(first_block + 1 + blocks, None);
        // Weighted, because these steps also take memory.
        self.spend(8 * (variables + blocks) as u64)
    }

    /// The innermost open frame, and the index of its origin.
    fn innermost(&self) -> (OpenFrame, usize) {
        let open = self.open[self.open.len() - 1];
        (open, self.frames[open.frame].origin)
    }

    /// Notes which of the origin's blocks this scope is an instance of.
    fn match_block(&mut self, entry: &Entry<'p>, scope: usize) -> Result<(), Damage> {
        if entry.has(dw::DW_AT_abstract_origin) {
            let (open, origin) = self.innermost();
            if let Ok(block) = self.origins.blocks(origin).binary_search(&self.program.source_of(*entry)?.id()) {
                self.block_scopes[open.first_block + 1 + block].get_or_insert(scope);
            }
        }
        Ok(())
    }

    fn add_variable(&mut self, entry: Entry<'p>, scope: usize) -> Result<(), Damage> {
        let (open, origin) = self.innermost();
        let listed = self.origins.variables(origin);
        let position = |id: EntryId| listed.binary_search_by_key(&id, |declared| declared.entry.id()).ok();
        let named = self.program.reference(&entry, dw::DW_AT_abstract_origin);
        let mut declared = position(named.unwrap_or(entry.id()));
        let mut source = declared.map_or(entry, |declared| listed[declared].entry);
        // Nearly always one step leads to the declaration, and the chain need not be followed.
        if source.has(dw::DW_AT_abstract_origin) {
            source = self.program.source_of(entry)?;
            declared = position(entry.id()).or(declared).or_else(|| position(source.id()));
            self.oddities.broken_references += u64::from(source.id() == entry.id());
        }
        if let Some(declared) = declared {
            self.has_entry[open.first_variable + declared] = true;
            self.block_scopes[open.first_block + listed[declared].block].get_or_insert(scope);
        }
        if self.scopes[scope].bytes > 0 && !entry.flag(dw::DW_AT_declaration) && !source.flag(dw::DW_AT_declaration) {
            let has_own = entry.has(dw::DW_AT_location) || entry.has(dw::DW_AT_const_value);
            let location = if has_own { Some(entry) } else { Some(source).filter(is_located_everywhere) };
            self.variables.push(Variable {
                entry,
                location,
                frame: open.frame,
                scope: Some(scope),
                declared,
                is_omitted: false,
                function_start: self.function_start,
            });
        }
        Ok(())
    }

    /// Adds the variables that the origin lists and the innermost frame left out.
    fn close_frame(&mut self) {
        let (open, origin) = self.innermost();
        if self.scopes[self.frames[open.frame].scope].bytes > 0 {
            let listed = self.origins.variables(origin).iter().enumerate();
            for (position, declared) in listed.filter(|&(position, _)| !self.has_entry[open.first_variable + position])
            {
                let scope = self.block_scopes[open.first_block + declared.block];
                let location = Some(declared.entry).filter(is_located_everywhere);
                let is_omitted = location.is_none();
                let is_counted = match scope {
                    Some(scope) => self.scopes[scope].bytes > 0,
                    None => is_omitted,
                };
                if is_counted {
                    self.variables.push(Variable {
                        entry: declared.entry,
                        location,
                        frame: open.frame,
                        scope,
                        declared: Some(position),
                        is_omitted,
                        function_start: self.function_start,
                    });
                }
            }
        }
        self.has_entry.truncate(open.first_variable);
        self.block_scopes.truncate(open.first_block);
        self.open.pop();
    }
}

/// Whether every instance inherits this declaration's location, as with a static or a constant.
#[inline]
fn is_located_everywhere(declaration: &Entry<'_>) -> bool {
    declaration.has(dw::DW_AT_const_value)
        || matches!(declaration.get(dw::DW_AT_location), Some(super::Value::Block(_)))
}
