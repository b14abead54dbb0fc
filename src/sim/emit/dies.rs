//! Writes one compilation unit's tree of DIEs, for the simulator's own back end.
//!
//! Every variable of every scope that has code gets a DIE, with a location or not, so that the two builds which a
//! simulation compares are measured on the same set. A type is only a name and a size.

use gimli::write::{self, AttributeValue, Expression, StringTable, Unit, UnitEntryId};
use gimli::{DwAt, DwTag, Operation};
use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;

use super::lines::{LineWriter, name_of};
use super::text_address;
use crate::ir::{Metadata, NodeId};
use crate::sim::encode::{BaseType, Bytecode, ENCODING, operations};
use crate::sim::machine::target::RSP;
use crate::sim::machine::{Scope, scope_of};
use crate::sim::machine::{ScopeId, VariableId};
use crate::sim::model::Lowered;
use crate::sim::track::ListEntry;

/// A function inside more namespaces and classes than this is put in none, since gimli recurses over the tree.
const MAX_QUALIFIERS: usize = 200;

/// The entry that holds throughout a variable's scope, if there is one. It needs no list.
pub fn single_location<'l>(list: &'l [ListEntry], scope: &Scope) -> Option<&'l ListEntry> {
    let [only] = list else { return None };
    let scope_bytes = scope.overlap(&(0..u32::MAX));
    if scope.overlap(&only.range) == scope_bytes { Some(only) } else { None }
}

pub struct UnitWriter<'w, 'a> {
    metadata: &'w Metadata<'a>,
    strings: &'w mut StringTable,
    pub lines: LineWriter<'w, 'a>,
    unit: Unit,
    /// The unit's code, as offsets into `.text`.
    text: std::ops::Range<u64>,
    /// The DIEs that are written once for the unit: namespaces, and the abstract DIEs of inlined functions with their
    /// blocks and variables.
    shared: FxHashMap<NodeId, UnitEntryId>,
    types: FxHashMap<BaseType, UnitEntryId>,
}

impl<'w, 'a> UnitWriter<'w, 'a> {
    pub fn new(metadata: &'w Metadata<'a>, node: Option<NodeId>, start: u64, strings: &'w mut StringTable) -> Self {
        let (lines, [directory, name]) = LineWriter::new(metadata, node.and_then(|node| metadata.node(node, "file")));
        let unit = Unit::new(ENCODING, write::LineProgram::none());
        let (root, shared, types) = (unit.root(), FxHashMap::default(), FxHashMap::default());
        let mut writer = Self { metadata, strings, lines, unit, text: start..start, shared, types };
        writer.set_string(root, gimli::DW_AT_producer, Some("dbgstats model back end".into()));
        writer.set_string(root, gimli::DW_AT_name, Some(name));
        writer.set_string(root, gimli::DW_AT_comp_dir, Some(directory));
        let named = node.and_then(|node| metadata.word(node, "language"));
        let mut languages = (1..0x100).map(gimli::DwLang);
        if named.is_some()
            && let Some(language) = languages.find(|language| language.static_string() == named)
        {
            writer.set(root, gimli::DW_AT_language, AttributeValue::Language(language));
        }
        writer
    }

    pub fn finish(mut self) -> Unit {
        self.set_extent(self.unit.root(), self.text.start, self.text.end - self.text.start);
        self.unit.line_program = self.lines.program;
        self.unit
    }

    fn set(&mut self, die: UnitEntryId, name: DwAt, value: AttributeValue) {
        self.unit.get_mut(die).set(name, value);
    }

    fn set_string(&mut self, die: UnitEntryId, name: DwAt, text: Option<Vec<u8>>) {
        if let Some(text) = text {
            let string = self.strings.add(text);
            self.set(die, name, AttributeValue::StringRef(string));
        }
    }

    fn set_extent(&mut self, die: UnitEntryId, start: u64, length: u64) {
        self.set(die, gimli::DW_AT_low_pc, AttributeValue::Address(text_address(start)));
        self.set(die, gimli::DW_AT_high_pc, AttributeValue::Udata(length));
    }

    fn tag_of(&self, node: NodeId) -> DwTag {
        match self.metadata.kind(node) {
            Some("DISubprogram") => gimli::DW_TAG_subprogram,
            Some("DILocalVariable") if self.metadata.number(node, "arg").is_some() => gimli::DW_TAG_formal_parameter,
            Some("DILocalVariable") => gimli::DW_TAG_variable,
            Some("DINamespace") => gimli::DW_TAG_namespace,
            Some("DICompositeType") => gimli::DW_TAG_structure_type,
            _ => gimli::DW_TAG_lexical_block,
        }
    }

    /// A DIE with all that the source says about `node`.
    fn declare(&mut self, node: NodeId, parent: UnitEntryId) -> UnitEntryId {
        let (metadata, tag) = (self.metadata, self.tag_of(node));
        let die = self.unit.add(parent, tag);
        self.set_string(die, gimli::DW_AT_name, name_of(Some(node), "name", metadata));
        self.set_string(die, gimli::DW_AT_linkage_name, name_of(Some(node), "linkageName", metadata));
        if tag != gimli::DW_TAG_lexical_block
            && let Some(line) = metadata.number(node, "line")
        {
            let file = self.lines.file_of(node);
            self.set(die, gimli::DW_AT_decl_file, AttributeValue::FileIndex(Some(file)));
            self.set(die, gimli::DW_AT_decl_line, AttributeValue::Udata(line));
        }
        if tag != gimli::DW_TAG_subprogram
            && let Some(bits) = metadata.variable_bits(node)
        {
            let encoding = if metadata.is_signed(node) { gimli::DW_ATE_signed } else { gimli::DW_ATE_unsigned };
            let ty = self.base_type(BaseType { bits, encoding });
            self.set(die, gimli::DW_AT_type, AttributeValue::UnitRef(ty));
        }
        die
    }

    fn base_type(&mut self, ty: BaseType) -> UnitEntryId {
        if let Some(&die) = self.types.get(&ty) {
            return die;
        }
        let die = self.unit.add(self.unit.root(), gimli::DW_TAG_base_type);
        self.set_string(die, gimli::DW_AT_name, Some(format!("{}_{}", ty.encoding, ty.bits).into()));
        self.set(die, gimli::DW_AT_encoding, AttributeValue::Encoding(ty.encoding));
        self.set(die, gimli::DW_AT_byte_size, AttributeValue::Udata(ty.bytes()));
        self.types.insert(ty, die);
        die
    }

    /// The namespace or class that qualifies a subprogram's name.
    fn qualifier(&mut self, subprogram: NodeId) -> UnitEntryId {
        let qualifies = |&node: &NodeId| matches!(self.metadata.kind(node), Some("DINamespace" | "DICompositeType"));
        let outward: Vec<_> = self.metadata.chain(subprogram, "scope").skip(1).take_while(qualifies).collect();
        if outward.len() > MAX_QUALIFIERS {
            return self.unit.root();
        }
        outward.into_iter().rev().fold(self.unit.root(), |parent, node| self.shared(node, parent))
    }

    fn shared(&mut self, node: NodeId, parent: UnitEntryId) -> UnitEntryId {
        let die = self.shared.get(&node).copied().unwrap_or_else(|| self.declare(node, parent));
        self.shared.insert(node, die);
        die
    }

    /// The abstract DIE of an inlined subprogram, or of a block or variable in one.
    fn origin(&mut self, node: NodeId) -> UnitEntryId {
        if let Some(&die) = self.shared.get(&node) {
            return die;
        }
        if self.tag_of(node) == gimli::DW_TAG_subprogram {
            let parent = self.qualifier(node);
            let die = self.shared(node, parent);
            self.set(die, gimli::DW_AT_inline, AttributeValue::Inline(gimli::DW_INL_inlined));
            return die;
        }
        // The scope tree reached `node` through this parent, so the recursion ends.
        let parent = scope_of(node, self.metadata).map_or(self.unit.root(), |scope| self.origin(scope));
        self.shared(node, parent)
    }

    /// The DIE for `node` itself, or for one of its inlined instances.
    fn concrete(&mut self, node: NodeId, is_inlined: bool, parent: UnitEntryId) -> UnitEntryId {
        if !is_inlined {
            return self.declare(node, parent);
        }
        let tag = if self.tag_of(node) == gimli::DW_TAG_subprogram {
            gimli::DW_TAG_inlined_subroutine
        } else {
            self.tag_of(node)
        };
        let (origin, die) = (self.origin(node), self.unit.add(parent, tag));
        self.set(die, gimli::DW_AT_abstract_origin, AttributeValue::UnitRef(origin));
        die
    }

    pub fn function<'l>(&mut self, function: &Lowered, list_of: impl Fn(VariableId) -> &'l [ListEntry], start: u64) {
        self.text.end = start + u64::from(function.code.size());
        let qualifier = self.qualifier(function.subprogram);
        let mut dies: IndexVec<ScopeId, _> = index_vec![qualifier; function.scopes.scopes.len()];
        for (id, scope) in function.scopes.in_order() {
            let parent = scope.parent.map_or(qualifier, |parent| dies[parent]);
            let is_empty_block = id != ScopeId::ROOT
                && scope.variables.is_empty()
                && self.tag_of(scope.instance.node) != gimli::DW_TAG_subprogram;
            let die = if is_empty_block { parent } else { self.scope(scope, parent, start) };
            for &variable in &scope.variables {
                let (instance, _) = function.scopes.variables[variable];
                let variable_die = self.concrete(instance.node, instance.inlined_at.is_some(), die);
                self.location(variable_die, list_of(variable), scope, start);
            }
            dies[id] = die;
        }
    }

    fn scope(&mut self, scope: &Scope, parent: UnitEntryId, start: u64) -> UnitEntryId {
        let die = self.concrete(scope.instance.node, scope.instance.inlined_at.is_some(), parent);
        if let [only] = &scope.ranges[..] {
            self.set_extent(die, start + u64::from(only.start), only.len() as u64);
        } else {
            let offset = |address| start - self.text.start + u64::from(address);
            let ranges = scope
                .ranges
                .iter()
                .map(|range| write::Range::OffsetPair { begin: offset(range.start), end: offset(range.end) });
            let list = self.unit.ranges.add(write::RangeList(ranges.collect()));
            self.set(die, gimli::DW_AT_ranges, AttributeValue::RangeListRef(list));
        }
        if scope.parent.is_none() {
            let frame_base = self.expression(Bytecode::default().register(RSP.0));
            self.set(die, gimli::DW_AT_frame_base, AttributeValue::Exprloc(frame_base));
        } else if let Some(call) = scope.instance.inlined_at
            && self.tag_of(scope.instance.node) == gimli::DW_TAG_subprogram
        {
            let file = self.lines.file_of(self.metadata.node(call, "scope").unwrap_or(call));
            self.set(die, gimli::DW_AT_call_file, AttributeValue::FileIndex(Some(file)));
            let line = self.metadata.number(call, "line").unwrap_or(0);
            self.set(die, gimli::DW_AT_call_line, AttributeValue::Udata(line));
        }
        die
    }

    fn location(&mut self, die: UnitEntryId, list: &[ListEntry], scope: &Scope, start: u64) {
        let value = match single_location(list, scope) {
            Some(only) => AttributeValue::Exprloc(self.expression(&only.bytecode)),
            None if list.is_empty() => return,
            None => {
                let base = start - self.text.start;
                let entries = list.iter().map(|entry| write::Location::OffsetPair {
                    begin: base + u64::from(entry.range.start),
                    end: base + u64::from(entry.range.end),
                    data: self.expression(&entry.bytecode),
                });
                let list = write::LocationList(entries.collect());
                AttributeValue::LocationListRef(self.unit.locations.add(list))
            }
        };
        self.set(die, gimli::DW_AT_location, value);
    }

    /// Points each conversion at its type's DIE.
    fn expression(&mut self, Bytecode(bytecode): &Bytecode) -> Expression {
        if !bytecode.contains(&gimli::DW_OP_convert.0) {
            return Expression::raw(bytecode.clone());
        }
        let mut expression = Expression::new();
        for (operation, bytes) in operations(bytecode) {
            match operation {
                Operation::Convert { base_type } => {
                    expression.op_convert(Some(self.base_type(BaseType::from_code(base_type.0))))
                }
                _ => bytes.iter().for_each(|&byte| expression.op(gimli::DwOp(byte))),
            }
        }
        expression
    }
}
