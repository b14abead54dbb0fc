//! LLVM IR's metadata nodes, kept as lists of fields and read by name.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Span;

/// The N of `!N`. Nodes written in place get numbers from [`NodeId::FIRST_INLINE`] up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(pub u32);

impl NodeId {
    pub(super) const FIRST_INLINE: u32 = 1 << 31;

    /// Whether the text has a number by which to refer to it.
    pub fn is_numbered(self) -> bool {
        self.0 < Self::FIRST_INLINE
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "!{}", self.0)
    }
}

/// Nodes to be added at the end of a module's text.
pub struct NewNodes {
    next: u32,
    pub text: String,
}

impl NewNodes {
    pub fn after(metadata: &Metadata) -> Self {
        let last = metadata.nodes.keys().filter(|id| id.is_numbered()).max();
        Self { next: last.map_or(0, |last| last.0 + 1), text: "\n".into() }
    }

    pub fn define(&mut self, node: impl fmt::Display) -> NodeId {
        let id = NodeId(self.next);
        self.next += 1;
        self.text += &format!("{id} = {node}\n");
        id
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Field<'a> {
    Node(NodeId),
    /// A number, a keyword or a quoted string, as written.
    Text(&'a str),
}

#[derive(Default)]
pub struct Metadata<'a> {
    /// Each node's kind (empty for a tuple) and its place in `fields`.
    nodes: FxHashMap<NodeId, (&'a str, Range<usize>)>,
    fields: Vec<(&'a str, Field<'a>)>,
    /// References to nodes that were not yet defined when they were read.
    pub(super) forward_references: Vec<(NodeId, Span)>,
}

/// Chains of scopes and types are followed this far, since bad input can make them circular.
const LONGEST_CHAIN: usize = 1000;

impl<'a> Metadata<'a> {
    /// Returns whether the node is new.
    pub(super) fn define(&mut self, id: NodeId, kind: &'a str, fields: &[(&'a str, Field<'a>)]) -> bool {
        let start = self.fields.len();
        self.fields.extend(fields);
        self.nodes.insert(id, (kind, start..self.fields.len())).is_none()
    }

    pub(super) fn first_undefined(&self) -> Option<Span> {
        let mut references = self.forward_references.iter();
        references.find(|(id, _)| self.kind(*id).is_none()).map(|&(_, span)| span)
    }

    /// The name after the `!`, such as `DILocation`.
    pub fn kind(&self, id: NodeId) -> Option<&'a str> {
        self.nodes.get(&id).map(|&(kind, _)| kind)
    }

    /// The nodes of this kind, in no particular order.
    pub(super) fn of_kind(&self, kind: &str) -> impl Iterator<Item = NodeId> {
        self.nodes.iter().filter(move |(_, (own, _))| *own == kind).map(|(&id, _)| id)
    }

    /// The number in a tuple such as `!{i32 7, !"Dwarf Version", i32 5}`.
    pub(super) fn module_flag(&self, name: &str) -> Option<u64> {
        let key = format!("!\"{name}\"");
        let values = self.of_kind("").filter_map(|tuple| match *self.fields(tuple) {
            [_, (_, Field::Text(own)), (_, Field::Text(value))] if own == key => {
                value.split_whitespace().last()?.parse().ok()
            }
            _ => None,
        });
        values.max()
    }

    fn fields(&self, id: NodeId) -> &[(&'a str, Field<'a>)] {
        self.nodes.get(&id).map_or(&[], |(_, range)| &self.fields[range.clone()])
    }

    fn field(&self, id: NodeId, name: &str) -> Option<Field<'a>> {
        self.fields(id).iter().find(|(own, _)| *own == name).map(|&(_, field)| field)
    }

    pub fn node(&self, id: NodeId, name: &str) -> Option<NodeId> {
        match self.field(id, name)? {
            Field::Node(node) => Some(node),
            Field::Text(_) => None,
        }
    }

    /// The nodes of the tuple that a field refers to.
    pub fn elements(&self, id: NodeId, name: &str) -> impl Iterator<Item = NodeId> {
        let fields = self.node(id, name).map_or(&[][..], |tuple| self.fields(tuple));
        fields.iter().filter_map(|&(_, field)| if let Field::Node(node) = field { Some(node) } else { None })
    }

    /// A field as it was written.
    pub fn word(&self, id: NodeId, name: &str) -> Option<&'a str> {
        match self.field(id, name)? {
            Field::Text(text) => Some(text),
            Field::Node(_) => None,
        }
    }

    pub fn number(&self, id: NodeId, name: &str) -> Option<u64> {
        self.word(id, name)?.parse().ok()
    }

    /// A quoted field, with its `\XX` escapes decoded.
    pub fn string(&self, id: NodeId, name: &str) -> Option<Cow<'a, str>> {
        let text = self.word(id, name)?.strip_prefix('"')?.strip_suffix('"')?;
        if !text.contains('\\') {
            return Some(text.into());
        }
        let (mut bytes, mut rest) = (Vec::new(), text);
        while let Some((plain, escape)) = rest.split_once('\\') {
            let code = escape.get(..2).and_then(|hex| u8::from_str_radix(hex, 16).ok());
            bytes.extend(plain.bytes().chain([code.unwrap_or(b'\\')]));
            rest = match code {
                Some(_) => &escape[2..],
                None => escape.strip_prefix('\\').unwrap_or(escape),
            };
        }
        bytes.extend(rest.bytes());
        Some(String::from_utf8_lossy(&bytes).into_owned().into())
    }

    /// Starts at `id` and follows the field `name` from node to node.
    pub fn chain(&self, id: NodeId, name: &'static str) -> impl Iterator<Item = NodeId> {
        std::iter::successors(Some(id), move |&id| self.node(id, name)).take(LONGEST_CHAIN)
    }

    /// The size of a `DILocalVariable`, through typedefs and qualifiers.
    pub fn variable_bits(&self, variable: NodeId) -> Option<u32> {
        let mut types = self.chain(self.node(variable, "type")?, "baseType");
        let sized = types.find(|&ty| self.number(ty, "size").is_some() || self.kind(ty) != Some("DIDerivedType"))?;
        self.number(sized, "size")?.try_into().ok()
    }

    /// The encoding of a `DILocalVariable`, through typedefs and qualifiers.
    fn encoding(&self, variable: NodeId) -> Option<&'a str> {
        let is_scalar = |&ty: &NodeId| {
            let tag = self.word(ty, "tag").unwrap_or_default();
            !["pointer", "reference", "array"].iter().any(|kind| tag.contains(kind))
        };
        self.chain(self.node(variable, "type")?, "baseType")
            .take_while(is_scalar)
            .find_map(|ty| self.word(ty, "encoding"))
    }

    /// Whether a `DILocalVariable` is a signed integer.
    pub fn is_signed(&self, variable: NodeId) -> bool {
        self.encoding(variable).is_some_and(|encoding| encoding.starts_with("DW_ATE_signed"))
    }

    pub fn is_boolean(&self, variable: NodeId) -> bool {
        self.encoding(variable) == Some("DW_ATE_boolean")
    }

    /// The first interval of a `!range`. Its end is excluded, and may have wrapped round.
    pub fn first_range(&self, id: NodeId) -> Option<[i128; 2]> {
        let bound = |index: usize| match self.fields(id).get(index)?.1 {
            Field::Text(text) => text.split_whitespace().last()?.parse().ok(),
            Field::Node(_) => None,
        };
        Some([bound(0)?, bound(1)?])
    }
}
