//! The choices that the languages leave to a compiler, and that two builds may have made differently.

use super::binary::Binary;
use super::executable::Executable;
use crate::code::Arithmetic;

/// A value that depends on one of these choices may rightly differ between the builds, so it is not judged.
#[derive(Clone, Copy)]
pub struct AllowedDifferences {
    /// Whether `a * b + c` may be a fused multiply-add in one build, which rounds once, and not in the other.
    pub may_fuse: bool,
    /// Whether the builds come from different compilers. Those may evaluate a call's arguments in other orders, and
    /// start a variable's scope at other points.
    pub has_other_compiler: bool,
}

impl AllowedDifferences {
    pub fn between(reference: &Executable<'_>, build: &Executable<'_>) -> Self {
        // With `-mfma`, a compiler also fuses when it folds constants, which leaves no such instruction to find.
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
    /// Every fused multiply-add starts with a three-byte VEX prefix or an EVEX prefix.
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
