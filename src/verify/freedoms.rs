//! The choices that the languages leave to a compiler, and that two builds may have made differently.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHasher;

use super::binary::Binary;
use super::executable::Executable;
use super::function::Function;
use crate::code::{Arithmetic, Flow};

#[derive(Clone, Copy)]
pub struct Freedoms {
    /// Whether a product and a sum of floats may be rounded once in one build, and twice in the other.
    pub may_fuse: bool,
    /// Two compilers may evaluate a call's arguments in other orders, and start a variable's scope at other points.
    pub has_other_compiler: bool,
}

impl Freedoms {
    pub fn between(reference: &Executable<'_>, build: &Executable<'_>) -> Self {
        // A compiler that may use the instruction also fuses the constants that it folds.
        let has_flag = build.build.units.iter().any(|unit| unit.producer.contains(" -mfma"));
        Self {
            may_fuse: has_flag
                || reference.binaries.iter().any(has_fused_instruction)
                || build.binaries.iter().any(has_fused_instruction),
            has_other_compiler: reference.compilers() != build.compilers(),
        }
    }
}

fn has_fused_instruction(binary: &Binary<'_>) -> bool {
    /// They all start with a three-byte VEX prefix or an EVEX prefix.
    const FIRST_BYTES: [u8; 2] = [0xc4, 0x62];
    let (machine, mut is_found) = (binary.machine, false);
    for span in binary.described_code() {
        machine.decode(span, false, |instruction| {
            let has_prefix =
                machine.text.bytes_at(instruction.address).first().is_some_and(|it| FIRST_BYTES.contains(it));
            is_found |= has_prefix && machine.arithmetic(&instruction) == Arithmetic::Fused;
        });
    }
    is_found
}

/// A hash of a function's code that does not depend on where it lies. A compiler may merge functions that agree in it.
pub fn fingerprint(binary: &Binary<'_>, function: &Function<'_>) -> u64 {
    let (machine, mut hasher) = (binary.machine, FxHasher::default());
    for &span in function.spans() {
        machine.decode(span, false, |instruction| match instruction.flow {
            // The callees may be merged too.
            Flow::Call(_) => "call".hash(&mut hasher),
            _ if instruction.reference != 0 => instruction.reference.hash(&mut hasher),
            _ => machine.text.bytes_at(instruction.address).get(..instruction.length.into()).hash(&mut hasher),
        });
    }
    hasher.finish()
}
