//! What IR's operations compute, by the language reference, on values of up to 128 bits.
//!
//! A value is held zero-extended.

use crate::ir::{BinaryOp, Computation, Operand, Operation, PoisonFlags, Relation, Term, Types, Value};

pub const WIDEST: u32 = 128;

/// A pseudo-random number that depends only on `parts`. SplitMix64's finaliser does the mixing.
pub fn scramble(parts: impl IntoIterator<Item = u64>) -> u64 {
    parts.into_iter().fold(0, |state: u64, part| {
        let z = (state ^ part).wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    })
}

pub fn truncated(value: u128, bits: u32) -> u128 {
    if bits >= WIDEST { value } else { value & ((1 << bits) - 1) }
}

pub fn signed(value: u128, bits: u32) -> i128 {
    let unused = WIDEST - bits.clamp(1, WIDEST);
    (value as i128) << unused >> unused
}

/// A literal's value. Any other constant, such as a global's address, gets an arbitrary one.
pub fn constant(operand: &Operand, types: &Types) -> u128 {
    let arbitrary = || match operand.value {
        Value::Constant(text) => scramble(text.bytes().map(u64::from)).into(),
        Value::Local(_) => 0,
    };
    truncated(types.literal(operand).map_or_else(arbitrary, |literal| literal as u128), types.bits(operand.ty))
}

/// A value of this width, chosen by `seed`: more often than not one at a boundary.
pub fn interesting(seed: u64, bits: u32) -> u128 {
    let sign = 1u128 << (bits.clamp(1, WIDEST) - 1);
    let random = u128::from(scramble([seed, 1])) << 64 | u128::from(scramble([seed, 2]));
    let value = match seed % 16 {
        0 => 0,
        1 => 1,
        2 => u128::MAX,
        3 => sign,
        4 => sign - 1,
        5 => sign + 1,
        6 | 7 => random % 16,
        8 | 9 => (random % 16).wrapping_neg(),
        10 => random % 256,
        11 => random % sign,
        _ => random,
    };
    truncated(value, bits)
}

/// The bits that hardware would produce. `defined` is false where the IR's result is poison, undefined or unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Computed {
    pub value: u128,
    pub defined: bool,
}

impl Computed {
    pub fn defined(value: u128) -> Self {
        Self { value, defined: true }
    }
}

/// Whether [`compute`] can run this computation.
pub fn is_computable(computation: &Computation) -> bool {
    computation.scalar && computation.bits <= WIDEST && computation.inputs.iter().all(|input| input.bits <= WIDEST)
}

/// `memory` reads a number of bytes at an address.
pub fn compute(computation: &Computation, inputs: &[Computed], memory: &dyn Fn(u64, u32) -> u128) -> Computed {
    let (bits, poison_flags) = (computation.bits, computation.poison_flags);
    let unsigned = |index: usize| truncated(inputs[index].value, computation.inputs[index].bits);
    let extended = |index: usize| signed(inputs[index].value, computation.inputs[index].bits);
    let (value, defined) = match computation.operation {
        Operation::Binary(op) => binary(op, poison_flags, bits, unsigned(0), unsigned(1)),
        Operation::Compare(predicate) => {
            let order = if predicate.signed { extended(0).cmp(&extended(1)) } else { unsigned(0).cmp(&unsigned(1)) };
            let holds = match predicate.relation {
                Relation::Eq => order.is_eq(),
                Relation::Ne => order.is_ne(),
                Relation::Lt => order.is_lt(),
                Relation::Le => order.is_le(),
                Relation::Gt => order.is_gt(),
                Relation::Ge => order.is_ge(),
            };
            (holds.into(), !poison_flags.same_sign || (extended(0) < 0) == (extended(1) < 0))
        }
        Operation::Resize { signed: true } => (extended(0) as u128, true),
        Operation::Resize { signed: false } => {
            let broken = (poison_flags.non_negative && extended(0) < 0)
                || (poison_flags.no_unsigned_wrap && truncated(unsigned(0), bits) != unsigned(0))
                || (poison_flags.no_signed_wrap && signed(unsigned(0), bits) != extended(0));
            (unsigned(0), !broken)
        }
        Operation::Reinterpret | Operation::Freeze => (unsigned(0), true),
        Operation::Address { offset, ref strides } => {
            let steps = strides.iter().zip(1..).map(|(&stride, index)| extended(index).wrapping_mul(stride.into()));
            (steps.fold(extended(0).wrapping_add(offset.into()), i128::wrapping_add) as u128, true)
        }
        Operation::Select => (unsigned(if unsigned(0) == 1 { 1 } else { 2 }), true),
        Operation::Load => (memory(unsigned(0) as u64, bits.div_ceil(8)), true),
    };
    Computed { value: truncated(value, bits), defined: defined && inputs.iter().all(|input| input.defined) }
}

fn binary(op: BinaryOp, poison_flags: PoisonFlags, bits: u32, a: u128, b: u128) -> (u128, bool) {
    let (x, y) = (signed(a, bits), signed(b, bits));
    let wrapping = |value: u128, unsigned: Option<u128>, extended: Option<i128>| {
        let wraps_unsigned = unsigned.is_none_or(|whole| truncated(whole, bits) != whole);
        let wraps_signed = extended.is_none_or(|whole| signed(whole as u128, bits) != whole);
        (value, !((poison_flags.no_unsigned_wrap && wraps_unsigned) || (poison_flags.no_signed_wrap && wraps_signed)))
    };
    let overflows = y == -1 && a == 1 << (bits - 1);
    match op {
        BinaryOp::Add => wrapping(a.wrapping_add(b), a.checked_add(b), x.checked_add(y)),
        BinaryOp::Sub => wrapping(a.wrapping_sub(b), a.checked_sub(b), x.checked_sub(y)),
        BinaryOp::Mul => wrapping(a.wrapping_mul(b), a.checked_mul(b), x.checked_mul(y)),
        BinaryOp::UDiv | BinaryOp::URem | BinaryOp::SDiv | BinaryOp::SRem if b == 0 => (0, false),
        BinaryOp::SDiv | BinaryOp::SRem if overflows => (0, false),
        BinaryOp::UDiv => (a / b, !poison_flags.exact || a.is_multiple_of(b)),
        BinaryOp::SDiv => ((x / y) as u128, !poison_flags.exact || x % y == 0),
        BinaryOp::URem => (a % b, true),
        BinaryOp::SRem => ((x % y) as u128, true),
        BinaryOp::And => (a & b, true),
        BinaryOp::Or => (a | b, !poison_flags.disjoint || a & b == 0),
        BinaryOp::Xor => (a ^ b, true),
        BinaryOp::Shl | BinaryOp::LShr | BinaryOp::AShr if b >= bits.into() => (0, false),
        BinaryOp::Shl => {
            let (unsigned_is_exact, signed_is_exact) = (a << b >> b == a, x << b >> b == x);
            wrapping(a << b, unsigned_is_exact.then_some(a << b), signed_is_exact.then_some(x << b))
        }
        BinaryOp::LShr => (a >> b, !poison_flags.exact || a >> b << b == a),
        BinaryOp::AShr => ((x >> b) as u128, !poison_flags.exact || a >> b << b == a),
    }
}

/// How to treat the overflow flags in a formula. A formula is worked out from an expression, which keeps no `nsw` or
/// `nuw`. So its flags are a guess, and the real instructions may not have had them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Overflow {
    Wraps,
    IsUndefined,
}

pub fn evaluate(term: &Term, operands: &[Computed], memory: &dyn Fn(u64, u32) -> u128, overflow: Overflow) -> Computed {
    match term {
        Term::Operand(index) => operands[*index],
        Term::Constant(value) => Computed::defined(*value as i64 as u128),
        Term::Apply(computation, _) if !is_computable(computation) => Computed::default(),
        Term::Apply(computation, inputs) => {
            let inputs: Vec<_> = inputs.iter().map(|input| evaluate(input, operands, memory, overflow)).collect();
            match overflow {
                Overflow::IsUndefined => compute(computation, &inputs, memory),
                Overflow::Wraps => compute(
                    &Computation { poison_flags: PoisonFlags::default(), ..*computation.clone() },
                    &inputs,
                    memory,
                ),
            }
        }
    }
}

/// Memory whose bytes are arbitrary until they are written.
#[derive(Clone, Default)]
pub struct Memory {
    written: rustc_hash::FxHashMap<u64, u8>,
}

impl Memory {
    pub fn read(&self, address: u64, bytes: u32) -> u128 {
        let byte = |at| self.written.get(&at).copied().unwrap_or_else(|| scramble([at]) as u8);
        let addresses = (0..bytes.min(WIDEST / 8)).rev().map(|offset| address.wrapping_add(offset.into()));
        addresses.fold(0, |value, at| value << 8 | u128::from(byte(at)))
    }

    pub fn write(&mut self, address: u64, bytes: u32, value: u128) {
        let bytes = value.to_le_bytes().into_iter().take(bytes as usize);
        self.written.extend(bytes.zip(0..).map(|(byte, offset)| (address.wrapping_add(offset), byte)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn agrees_with_rusts_own_32_bit_arithmetic(a: i32, b in -40..40i32) {
            let run = |op, poison_flags| {
                let (value, defined) = binary(op, poison_flags, 32, (a as u32).into(), (b as u32).into());
                defined.then_some(value as i32)
            };
            let (plain, nsw) = (PoisonFlags::default(), PoisonFlags { no_signed_wrap: true, ..PoisonFlags::default() });
            assert_eq!(run(BinaryOp::Mul, plain), Some(a.wrapping_mul(b)));
            assert_eq!(run(BinaryOp::Mul, nsw), a.checked_mul(b));
            assert_eq!(run(BinaryOp::SDiv, plain), a.checked_div(b));
            assert_eq!(run(BinaryOp::SRem, plain), a.checked_rem(b));
            assert_eq!(run(BinaryOp::UDiv, plain), (a as u32).checked_div(b as u32).map(|q| q as i32));
            assert_eq!(run(BinaryOp::AShr, plain), a.checked_shr(b as u32));
        }
    }
}
