//! The variables that a function's abstract origin declares. An instance that has no entry for one has omitted it.

use std::ops::Range;

use gimli::{DwTag, constants as dw};
use rustc_hash::FxHashMap;

use super::{Damage, Entry, EntryId, Program, steps_over};

/// What an entry inside a function means for its variables.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Parameter,
    Local,
    Block,
    InlinedInstance,
    CallSite,
    /// Its children belong to the scope around it.
    Transparent,
    Other,
}

impl Role {
    #[inline(always)]
    pub fn of(tag: DwTag) -> Self {
        match tag {
            dw::DW_TAG_formal_parameter => Self::Parameter,
            dw::DW_TAG_variable | dw::DW_TAG_constant => Self::Local,
            dw::DW_TAG_lexical_block | dw::DW_TAG_try_block | dw::DW_TAG_catch_block | dw::DW_TAG_with_stmt => {
                Self::Block
            }
            dw::DW_TAG_inlined_subroutine => Self::InlinedInstance,
            dw::DW_TAG_call_site | dw::DW_TAG_GNU_call_site => Self::CallSite,
            dw::DW_TAG_GNU_formal_parameter_pack | dw::DW_TAG_common_block => Self::Transparent,
            _ => Self::Other,
        }
    }
}

/// Whether an entry within a function is a nested function, or a class that can have methods, as a lambda's does.
fn may_define_function(entry: &Entry<'_>) -> bool {
    entry.is_function_definition() || (entry.is_class() && !entry.unit.is_c())
}

#[derive(Clone, Copy)]
pub struct Declared<'p> {
    pub entry: Entry<'p>,
    /// 0 for the function itself, otherwise 1 plus an index into its blocks.
    pub block: usize,
}

/// One source function. Its variables and blocks are in file order.
#[derive(Clone)]
pub struct Origin<'p> {
    pub entry: Entry<'p>,
    variables: Range<usize>,
    blocks: Range<usize>,
    may_enclose_functions: bool,
}

/// Each origin is read once, however often it is inlined.
#[derive(Default)]
pub struct Origins<'p> {
    by_reference: FxHashMap<EntryId, usize>,
    all: Vec<Origin<'p>>,
    variables: Vec<Declared<'p>>,
    blocks: Vec<EntryId>,
}

impl<'p> Origins<'p> {
    /// The index of the source function that `entry` is, or is an instance of.
    #[inline]
    pub fn index_of(&mut self, program: &'p Program<'p>, entry: Entry<'p>) -> Result<usize, Damage> {
        if let Some(&index) = self.by_reference.get(&entry.id()) {
            return Ok(index);
        }
        let source = program.source_of(entry)?;
        let index = match self.by_reference.get(&source.id()) {
            Some(&index) => index,
            None => self.read(program, source)?,
        };
        self.by_reference.insert(entry.id(), index);
        Ok(index)
    }

    fn read(&mut self, program: &Program<'_>, entry: Entry<'p>) -> Result<usize, Damage> {
        let (first_variable, first_block) = (self.variables.len(), self.blocks.len());
        let mut block_at_depth = smallvec::SmallVec::<[usize; 16]>::from_slice(&[0]);
        let mut may_enclose_functions = false;
        let mut cursor = entry.descendants()?;
        while let Some((child, depth)) = cursor.next()? {
            block_at_depth.truncate(depth);
            let block = block_at_depth[depth - 1];
            match Role::of(child.tag()) {
                Role::Block => {
                    self.blocks.push(child.id());
                    block_at_depth.push(self.blocks.len() - first_block);
                }
                Role::Transparent => block_at_depth.push(block),
                role => {
                    if matches!(role, Role::Parameter | Role::Local) && !child.flag(dw::DW_AT_declaration) {
                        self.variables.push(Declared { entry: child, block });
                    }
                    may_enclose_functions |= role == Role::Other && may_define_function(&child);
                    cursor.skip_children(&child)?;
                }
            }
        }
        program.spend(steps_over(cursor.position() - entry.id().offset as usize))?;
        self.all.push(Origin {
            entry,
            variables: first_variable..self.variables.len(),
            blocks: first_block..self.blocks.len(),
            may_enclose_functions,
        });
        self.by_reference.insert(entry.id(), self.all.len() - 1);
        Ok(self.all.len() - 1)
    }

    #[inline]
    pub fn entry(&self, index: usize) -> Entry<'p> {
        self.all[index].entry
    }

    /// Whether the function's source may have other functions within it, as GCC describes them.
    pub fn may_enclose_functions(&self, index: usize) -> bool {
        self.all[index].may_enclose_functions
    }

    #[inline]
    pub fn variables(&self, index: usize) -> &[Declared<'p>] {
        &self.variables[self.all[index].variables.clone()]
    }

    #[inline]
    pub fn blocks(&self, index: usize) -> &[EntryId] {
        &self.blocks[self.all[index].blocks.clone()]
    }
}
