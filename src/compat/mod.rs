//! The figures of `llvm-dwarfdump --statistics` 22, quirks included.
//!
//! Much here looks like a fault, and is one: it is kept because dashboards hold years of these figures.
//! docs/llvm-statistics.md says how they differ from ours. Nothing outside this module may use its rules.

mod addresses;
mod container;
mod digest;
mod format_name;
mod identity;
mod json;
mod lines;
mod missing;
mod totals;
mod walk;

use object::{Object, ObjectSection};
use rayon::prelude::*;

pub use self::container::objects;
use self::lines::LineTables;
use self::missing::{SectionOffsets, UnitOrigins};
use self::totals::Totals;
use crate::dwarf::{Damage, Program};
use crate::error::{InFile, Result};
use crate::input::{Image, Member, identify};
use crate::model::GapKind;
use crate::report::text::counted;

const ADVICE: &str = "run without --statistics to have it found, or to learn why it cannot be";
const DAMAGE_LISTED: usize = 5;

pub struct Statistics {
    pub json: serde_json::Value,
    /// What the figures leave out.
    pub warnings: Vec<String>,
}

pub fn statistics(member: &Member) -> Result<Statistics> {
    let file = identify::parse(&member.name, &member.bytes)?;
    let sections = container::debug_sections(&file);
    let mut image = Image::literal(member)?;
    let gnu_compressed = sections.iter().map(|(name, _)| name).filter(|name| name.contains("zdebug"));
    for name in gnu_compressed.clone() {
        image.sections.forget(name);
    }

    let program = Program::open(&image);
    let lines = LineTables::read(&program);
    let (totals, mut damage) = walk_units(&program, &lines);
    // Which unit hits the limit on work depends on thread timing, so the whole file is refused and not just that unit.
    program.check_steps().in_file(&member.name)?;

    let mut left_out = Vec::new();
    if gnu_compressed.count() > 0 {
        left_out.push("its .zdebug sections".to_owned());
    } else if !image.has_dwarf() && file.sections().any(|section| section.size() > 0 && is_measurable(&section)) {
        left_out.push("everything, since the file itself holds no DWARF units".to_owned());
    }
    if image.has_dwarf() && [".gnu_debugaltlink", ".debug_sup"].iter().any(|it| file.section_by_name(it).is_some()) {
        left_out.push("what dwz moved to a supplementary file".to_owned());
    }
    left_out.extend(missing_split_units(&program));
    let mut warnings: Vec<_> =
        left_out.iter().map(|what| format!("{}: these figures leave out {what}; {ADVICE}", member.name)).collect();

    damage.extend(lines.damage(&program));
    damage.extend(program.gaps.iter().filter(|gap| gap.kind == GapKind::CorruptUnit).map(|gap| gap.message.clone()));
    let unlisted = damage.split_off(DAMAGE_LISTED.min(damage.len())).len() as u64;
    warnings.append(&mut damage);
    if unlisted > 0 {
        warnings.push(format!("{}: and {}", member.name, counted(unlisted, "more fault")));
    }

    let heading = json::Heading { file: &member.name, format: format_name::of(&file), sections: &sections };
    Ok(Statistics { json: json::document(&heading, &totals, &lines.totals()), warnings })
}

/// Whether an object with this section should have had debug info. Archives hold many that need none.
fn is_measurable(section: &object::Section<'_, '_>) -> bool {
    section.kind() == object::SectionKind::Text || section.name().is_ok_and(|name| name.ends_with(".dwo"))
}

fn missing_split_units(program: &Program<'_>) -> Option<String> {
    let count = program.gaps.iter().filter(|gap| gap.kind == GapKind::SplitUnit).count() as u64;
    if count == 0 {
        return None;
    }
    let skeletons = program.code_units.iter().map(|&id| program.unit(id)).filter(|unit| unit.skeleton.is_none());
    let first = skeletons.filter_map(|unit| unit.dwo_name()).next()?;
    Some(format!("{}, such as {}", counted(count, "missing split unit"), String::from_utf8_lossy(first)))
}

/// The totals of all units, and what is wrong with those that could be read only in part.
fn walk_units(program: &Program<'_>, lines: &LineTables) -> (Totals, Vec<String>) {
    type Walked = Vec<(usize, UnitOrigins, Result<(), Damage>)>;
    let offsets = SectionOffsets::new(program.image);
    let walk_one = |(mut totals, mut walked): (Totals, Walked), (position, &id)| {
        let unit = program.unit(id);
        let mut origins = UnitOrigins::new(unit, &offsets);
        let outcome = walk::walk(program, unit, lines, &mut totals, &mut origins);
        let outcome = outcome.and(origins.settle_within_unit(program, &mut totals));
        walked.push((position, origins, outcome));
        (totals, walked)
    };
    let merge = |(totals, mut walked): (Totals, Walked), (other, mut more): (Totals, Walked)| {
        walked.append(&mut more);
        (totals.merged(other), walked)
    };
    // With `par_bridge` each thread folds into one set of totals. `par_iter` would make dozens, all to be merged.
    let units = program.code_units.iter().enumerate().par_bridge();
    let (mut totals, mut walked) = units.fold(Default::default, walk_one).reduce(Default::default, merge);
    walked.sort_unstable_by_key(|&(position, ..)| position);

    let origins: Vec<&UnitOrigins> = walked.iter().map(|(_, origins, _)| origins).collect();
    missing::settle_across_units(program, &origins, &mut totals);
    let damage = walked.iter().filter_map(|(position, _, outcome)| {
        let cause = outcome.as_ref().err()?;
        let unit = program.unit(program.code_units[*position]);
        Some(program.corrupt(unit, cause).message)
    });
    (totals, damage.collect())
}

/// Batches [`Program::spend`], whose counter all threads share.
struct StepBatcher<'p> {
    program: &'p Program<'p>,
    unspent: u64,
}

impl<'p> StepBatcher<'p> {
    const BATCH: u64 = 1 << 12;

    fn new(program: &'p Program<'p>) -> Self {
        Self { program, unspent: 0 }
    }

    #[inline]
    fn take(&mut self, steps: usize) -> Result<(), Damage> {
        self.unspent += steps as u64;
        if self.unspent < Self::BATCH { Ok(()) } else { self.program.spend(std::mem::take(&mut self.unspent)) }
    }
}
