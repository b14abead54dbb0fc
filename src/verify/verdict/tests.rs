//! The verdicts on made-up recordings of one integer, which holds 1 and 2 at line 10, and 7 at line 11.

use std::rc::Rc;

use proptest::prelude::*;
use smallvec::smallvec;

use super::*;
use crate::dwarf::{Scalar, ScalarKind};
use crate::model::Span;
use crate::model::spans::tests::seeded;
use crate::verify::build_recording::{FrameSite, LocalScalar};
use crate::verify::function::Line;
use crate::verify::pairing::ScalarId;
use crate::verify::run::{OutputDigest, ThreadRecord};

const HELD: [(u32, u128); 3] = [(10, 1), (10, 2), (11, 7)];

fn line(number: u32) -> Line {
    let mut line = Line::default();
    line.number = number;
    line
}

struct Fixture {
    build: BuildRecording,
    reference: ReferenceRecording,
    second_reference: ReferenceRecording,
}

impl Fixture {
    /// The build shows these values at this line, and every run exits with 0.
    fn showing(values: &[u128], at: u32) -> Self {
        let (bits, kind) = (Span { start: 0, end: 32 }, ScalarKind::Integer { is_signed: false });
        let scalar = Scalar { path: String::new(), members: Vec::new(), bits, kind, variant: None, union: None };
        let site = FrameSite {
            address: Default::default(),
            is_outer: false,
            is_shared: false,
            file: "a.c".into(),
            lines: smallvec![line(at)],
        };
        let subject =
            LocalScalar { variable: Default::default(), scalar: scalar.clone(), id: Some(ScalarId(0)), local: 0 };
        let mut observation = Observation::new(Rc::new(site), Rc::new(subject), false);
        for &value in values {
            observation.add(ObservedValue { value, ..ObservedValue::default() });
        }
        let run = Run { exit: Exit::Status(0), threads: vec![ThreadRecord::default()], ..Run::default() };
        let build = BuildRecording { observations: vec![observation], run: run.clone(), ..BuildRecording::default() };
        let mut reference = ReferenceRecording { run, ..ReferenceRecording::looking_for(&build, 1) };
        for (at, value) in HELD {
            reference.scalars[0].add(&scalar, line(at), Some(value), false);
        }
        Self { build, second_reference: reference.clone(), reference }
    }

    fn observation(&mut self) -> &mut Observation {
        &mut self.build.observations[0]
    }

    fn site(&mut self) -> &mut FrameSite {
        Rc::make_mut(&mut self.observation().site)
    }

    fn observed(&mut self) -> &mut ObservedValue {
        &mut self.observation().values[0]
    }

    fn history(&mut self) -> &mut ScalarHistory {
        &mut self.reference.scalars[0]
    }

    fn at_line_10(&mut self) -> &mut ValuesAtLine {
        self.history().lines.get_mut(&line(10)).unwrap()
    }

    fn verdict(&self) -> Option<Verdict> {
        let recordings = Recordings {
            build: &self.build,
            reference: &self.reference,
            second_reference: Some(&self.second_reference),
        };
        recordings.verdict_of_observation(&self.build.observations[0])
    }
}

type Change = fn(&mut Fixture);
const OTHER_OUTPUT: OutputDigest = OutputDigest { bytes: 1, checksum: 1, of_lines: 1, of_lines_without_digits: 1 };

/// Each thing that keeps a missing value from being a finding, with the reason that is then given.
const CHANGES: [(Change, NotJudgedReason); 17] = [
    (|it| it.at_line_10().can_be_inactive = true, NotJudgedReason::InactiveMember),
    (|it| Rc::make_mut(&mut it.observation().subject).id = None, NotJudgedReason::Unpaired),
    (|it| it.at_line_10().is_incomplete = true, NotJudgedReason::NoSlot),
    (|it| it.at_line_10().has_run = false, NotJudgedReason::LineNotRun),
    (|it| it.site().is_shared = true, NotJudgedReason::SharedCode),
    (|it| (it.site().is_outer, it.history().escapes) = (true, true), NotJudgedReason::InCallee),
    (|it| it.observed().has_unpaired_caller = true, NotJudgedReason::Unwatched),
    (|it| it.observed().has_tainted_caller = true, NotJudgedReason::Varies),
    (|it| it.observed().reruns_mut(true).push(None), NotJudgedReason::Varies),
    (|it| it.history().is_tainted = true, NotJudgedReason::Varies),
    (|it| it.second_reference.scalars[0].add_to_digest(1), NotJudgedReason::Varies),
    (
        |it| it.second_reference.scalars[0].incomplete_because = Some(NotJudgedReason::CallsSetjmp),
        NotJudgedReason::CallsSetjmp,
    ),
    (|it| it.reference.run.exit = Exit::TimedOut, NotJudgedReason::CutShort),
    (|it| it.history().is_unspecified = true, NotJudgedReason::Unspecified),
    (|it| it.build.run.exit = Exit::Status(1), NotJudgedReason::RunsDiffer),
    (|it| it.build.run.stdout = OTHER_OUTPUT, NotJudgedReason::RunsDiffer),
    (|it| it.build.run.asynchronous_signal = Some("SIGALRM"), NotJudgedReason::AsynchronousSignal),
];

#[test]
fn a_value_is_right_at_its_line_stale_at_another_and_wrong_if_never_held() {
    let verdict = |values: &[u128], at| Fixture::showing(values, at).verdict();
    assert_eq!(verdict(&[1, 2], 10), Some(Verdict::Right));
    assert_eq!(verdict(&[7], 10), Some(Verdict::Stale));
    assert_eq!(verdict(&[2], 11), Some(Verdict::Stale));
    assert_eq!(verdict(&[9], 10), Some(Verdict::Wrong));
    assert_eq!(verdict(&[1, 9, 7], 10), Some(Verdict::Wrong));
    assert_eq!(verdict(&[9], 12), Some(Verdict::NotJudged(NotJudgedReason::LineNotRun)));
    assert_eq!(verdict(&[], 10), None);
}

#[test]
fn junk_is_no_finding_where_the_variable_can_be_unwritten() {
    let mut recordings = Fixture::showing(&[9], 10);
    recordings.at_line_10().can_be_unwritten = true;
    assert_eq!(recordings.verdict(), Some(Verdict::Unassigned));
}

#[test]
fn each_reason_for_not_judging_is_named() {
    for (value, (change, reason)) in [7, 9].into_iter().flat_map(|value| CHANGES.map(|it| (value, it))) {
        let mut recordings = Fixture::showing(&[value], 10);
        change(&mut recordings);
        assert_eq!(recordings.verdict(), Some(Verdict::NotJudged(reason)), "{value}");
    }
}

#[test]
fn output_that_the_reference_does_not_repeat_spoils_nothing() {
    let mut recordings = Fixture::showing(&[9], 10);
    recordings.reference.run.stdout = OTHER_OUTPUT;
    assert_eq!(recordings.verdict(), Some(Verdict::Wrong));
}

#[test]
fn a_value_that_moves_with_the_layout_is_junk_only_if_it_moves_as_far_as_an_address() {
    for (moved, expected) in [(9 + (1 << 20), Verdict::Wrong), (12, Verdict::NotJudged(NotJudgedReason::Varies))] {
        let mut recordings = Fixture::showing(&[9], 10);
        recordings.observed().reruns_mut(false).push(Some(moved));
        assert_eq!(recordings.verdict(), Some(expected));
    }
}

#[test]
fn a_timeout_spares_what_the_reference_got_past() {
    for (io_calls, expected) in [(4, Verdict::NotJudged(NotJudgedReason::CutShort)), (5, Verdict::Wrong)] {
        let mut recordings = Fixture::showing(&[9], 10);
        recordings.observed().io_calls = 4;
        recordings.reference.run.exit = Exit::TimedOut;
        recordings.reference.run.threads[0].io_calls = io_calls;
        assert_eq!(recordings.verdict(), Some(expected));
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_mix_of_reasons_leaves_a_finding(
        value in 0..10u128,
        changes in prop::sample::subsequence(CHANGES.map(|it| it.0).to_vec(), 1..=CHANGES.len()),
    ) {
        let mut recordings = Fixture::showing(&[value], 10);
        changes.iter().for_each(|change| change(&mut recordings));
        prop_assert!(!recordings.verdict().unwrap().is_finding());
    }
}
