//! A variable's location in words, with each piece named by the members that it holds.

use crate::dwarf::{Entry, Member, Program, Shape};
use crate::measure::coverage::LocationRange;
use crate::model::{Span, spans};

/// `variable` is the entry that has the location.
pub fn in_words(program: &Program<'_>, variable: Entry<'_>, range: &LocationRange<'_>) -> String {
    let (types, of_type) = (program.types_for(variable), program.type_of(variable));
    // Describes a constant for these bits of the variable, or for all of it, if they hold a float.
    let float_constant = |bits: Option<Span>, value: u128| {
        let scalar = match bits {
            Some(bits) => types.scalar_at(of_type?, bits)?,
            None => of_type?,
        };
        Some(format!("constant {}", types.float_in_words(scalar, value)?))
    };
    if range.expression.is_empty() {
        let as_float = variable.constant().and_then(|value| float_constant(None, value));
        return as_float.unwrap_or_else(|| Program::describe_constant(&variable));
    }
    let constants = variable.unit.constants(range.expression);
    let members = of_type.and_then(|of_type| types.members(of_type)).unwrap_or_default();
    let name_of = |bits: Span| name_of_bits(program, &members, bits);

    let mut located_bits = Vec::new();
    // A single value can be narrower than the variable, and then it supplies only the low bits.
    let short_value = match variable.unit.shape(range.expression, &mut located_bits) {
        Shape::Value { bits, .. } if range.is_partial => Some(Span::sized(0, bits)),
        _ => None,
    };
    located_bits.extend(short_value);
    let mut phrases = Vec::new();
    for part in program.describe(variable.unit, range.expression) {
        let Some(place) = part.place else { continue };
        let constant = constants.iter().find(|constant| constant.bits == part.bits);
        let place = constant.and_then(|constant| float_constant(part.bits, constant.value)).unwrap_or(place);
        phrases.push(match part.bits.or(short_value) {
            Some(bits) => format!("{}: {place}", name_of(bits)),
            None => place,
        });
    }
    if range.is_partial {
        // What is missing is the bits that have no location, apart from padding.
        spans::normalize(&mut located_bits);
        let layout = of_type.and_then(|of_type| types.layout(of_type));
        let data_bits = layout.map(|layout| layout.data_bits(&constants)).unwrap_or_default();
        let holes: Vec<Span> = spans::outside(&located_bits, Span::EVERYWHERE).collect();
        let missing: Vec<String> = spans::intersection(&holes, &data_bits).map(name_of).collect();
        phrases.push(if missing.is_empty() { "the rest missing".into() } else { missing.join(" ") + " missing" });
    }
    phrases.join("; ")
}

/// Such as `.x .y` if the bits hold whole named members, and otherwise `bytes 0-3` or `bits 3-5`.
fn name_of_bits(program: &Program<'_>, members: &[Member<'_>], bits: Span) -> String {
    let name_if_whole = |member: &Member<'_>| {
        if member.bits.clipped_to(bits) != member.bits {
            return None;
        }
        Some(format!(".{}", program.name(member.entry)?))
    };
    let overlapping = members.iter().filter(|member| !member.bits.clipped_to(bits).is_empty());
    match overlapping.map(name_if_whole).collect::<Option<Vec<String>>>() {
        Some(names) if !names.is_empty() => names.join(" "),
        _ if bits.start.is_multiple_of(8) && bits.end.is_multiple_of(8) => {
            format!("bytes {}-{}", bits.start / 8, (bits.end / 8).saturating_sub(1))
        }
        _ => format!("bits {}-{}", bits.start, bits.end.saturating_sub(1)),
    }
}
