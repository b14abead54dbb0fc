//! The expressions that LLVM 22 writes when it salvages each kind of instruction, even where they give wrong values.
//!
//! They treat every value as if it filled the stack: nothing wraps at a narrow width, a narrow
//! negative number looks positive, and signed and unsigned comparisons share their opcodes.

use super::recipe::Recipe;
use super::tally::Miss;
use crate::ir::{BinaryOp, Computation, Op, Operation};

fn right_constant(computation: &Computation) -> Result<Option<i64>, Miss> {
    match computation.inputs[1].constant {
        Some(_) if computation.inputs[1].bits > 64 => Err(Miss::TooWide),
        constant => Ok(constant.map(|constant| constant as i64)),
    }
}

pub fn binary(computation: &Computation) -> Result<Recipe, Miss> {
    let Operation::Binary(op) = computation.operation else { return Err(Miss::NoRule) };
    let opcode = Op::Plain(op.opcode());
    Ok(match (op, right_constant(computation)?) {
        (BinaryOp::Add, Some(constant)) => Op::offset(constant),
        (BinaryOp::Sub, Some(constant)) => Op::offset(constant.wrapping_neg()),
        (_, Some(constant)) => vec![Op::Constu(constant as u64), opcode],
        (_, None) => vec![Op::Arg(1), opcode],
    })
}

pub fn compare(computation: &Computation) -> Result<Recipe, Miss> {
    let Operation::Compare(predicate) = computation.operation else { return Err(Miss::NoRule) };
    let right = match right_constant(computation)? {
        Some(constant) if predicate.signed => Op::Consts(constant),
        Some(constant) => Op::Constu(constant as u64),
        None => Op::Arg(1),
    };
    Ok(vec![right, Op::Plain(predicate.relation.opcode())])
}

pub fn resize(computation: &Computation) -> Result<Recipe, Miss> {
    let signed = computation.operation == Operation::Resize { signed: true };
    let encoding = if signed { gimli::DW_ATE_signed } else { gimli::DW_ATE_unsigned };
    Ok([computation.inputs[0].bits, computation.bits].map(|bits| Op::Convert { bits, encoding }).into())
}

pub fn address(computation: &Computation) -> Result<Recipe, Miss> {
    let Operation::Address { offset, strides } = &computation.operation else { return Err(Miss::NoRule) };
    let indices = strides.iter().zip(1..).flat_map(|(&stride, input)| {
        [Op::Arg(input), Op::Constu(stride), Op::Plain(gimli::DW_OP_mul), Op::Plain(gimli::DW_OP_plus)]
    });
    Ok(indices.chain(Op::offset(*offset)).collect())
}
