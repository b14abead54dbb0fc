//! Running a line program, with no opinion on which addresses are real.
//!
//! gimli's rows drop what it takes for tombstones, which `--statistics` must count. Its iterator over
//! instructions keeps everything, but is too slow: each opcode is dispatched on once to decode it and again to run it,
//! and line programs are a large part of the summary's work.

use gimli::{DwLne, DwLns, LineProgramHeader, Reader, constants as dw};

use super::form::Encoded;
use super::{Damage, Slice, Value};

pub type LineHeader<'d> = LineProgramHeader<Slice<'d>>;

/// The registers that some figure depends on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Row {
    pub address: u64,
    pub file: u32,
    /// 0 for code that belongs to no line.
    pub line: u32,
    pub column: u16,
    pub is_statement: bool,
}

pub enum Step<'d> {
    Row(Row),
    /// A sequence ends at this address.
    End(u64),
    /// The address is set outright, which is where a linker leaves its tombstones.
    Jump {
        from: u64,
        to: u64,
    },
    /// A file that is not in the header, with its directory's index.
    File(&'d [u8], u64),
}

struct StateMachine<'h, 'd> {
    header: &'h LineHeader<'d>,
    code: Encoded<'d>,
    row: Row,
    /// DWARF's `op_index` register: the position within a VLIW instruction.
    operation: u64,
}

/// Calls `visit` with all that the program says, in order.
#[inline(always)]
pub fn run<'d>(header: &LineHeader<'d>, visit: impl FnMut(Step<'d>)) -> Result<(), Damage> {
    let program = header.raw_program_buf();
    let big_endian = gimli::Endianity::is_big_endian(program.endian());
    let code = Encoded { bytes: program.slice(), encoding: header.encoding(), big_endian };
    let mut machine = StateMachine { header, code, row: first_row(header), operation: 0 };
    machine.run(visit).ok_or_else(|| Damage::new("an instruction is malformed"))
}

fn first_row(header: &LineHeader<'_>) -> Row {
    Row { address: 0, file: 1, line: 1, column: 0, is_statement: header.default_is_stmt() }
}

impl<'d> StateMachine<'_, 'd> {
    #[inline(always)]
    fn run(&mut self, mut visit: impl FnMut(Step<'d>)) -> Option<()> {
        let mut at = 0;
        while let Some(&opcode) = self.code.bytes.get(at) {
            at += 1;
            // `visit` is called from this one place so that it is inlined, and the row stays in machine registers.
            if let Some(step) = self.execute(opcode, &mut at)? {
                visit(step);
            }
        }
        Some(())
    }

    /// Reads operands from `at`. Returns None if the instruction is malformed, and otherwise its step, if it has one.
    #[inline(always)]
    fn execute(&mut self, opcode: u8, at: &mut usize) -> Option<Option<Step<'d>>> {
        let (header, code) = (self.header, self.code);
        let (opcode_base, line_range) = (header.opcode_base(), header.line_range());
        if let Some(special) = opcode.checked_sub(opcode_base) {
            self.advance((special / line_range).into());
            let lines = i32::from(header.line_base()) + i32::from(special % line_range);
            self.row.line = self.row.line.wrapping_add_signed(lines);
            return Some(Some(Step::Row(self.row)));
        }
        match DwLns(opcode) {
            dw::DW_LNS_copy => return Some(Some(Step::Row(self.row))),
            dw::DW_LNS_negate_stmt => self.row.is_statement ^= true,
            dw::DW_LNS_set_column => self.row.column = take(code.uleb128(*at), at)? as u16,
            dw::DW_LNS_set_file => self.row.file = take(code.uleb128(*at), at)? as u32,
            dw::DW_LNS_advance_line => self.row.line = self.row.line.wrapping_add(take(code.sleb128(*at), at)? as u32),
            dw::DW_LNS_advance_pc => self.advance(take(code.uleb128(*at), at)?),
            dw::DW_LNS_const_add_pc => self.advance(((u8::MAX - opcode_base) / line_range).into()),
            dw::DW_LNS_fixed_advance_pc => {
                self.row.address = self.row.address.wrapping_add(code.fixed(*at, 2)?);
                self.operation = 0;
                *at += 2;
            }
            DwLns(0) => {
                let Value::Block(bytes) = take(code.read_variable(dw::DW_FORM_block, *at), at)? else { return None };
                return self.extended(Encoded { bytes, ..code });
            }
            _ => {
                for _ in 0..*header.standard_opcode_lengths().get(usize::from(opcode) - 1)? {
                    take(code.uleb128(*at), at)?;
                }
            }
        }
        Some(None)
    }

    #[inline(always)]
    fn extended(&mut self, instruction: Encoded<'d>) -> Option<Option<Step<'d>>> {
        let from = self.row.address;
        Some(match DwLne(*instruction.bytes.first()?) {
            dw::DW_LNE_end_sequence => {
                self.row = first_row(self.header);
                self.operation = 0;
                Some(Step::End(from))
            }
            dw::DW_LNE_set_address => {
                self.row.address = instruction.fixed(1, self.header.address_size())?;
                self.operation = 0;
                Some(Step::Jump { from, to: self.row.address })
            }
            dw::DW_LNE_define_file if self.header.version() < 5 => {
                let (Value::String(name), at) = instruction.read_variable(dw::DW_FORM_string, 1)? else { return None };
                Some(Step::File(name, instruction.uleb128(at)?.0))
            }
            _ => None,
        })
    }

    #[inline(always)]
    fn advance(&mut self, mut operations: u64) {
        let per_instruction = u64::from(self.header.maximum_operations_per_instruction());
        if per_instruction > 1 {
            let total = self.operation.wrapping_add(operations);
            operations = total / per_instruction;
            self.operation = total % per_instruction;
        }
        let bytes = operations.wrapping_mul(self.header.minimum_instruction_length().into());
        self.row.address = self.row.address.wrapping_add(bytes);
    }
}

/// An operand, with `at` moved past it.
#[inline(always)]
fn take<T>(read: Option<(T, usize)>, at: &mut usize) -> Option<T> {
    let (operand, next) = read?;
    *at = next;
    Some(operand)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::spans::tests::seeded;

    /// Any instruction but one that sets the address or could take the line below zero, where gimli has opinions.
    fn any_instruction() -> impl Strategy<Value = Vec<u8>> {
        let operand =
            || (0..0x80u8, 0..3u8).prop_map(|(low, high)| if high == 0 { vec![low] } else { vec![low | 0x80, high] });
        prop_oneof![
            (14..=255u8).prop_map(|special| vec![special]),
            prop::sample::select(&[1u8, 6, 7, 8, 10, 11][..]).prop_map(|bare| vec![bare]),
            (prop::sample::select(&[2u8, 3, 4, 5, 12][..]), operand())
                .prop_map(|(it, operand)| [vec![it], operand].concat()),
            (operand(), operand()).prop_map(|(first, second)| [vec![13], first, second].concat()),
            any::<u8>().prop_map(|low| vec![9, low, 1]),
            Just(vec![0, 2, 4, 7]),
            Just([&[0, 1, 1][..], &FAR_DOWN].concat()),
        ]
    }

    /// Advances the line by 16,384.
    const FAR_DOWN: [u8; 4] = [3, 0x80, 0x80, 1];

    /// A version 4 table without files, whose opcode 13 is a vendor's with two operands.
    fn table(instruction_length: u8, operations: u8, line_range: u8, program: &[u8]) -> Vec<u8> {
        let header =
            [instruction_length, operations, 1, 0xfd, line_range, 14, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1, 2, 0, 0];
        let body = [&[4, 0][..], &(header.len() as u32).to_le_bytes(), &header, &FAR_DOWN, program].concat();
        [&(body.len() as u32).to_le_bytes()[..], &body].concat()
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn rows_are_those_that_gimli_gives(
            instruction_length in 1..5u8,
            operations in 1..4u8,
            line_range in 1..20u8,
            program in prop::collection::vec(any_instruction(), 0..40),
        ) {
            let bytes = table(instruction_length, operations, line_range, &program.concat());
            let section = gimli::DebugLine::new(&bytes, gimli::RunTimeEndian::Little);
            let program = section.program(gimli::DebugLineOffset(0), 8, None, None).unwrap();
            let mut ours = Vec::new();
            run(program.header(), |step| match step {
                Step::Row(row) => ours.push((row.address, Some((row.file.into(), row.line.into(), row.is_statement)))),
                Step::End(address) => ours.push((address, None)),
                _ => unreachable!(),
            }).unwrap();

            let (mut rows, mut theirs) = (program.rows(), Vec::new());
            while let Some((_, row)) = rows.next_row().unwrap() {
                let place = (row.file_index(), row.line().unwrap().get(), row.is_stmt());
                theirs.push((row.address(), if row.end_sequence() { None } else { Some(place) }));
            }
            prop_assert_eq!(ours, theirs);
        }
    }
}
