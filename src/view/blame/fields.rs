//! One variable's answer as JSON: the fields of its own report, and its row among the worst of a project.

use serde_json::json;

use crate::blame::fall::BackEndCheck;
use crate::blame::llvm::{Bisection, Culprit};
use crate::blame::{Blame, Investigation, Verdict, flag_search};
use crate::model::paths;
use crate::report::Fields;

impl Verdict {
    pub(super) fn key(self) -> &'static str {
        match self {
            Self::OneDrop => "one_drop",
            Self::SeveralDrops => "several_drops",
            Self::OneFlag => "one_flag",
            Self::SeveralFlags => "several_flags",
            Self::NoDrop => "no_drop",
            Self::Unskippable => "unskippable",
            Self::Undecided => "undecided",
        }
    }
}

impl Blame {
    pub(super) fn fields(&self) -> Fields {
        let (subject, sides) = (&self.subject, self.sides());
        let mut fields = vec![
            ("pass", json!(self.pass())),
            ("verdict", json!(self.verdict().key())),
            ("function", json!(subject.function)),
            ("variable", json!(subject.variable)),
            ("file", json!(paths::file_name(&subject.path))),
            ("path", json!(subject.path)),
            ("line", json!(subject.shown_line())),
            ("nth", json!(subject.ordinal + 1)),
            ("namesakes", json!(subject.namesakes)),
            ("at", json!(self.question.at)),
            ("compiler", json!(self.compiler)),
            ("coverage_percent", json!(self.optimised().cell())),
            ("before_percent", json!(sides.map(|[before, _]| before.cell()))),
            ("after_percent", json!(sides.map(|[_, after]| after.cell()))),
            ("lines_lost", json!(sides.map(|[before, after]| before.lines_lost_in(after)).unwrap_or_default())),
            ("commands", json!(self.commands().map(|[before, after]| json!({"before": before, "after": after})))),
        ];
        match &self.investigation {
            Investigation::Passes(bisection) => fields.extend(of_bisection(bisection)),
            Investigation::Flags(_) => fields.push(("flag", json!(self.pass().map(flag_search::off)))),
        }
        fields
    }
}

fn of_bisection(bisection: &Bisection) -> Fields {
    let (fall, death) = (bisection.blamed(), bisection.death());
    let change = match &bisection.culprit {
        Some(Culprit { change: Some(Ok(change)), .. }) => Some(change),
        _ => None,
    };
    let without_mir = bisection.without_mir.as_ref().and_then(|trial| trial.as_ref().ok());
    vec![
        ("pass_number", json!(fall.and_then(|fall| Some(fall.sole_pass()?.number)))),
        ("confirmed", json!(fall.map(|fall| !matches!(fall.check, BackEndCheck::Impossible)))),
        ("unoptimised_percent", json!(bisection.unoptimised.cell())),
        ("ir_diff", json!(change.map(|change| &change.lines))),
        ("dies_in", json!(death.map(|death| death.place()))),
        ("machine_ir", json!(death.map(|death| &death.lines))),
        ("lost_in_mir", json!(without_mir.map(|trial| trial.brings_back))),
    ]
}
