//! Where each part of a variable is, by the names of its members.

use crate::dwarf::{Entry, Program};
use crate::measure::coverage::Stretch;
use crate::model::{Span, spans};

pub fn in_words(program: &Program<'_>, variable: Entry<'_>, stretch: &Stretch<'_>) -> String {
    if stretch.expression.is_empty() {
        return Program::describe_constant(&variable);
    }
    let of_type = program.type_of(variable);
    let members = of_type.and_then(|of_type| program.members(of_type)).unwrap_or_default();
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
    let mut phrases = Vec::new();
    for part in program.describe(variable.unit, stretch.expression) {
        let Some(place) = part.place else { continue };
        located.extend(part.bits);
        phrases.push(part.bits.map_or(place.clone(), |bits| format!("{}: {place}", label(bits))));
    }
    if stretch.is_partial {
        spans::normalize(&mut located);
        let data = of_type.and_then(|of_type| program.data_bits(of_type)).unwrap_or_default();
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
