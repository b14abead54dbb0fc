//! `!DIExpression`: DWARF operations with LLVM's additions.

use std::fmt;
use std::sync::LazyLock;

use gimli::{DwAte, DwOp};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// Pushes a location operand. An expression without any starts with its only operand pushed.
    Arg(usize),
    Constu(u64),
    Consts(i64),
    PlusUconst(u64),
    Convert {
        bits: u32,
        encoding: DwAte,
    },
    Deref,
    DerefSize(u8),
    StackValue,
    /// The proposed `DW_OP_LLVM_direct`: the result is the variable's value.
    Direct,
    Fragment(Fragment),
    /// A standard operation without operands.
    Plain(DwOp),
    /// One of [`UNINTERPRETED`], with its operands.
    Uninterpreted(u8, [u64; 2]),
}

/// The operations that are only read and written back, each with its number of operands.
const UNINTERPRETED: [(&str, usize); 7] = [
    ("DW_OP_LLVM_entry_value", 1),
    ("DW_OP_LLVM_tag_offset", 1),
    ("DW_OP_LLVM_implicit_pointer", 0),
    ("DW_OP_LLVM_extract_bits_sext", 2),
    ("DW_OP_LLVM_extract_bits_zext", 2),
    ("DW_OP_regx", 1),
    ("DW_OP_bregx", 2),
];

/// The bits of a variable that a record describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Fragment {
    pub offset: u32,
    pub bits: u32,
}

impl Fragment {
    /// Stands for a record that has no fragment.
    pub const WHOLE: Self = Self { offset: 0, bits: u32::MAX };

    pub fn end(self) -> u32 {
        self.offset.saturating_add(self.bits)
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.offset < other.end() && other.offset < self.end()
    }
}

impl Op {
    /// Builds the operation called `name`, taking its operands from `operand`.
    pub(super) fn named(name: &str, mut operand: impl FnMut() -> Option<u64>) -> Option<Self> {
        static STANDARD: LazyLock<FxHashMap<&str, DwOp>> = LazyLock::new(|| {
            let codes = (0..=u8::MAX).map(DwOp);
            codes.filter_map(|op| Some((op.static_string()?, op))).collect()
        });
        let mut small = || u32::try_from(operand()?).ok();
        Some(match name {
            "DW_OP_LLVM_arg" => Self::Arg(small()? as usize),
            "DW_OP_LLVM_convert" => {
                Self::Convert { bits: small().filter(|&bits| bits > 0)?, encoding: DwAte(small()?.try_into().ok()?) }
            }
            "DW_OP_LLVM_fragment" => {
                let (offset, bits) = (small()?, small()?);
                offset.checked_add(bits)?;
                Self::Fragment(Fragment { offset, bits })
            }
            "DW_OP_LLVM_direct" => Self::Direct,
            "DW_OP_constu" => Self::Constu(operand()?),
            "DW_OP_consts" => Self::Consts(operand()? as i64),
            "DW_OP_plus_uconst" => Self::PlusUconst(operand()?),
            "DW_OP_deref" => Self::Deref,
            "DW_OP_deref_size" => Self::DerefSize(small()?.try_into().ok()?),
            "DW_OP_stack_value" => Self::StackValue,
            _ => match UNINTERPRETED.iter().position(|&(known, _)| known == name) {
                Some(index) => {
                    let mut operands = [0; 2];
                    for slot in &mut operands[..UNINTERPRETED[index].1] {
                        *slot = operand()?;
                    }
                    Self::Uninterpreted(index as u8, operands)
                }
                None => Self::Plain(*STANDARD.get(name)?),
            },
        })
    }

    /// How many elements it takes, counting the opcode and each operand. LLVM limits an expression's length in these.
    fn elements(self) -> usize {
        match self {
            Self::Deref | Self::StackValue | Self::Direct | Self::Plain(_) => 1,
            Self::Convert { .. } | Self::Fragment(_) => 3,
            Self::Uninterpreted(index, _) => 1 + UNINTERPRETED[usize::from(index)].1,
            _ => 2,
        }
    }

    /// `DW_OP_lit0` to `DW_OP_lit31` as the `DW_OP_constu` that they abbreviate, and any other as it is.
    pub fn spelled_out(self) -> Self {
        match self {
            Self::Plain(DwOp(code)) if (gimli::DW_OP_lit0.0..=gimli::DW_OP_lit31.0).contains(&code) => {
                Self::Constu((code - gimli::DW_OP_lit0.0).into())
            }
            _ => self,
        }
    }

    /// The operations that add `offset` to the top of the stack.
    pub fn offset(offset: i64) -> Vec<Self> {
        match offset {
            0 => Vec::new(),
            1.. => vec![Self::PlusUconst(offset as u64)],
            _ => vec![Self::Constu(offset.unsigned_abs()), Self::Plain(gimli::DW_OP_minus)],
        }
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Arg(index) => write!(f, "DW_OP_LLVM_arg, {index}"),
            Self::Constu(value) => write!(f, "DW_OP_constu, {value}"),
            Self::Consts(value) => write!(f, "DW_OP_consts, {}", value as u64),
            Self::PlusUconst(value) => write!(f, "DW_OP_plus_uconst, {value}"),
            Self::Convert { bits, encoding } => write!(f, "DW_OP_LLVM_convert, {bits}, {encoding}"),
            Self::Deref => f.write_str("DW_OP_deref"),
            Self::DerefSize(bytes) => write!(f, "DW_OP_deref_size, {bytes}"),
            Self::StackValue => f.write_str("DW_OP_stack_value"),
            Self::Direct => f.write_str("DW_OP_LLVM_direct"),
            Self::Fragment(Fragment { offset, bits }) => {
                write!(f, "DW_OP_LLVM_fragment, {offset}, {bits}")
            }
            Self::Plain(op) => op.fmt(f),
            Self::Uninterpreted(index, operands) => {
                let (name, count) = UNINTERPRETED[usize::from(index)];
                f.write_str(name)?;
                operands[..count].iter().try_for_each(|operand| write!(f, ", {operand}"))
            }
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Expression(pub Vec<Op>);

impl Expression {
    pub fn elements(&self) -> usize {
        self.0.iter().map(|op| op.elements()).sum()
    }

    pub fn fragment(&self) -> Option<Fragment> {
        match self.0.last() {
            Some(&Op::Fragment(fragment)) => Some(fragment),
            _ => None,
        }
    }

    /// The operations that act on the stack: all but a final `DW_OP_stack_value`, `DW_OP_LLVM_direct` or fragment.
    pub fn body(&self) -> &[Op] {
        let is_mark = |op: &Op| matches!(op, Op::StackValue | Op::Direct | Op::Fragment(_));
        let marks = self.0.iter().rev().take_while(|op| is_mark(op)).count();
        &self.0[..self.0.len() - marks]
    }

    /// Replaces the [body](Self::body), and keeps what follows it.
    pub fn with_body(&self, mut body: Vec<Op>) -> Self {
        body.extend(&self.0[self.body().len()..]);
        Self(body)
    }

    /// Whether it does more than name an operand.
    pub fn computes(&self) -> bool {
        self.body().iter().any(|op| !matches!(op, Op::Arg(_)))
    }

    /// Whether the result is the variable's value, and not its address.
    pub fn is_implicit(&self) -> bool {
        self.0.iter().any(|op| matches!(op, Op::StackValue | Op::Direct))
    }

    pub fn make_implicit(&mut self) {
        if !self.is_implicit() {
            self.0.insert(self.body().len(), Op::StackValue);
        }
    }

    /// How many operands it names with [`Op::Arg`].
    pub fn named_operands(&self) -> usize {
        let counts = self.0.iter().map(|op| if let Op::Arg(index) = op { index + 1 } else { 0 });
        counts.max().unwrap_or(0)
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("!DIExpression(")?;
        for (index, op) in self.0.iter().enumerate() {
            write!(f, "{}{op}", if index == 0 { "" } else { ", " })?;
        }
        f.write_str(")")
    }
}
