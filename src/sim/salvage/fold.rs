//! Constant folding of `DIExpression`s. It folds what LLVM folds and no more: +3 +4 and *3 *5 fold, while +3 -3,
//! repeated shifts and anything that would overflow do not.

use gimli::DwOp;

use crate::ir::Op::{Arg, Constu, Plain, PlusUconst};
use crate::ir::{Expression, Op};

/// The most operations that one pattern spans.
const LONGEST_PATTERN: usize = 6;

pub fn fold(expression: &mut Expression) {
    let mut ops = Vec::with_capacity(expression.0.len() + 2);
    for &op in &expression.0 {
        match op.spelled_out() {
            PlusUconst(addend) => ops.extend([Constu(addend), Plain(gimli::DW_OP_plus)]),
            op => ops.push(op),
        }
    }
    let mut at = 0;
    while at < ops.len() {
        at = if fold_at(&mut ops, at).is_some() { at.saturating_sub(LONGEST_PATTERN) } else { at + 1 };
    }
    expression.0.clear();
    for op in ops {
        match (expression.0.last_mut(), op) {
            (_, Constu(0)) => expression.0.push(Plain(gimli::DW_OP_lit0)),
            (Some(last @ &mut Constu(addend)), Plain(gimli::DW_OP_plus)) => *last = PlusUconst(addend),
            _ => expression.0.push(op),
        }
    }
}

fn fold_at(ops: &mut Vec<Op>, at: usize) -> Option<()> {
    let commutes = |op| op == gimli::DW_OP_plus || op == gimli::DW_OP_mul;
    // The folded constant replaces the first one. The two operations that it makes needless start at `absorbed`.
    let (constant, absorbed) = match ops[at..] {
        [Constu(0), Plain(gimli::DW_OP_plus | gimli::DW_OP_minus | gimli::DW_OP_shl | gimli::DW_OP_shr), ..]
        | [Constu(1), Plain(gimli::DW_OP_mul | gimli::DW_OP_div), ..] => {
            ops.drain(at..at + 2);
            return Some(());
        }
        [Constu(a), Constu(b), Plain(op), ..] => (without_loss(a, op, b)?, 1),
        [Constu(a), Plain(op), Constu(b), Plain(again), ..] if commutes(op) && op == again => {
            (without_loss(a, op, b)?, 2)
        }
        [Constu(a), Plain(op), Arg(_), Plain(between), Constu(b), Plain(again), ..]
            if commutes(op) && op == between && op == again =>
        {
            (without_loss(a, op, b)?, 4)
        }
        _ => return None,
    };
    ops[at] = Constu(constant);
    ops.drain(at + absorbed..at + absorbed + 2);
    Some(())
}

fn without_loss(a: u64, op: DwOp, b: u64) -> Option<u64> {
    match op {
        gimli::DW_OP_plus => a.checked_add(b),
        gimli::DW_OP_minus => a.checked_sub(b),
        gimli::DW_OP_mul => a.checked_mul(b),
        // `DW_OP_div` is signed.
        gimli::DW_OP_div if (a | b) >> 63 == 0 => a.checked_div(b),
        gimli::DW_OP_shl if b <= a.leading_zeros().into() => a.checked_shl(b as u32),
        gimli::DW_OP_shr if b <= a.trailing_zeros().into() => a.checked_shr(b as u32),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folded<const N: usize>(ops: [Op; N]) -> Vec<Op> {
        let mut expression = Expression(ops.into());
        fold(&mut expression);
        expression.0
    }

    #[test]
    fn folds_as_far_as_llvm_and_no_further() {
        let [mul, minus, shl] = [gimli::DW_OP_mul, gimli::DW_OP_minus, gimli::DW_OP_shl].map(Plain);
        assert_eq!(folded([PlusUconst(3), PlusUconst(4)]), [PlusUconst(7)]);
        assert_eq!(folded([Constu(3), mul, Constu(5), mul]), [Constu(15), mul]);
        assert_eq!(folded([Constu(1), mul]), []);
        assert_eq!(folded([PlusUconst(3), Constu(3), minus]), [PlusUconst(3), Constu(3), minus]);
        assert_eq!(folded([Constu(1), shl, Constu(2), shl]), [Constu(1), shl, Constu(2), shl]);
        assert_eq!(folded([PlusUconst(u64::MAX), PlusUconst(1)]), [PlusUconst(u64::MAX), PlusUconst(1)]);
    }
}
