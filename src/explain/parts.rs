//! Where each part of a variable is, by the names of its members.

use crate::dwarf::{Entry, Program, Shape};
use crate::measure::coverage::Stretch;
use crate::model::{Span, spans};

pub fn in_words(program: &Program<'_>, variable: Entry<'_>, stretch: &Stretch<'_>) -> String {
    let (types, of_type) = (program.types_for(variable), program.type_of(variable));
    let float = |bits: Option<Span>, value: u128| {
        let scalar = bits.map_or(of_type, |bits| types.scalar_at(of_type?, bits))?;
        Some(format!("constant {}", types.float_in_words(scalar, value)?))
    };
    if stretch.expression.is_empty() {
        let as_float = variable.constant().and_then(|value| float(None, value));
        return as_float.unwrap_or_else(|| Program::describe_constant(&variable));
    }
    let constants = variable.unit.constants(stretch.expression);
    let members = of_type.and_then(|of_type| types.members(of_type)).unwrap_or_default();
    let label = |bits: Span| {
        let touched = members.iter().filter(|member| !member.bits.clipped_to(bits).is_empty());
        let whole = |member: &crate::dwarf::Member<'_>| {
            Some(format!(".{}", program.name(member.entry).filter(|_| member.bits.clipped_to(bits) == member.bits)?))
        };
        match touched.map(whole).collect::<Option<Vec<String>>>() {
            Some(names) if !names.is_empty() => names.join(" "),
            _ if bits.start.is_multiple_of(8) && bits.end.is_multiple_of(8) => {
                format!("bytes {}-{}", bits.start / 8, (bits.end / 8).saturating_sub(1))
            }
            _ => format!("bits {}-{}", bits.start, bits.end.saturating_sub(1)),
        }
    };

    let mut located = Vec::new();
    let value_bits = match variable.unit.shape(stretch.expression, &mut located) {
        Shape::Value { bits, .. } if stretch.is_partial => Some(Span::sized(0, bits)),
        _ => None,
    };
    located.extend(value_bits);
    let mut phrases = Vec::new();
    for part in program.describe(variable.unit, stretch.expression) {
        let Some(place) = part.place else { continue };
        let constant = constants.iter().find(|constant| constant.bits == part.bits);
        let place = constant.and_then(|constant| float(part.bits, constant.value)).unwrap_or(place);
        phrases.push(part.bits.or(value_bits).map_or(place.clone(), |bits| format!("{}: {place}", label(bits))));
    }
    if stretch.is_partial {
        spans::normalize(&mut located);
        let data = of_type.and_then(|of_type| Some(types.layout(of_type)?.data_bits(&constants))).unwrap_or_default();
        let ends = [0].into_iter().chain(located.iter().map(|bits| bits.end));
        let holes: Vec<Span> = ends
            .zip(located.iter().map(|bits| bits.start).chain([u64::MAX]))
            .map(|(start, end)| Span { start, end })
            .collect();
        let missing: Vec<String> = spans::intersection(&holes, &data).map(label).collect();
        phrases.push(format!("{} missing", if missing.is_empty() { "the rest".into() } else { missing.join(" ") }));
    }
    phrases.join("; ")
}
