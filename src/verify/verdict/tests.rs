//! The verdicts on made-up recordings of one integer, which holds 1 and 2 at line 10, and 7 at line 11.

use proptest::prelude::*;
use smallvec::smallvec;

use super::*;
use crate::dwarf::{Scalar, ScalarKind};
use crate::model::Span;
use crate::model::spans::tests::seeded;
use crate::verify::function::Line;
use crate::verify::parts::PartId;
use crate::verify::run::{Run, Written};

const HELD: [(u32, u128); 3] = [(10, 1), (10, 2), (11, 7)];

fn line(number: u32) -> Line {
    let mut line = Line::default();
    line.number = number;
    line
}

struct Recordings {
    shown: Shown,
    held: Held,
    held_again: Held,
}

impl Recordings {
    /// The build shows these values at this line, and every run exits with 0.
    fn showing(values: &[u128], at: u32) -> Self {
        let (bits, kind) = (Span { start: 0, end: 32 }, ScalarKind::Integer { is_signed: false });
        let scalar = Scalar { path: String::new(), members: Vec::new(), bits, kind, guard: None };
        let sighting = Sighting {
            variable: Default::default(),
            scalar: scalar.clone(),
            part: Some(PartId(0)),
            address: 0x1000,
            is_outer: false,
            is_shared: false,
            file: "a.c".into(),
            lines: smallvec![line(at)],
            function: Default::default(),
            local: 0,
            glimpses: values.iter().map(|&value| Glimpse { value, ..Glimpse::default() }).collect(),
            is_unreadable: false,
            is_unsupported: false,
        };
        let run = Run { exit: Exit::Status(0), ..Run::default() };
        let shown = Shown { sightings: vec![sighting], run: run.clone(), ..Shown::default() };
        let mut held = Held { run, ..Held::asking_about(&shown, 1) };
        HELD.iter().for_each(|&(at, value)| held.parts[0].add(&scalar, line(at), Some(value), false));
        Self { shown, held_again: held.clone(), held }
    }

    fn sighting(&mut self) -> &mut Sighting {
        &mut self.shown.sightings[0]
    }

    fn glimpse(&mut self) -> &mut Glimpse {
        &mut self.sighting().glimpses[0]
    }

    fn history(&mut self) -> &mut History {
        &mut self.held.parts[0]
    }

    fn at_line_10(&mut self) -> &mut AtLine {
        self.history().lines.get_mut(&line(10)).unwrap()
    }

    fn verdict(&self) -> Option<Verdict> {
        let evidence = Evidence { shown: &self.shown, held: &self.held, held_again: Some(&self.held_again) };
        evidence.of_sighting(&self.shown.sightings[0])
    }
}

type Flaw = fn(&mut Recordings);
const OTHER_OUTPUT: Written = Written { bytes: 1, checksum: 1 };

/// Each thing that keeps a missing value from being a finding, with the reason that is then given.
const DOUBTS: [(Flaw, Doubt); 16] = [
    (|it| it.sighting().part = None, Doubt::Unpaired),
    (|it| it.at_line_10().has_gaps = true, Doubt::NoSlot),
    (|it| it.at_line_10().has_run = false, Doubt::LineNotRun),
    (|it| it.sighting().is_shared = true, Doubt::SharedCode),
    (|it| (it.sighting().is_outer, it.history().escapes) = (true, true), Doubt::InCallee),
    (|it| it.glimpse().has_unpaired_caller = true, Doubt::Unwatched),
    (|it| it.glimpse().has_steered_caller = true, Doubt::Varies),
    (|it| it.glimpse().again = vec![None], Doubt::Varies),
    (|it| it.history().is_by_chance = true, Doubt::Varies),
    (|it| it.held_again.parts[0].mix(1), Doubt::Varies),
    (|it| it.held_again.parts[0].doubt = Some(Doubt::AfterJump), Doubt::AfterJump),
    (|it| it.held.run.exit = Exit::TimedOut, Doubt::CutShort),
    (|it| it.shown.run.exit = Exit::Signal("SIGSEGV"), Doubt::CutShort),
    (|it| it.shown.run.exit = Exit::Status(1), Doubt::RunsDiffer),
    (|it| it.shown.run.stdout = OTHER_OUTPUT, Doubt::RunsDiffer),
    (|it| it.shown.run.untimely_signal = Some("SIGALRM"), Doubt::Untimely),
];

#[test]
fn a_value_is_right_at_its_line_stale_at_another_and_wrong_if_never_held() {
    let verdict = |values: &[u128], at| Recordings::showing(values, at).verdict();
    assert_eq!(verdict(&[1, 2], 10), Some(Verdict::Right));
    assert_eq!(verdict(&[7], 10), Some(Verdict::Stale));
    assert_eq!(verdict(&[2], 11), Some(Verdict::Stale));
    assert_eq!(verdict(&[9], 10), Some(Verdict::Wrong));
    assert_eq!(verdict(&[1, 9, 7], 10), Some(Verdict::Wrong));
    assert_eq!(verdict(&[9], 12), Some(Verdict::NotJudged(Doubt::LineNotRun)));
    assert_eq!(verdict(&[], 10), None);
}

#[test]
fn junk_is_no_finding_where_the_variable_can_be_unwritten() {
    let mut recordings = Recordings::showing(&[9], 10);
    recordings.at_line_10().can_be_unwritten = true;
    assert_eq!(recordings.verdict(), Some(Verdict::Unassigned));
}

#[test]
fn each_doubt_is_named() {
    for (value, (flaw, doubt)) in [7, 9].into_iter().flat_map(|value| DOUBTS.map(|it| (value, it))) {
        let mut recordings = Recordings::showing(&[value], 10);
        flaw(&mut recordings);
        assert_eq!(recordings.verdict(), Some(Verdict::NotJudged(doubt)), "{value}");
    }
}

#[test]
fn output_that_the_reference_does_not_repeat_spoils_nothing() {
    let mut recordings = Recordings::showing(&[9], 10);
    recordings.held.run.stdout = OTHER_OUTPUT;
    assert_eq!(recordings.verdict(), Some(Verdict::Wrong));
}

#[test]
fn a_value_that_moves_with_the_layout_is_junk_only_if_it_moves_as_far_as_an_address() {
    for (moved, expected) in [(9 + (1 << 20), Verdict::Wrong), (12, Verdict::NotJudged(Doubt::Varies))] {
        let mut recordings = Recordings::showing(&[9], 10);
        recordings.glimpse().moved = vec![Some(moved)];
        assert_eq!(recordings.verdict(), Some(expected));
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_mix_of_doubts_leaves_a_finding(
        value in 0..10u128,
        flaws in prop::sample::subsequence(DOUBTS.map(|it| it.0).to_vec(), 1..=DOUBTS.len()),
    ) {
        let mut recordings = Recordings::showing(&[value], 10);
        flaws.iter().for_each(|flaw| flaw(&mut recordings));
        prop_assert!(!recordings.verdict().unwrap().is_finding());
    }
}
