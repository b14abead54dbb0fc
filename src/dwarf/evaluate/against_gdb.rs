//! Compares the evaluator with gdb on generated expressions over constants of every type.

use std::fmt::Write;
use std::process::Command;

use gimli::constants::*;

use super::*;

const EXPRESSIONS: usize = 3000;
/// The size and encoding of each base type.
const TYPES: [(u8, DwAte); 8] = [
    (8, DW_ATE_unsigned),
    (8, DW_ATE_signed),
    (4, DW_ATE_unsigned),
    (4, DW_ATE_signed),
    (2, DW_ATE_unsigned),
    (2, DW_ATE_signed),
    (1, DW_ATE_unsigned),
    (1, DW_ATE_signed),
];
/// The offset in the unit of the first base type. Each takes three bytes.
const FIRST_TYPE: usize = 28;

struct BaseTypes;

impl Target for BaseTypes {
    fn register(&self, _: u16) -> Option<u128> {
        None
    }

    fn memory(&self, _: u64, _: u32) -> Option<u128> {
        None
    }

    fn base_type(&self, offset: usize) -> Option<BaseType> {
        let (bytes, encoding) = TYPES[(offset - FIRST_TYPE) / 3];
        Some(BaseType { bits: 8 * u32::from(bytes), encoding })
    }
}

/// Makes expressions from a fixed pseudo-random sequence.
struct Generator {
    state: u64,
}

impl Generator {
    fn below(&mut self, limit: usize) -> usize {
        self.state = self.state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.state >> 33) as usize % limit
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }

    /// The offset of a base type, or 0 for the generic type.
    fn any_type(&mut self) -> u8 {
        if self.below(4) == 0 { 0 } else { (FIRST_TYPE + 3 * self.below(TYPES.len())) as u8 }
    }

    fn expression(&mut self, depth: u32, of_type: u8) -> Vec<u8> {
        let convert = vec![DW_OP_convert.0, of_type];
        if depth == 0 {
            let constant: i16 = self.pick(&[0, 1, 2, 3, 7, 100, 200, -1, -2, -7, -128, 30_000]);
            return [vec![DW_OP_const2s.0], constant.to_le_bytes().to_vec(), convert].concat();
        }
        let operand = self.expression(depth - 1, of_type);
        let rest = match self.below(10) {
            0 => vec![self.pick(&[DW_OP_abs, DW_OP_neg, DW_OP_not]).0],
            1 => vec![DW_OP_plus_uconst.0, 100],
            2 => vec![DW_OP_convert.0, self.any_type()],
            // What gdb makes of a shift by the operand's width or more depends on its version.
            3 => {
                let amount = DW_OP_lit0.0 + self.below(8) as u8;
                [vec![amount], convert, vec![self.pick(&[DW_OP_shl, DW_OP_shr, DW_OP_shra]).0]].concat()
            }
            4 => {
                let comparison = self.pick(&[DW_OP_eq, DW_OP_ne, DW_OP_lt, DW_OP_le, DW_OP_gt, DW_OP_ge]);
                [self.expression(depth - 1, of_type), vec![comparison.0]].concat()
            }
            _ => {
                let operations =
                    [DW_OP_plus, DW_OP_minus, DW_OP_mul, DW_OP_div, DW_OP_mod, DW_OP_and, DW_OP_or, DW_OP_xor];
                [self.expression(depth - 1, of_type), vec![self.pick(&operations).0]].concat()
            }
        };
        [operand, rest].concat()
    }
}

/// A program whose `main` has an unsigned 64-bit variable for each location.
fn assembly(locations: &[Vec<u8>]) -> String {
    let mut text = String::from(
        ".globl main
        main: ret
        .Lend:
        .section .debug_abbrev
          .byte 1, 0x11, 1, 0x11, 1, 0x12, 1, 0, 0              # unit: low_pc, high_pc
          .byte 2, 0x24, 0, 0x0b, 0x0b, 0x3e, 0x0b, 0, 0        # base type: byte_size, encoding
          .byte 3, 0x2e, 1, 3, 8, 0x11, 1, 0x12, 1, 0, 0        # subprogram: name, low_pc, high_pc
          .byte 4, 0x34, 0, 3, 8, 0x49, 0x11, 2, 0x0a, 0, 0, 0  # variable: name, type, location
        .section .debug_info
          .long .Lunit_end - . - 4; .short 4; .long 0; .byte 8
          .byte 1; .quad main, .Lend\n",
    );
    for (bytes, encoding) in TYPES {
        writeln!(text, ".byte 2, {bytes}, {}", encoding.0).unwrap();
    }
    text += ".byte 3; .asciz \"main\"; .quad main, .Lend\n";
    for (index, location) in locations.iter().enumerate() {
        let bytes: Vec<String> = location.iter().map(u8::to_string).collect();
        writeln!(text, ".byte 4; .asciz \"v{index}\"; .byte {FIRST_TYPE}, {}, {}", bytes.len(), bytes.join(", "))
            .unwrap();
    }
    text + ".byte 0, 0\n.Lunit_end:\n"
}

#[test]
#[ignore = "needs gdb"]
fn generated_expressions_have_the_values_that_gdb_prints() {
    let mut generator = Generator { state: 1 };
    let mut locations = Vec::new();
    for index in 0..EXPRESSIONS {
        let of_type = generator.any_type();
        let value = generator.expression(1 + index as u32 % 3, of_type);
        locations.push([value, vec![DW_OP_convert.0, FIRST_TYPE as u8, DW_OP_stack_value.0]].concat());
    }
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.s"), assembly(&locations)).unwrap();
    let script = "cc -no-pie a.s -o program && gdb -nx -batch -ex 'break *main' -ex run -ex 'info locals' program";
    let output = Command::new("sh").args(["-c", script]).current_dir(folder.path()).output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();

    let encoding = Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };
    let (mut compared, mut differences) = (0, Vec::new());
    for line in printed.lines() {
        let Some((index, shown)) = line.strip_prefix('v').and_then(|rest| rest.split_once(" = ")) else { continue };
        let location = &locations[index.parse::<usize>().unwrap()];
        let expected = shown.parse().map(Found::Value).map_err(|_| Failure::Unreadable);
        let found = locate(location, encoding, &BaseTypes).map(|pieces| pieces[0].found);
        if found != expected {
            differences.push(format!("{location:02x?}: gdb has {shown}, and we have {found:?}"));
        }
        compared += 1;
    }
    assert_eq!(compared, EXPRESSIONS, "{}", String::from_utf8_lossy(&output.stderr));
    differences.sort_by_key(String::len);
    assert!(differences.is_empty(), "{} differ: {:#?}", differences.len(), &differences[..differences.len().min(10)]);
}
