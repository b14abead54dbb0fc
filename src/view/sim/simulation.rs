//! The report of `dbgstats simulate`: the ordinary diff of the objects that two policies give, with the figures that
//! only the simulator has. [`crate::sim`] defines *policy*, *side* and *the model*.

use serde_json::{Map, Value, json};

use super::{caveats, kills};
use crate::model::Filter;
use crate::report::text::counted;
use crate::report::{
    Block, Brief, Cell, Document, Failure, Fields, Invocation, Line, Page, Records, Report, RowLimit, Table,
};
use crate::sim::salvage::SalvageStage;
use crate::sim::{SIDES, Side, Simulation};

pub struct SimulationReport<'r> {
    pub simulation: &'r Simulation,
    pub diff: &'r dyn Report,
    /// What the diff was narrowed by.
    pub filter: &'r Filter,
}

/// A figure's JSON name, its label, and its value if the back end has one.
type Figure = (&'static str, &'static str, Option<u64>);

impl Side {
    fn section_bytes(&self, names: &[&str]) -> u64 {
        names.iter().filter_map(|&name| self.build.sections.get(name)).sum()
    }

    /// `.debug_loc` is what llc writes for DWARF 4.
    pub fn location_list_bytes(&self) -> u64 {
        self.model.map_or(self.section_bytes(&[".debug_loclists", ".debug_loc"]), |model| model.location_list_bytes)
    }

    fn figures(&self) -> [Figure; 6] {
        let model = self.model.as_ref();
        [
            ("location_list_bytes", "location-list bytes", Some(self.location_list_bytes())),
            ("call_savings_bytes", "  of which DW_OP_call could save", model.map(|model| model.savings_from_calls)),
            ("assignable_bytes", "assignable bytes", model.map(|model| model.assignable_bytes)),
            ("line_table_bytes", "line-table bytes", Some(self.section_bytes(&[".debug_line"]))),
            ("backward_steps", "backward steps within a block", model.map(|model| model.stepping.backward_steps)),
            (
                "miscredited_instructions",
                "instructions credited to another block",
                model.map(|model| model.stepping.miscredited_instructions),
            ),
        ]
    }

    fn json(&self) -> Value {
        let (counts, opcodes) = (self.build.tally().all(), self.tally.json_rows());
        let own = [
            ("policy", json!(self.policy.to_string())),
            ("variables_with_location", json!(counts.with_location())),
            ("covered_bytes", json!(counts.covered_bytes())),
            ("scope_bytes", json!(counts.scope_bytes)),
        ];
        let figures = self.figures().into_iter().filter_map(|(name, _, value)| Some((name, json!(value?))));
        let check = self.findings.as_ref().map(|findings| ("check", findings.json()));
        let fields =
            own.into_iter().chain(figures).chain(self.tally.fields()).chain([("opcodes", opcodes)]).chain(check);
        Value::Object(fields.map(|(name, value)| (name.to_owned(), value)).collect::<Map<_, _>>())
    }
}

/// What a figure covers when it cannot be narrowed to the functions that were asked for.
#[derive(Clone, Copy, serde::Serialize)]
#[serde(rename_all = "snake_case")]
enum Extent {
    /// The functions that hold the code of those asked for, with everything else that is inlined there.
    EnclosingFunctions,
    /// Those that `--function` names, whatever their files.
    NamedFunctions,
    WholeFiles,
}

impl Extent {
    fn words(self) -> &'static str {
        match self {
            Self::EnclosingFunctions => "enclosing functions",
            Self::NamedFunctions => "named functions",
            Self::WholeFiles => "whole files",
        }
    }
}

impl SimulationReport<'_> {
    fn sides(&self) -> &[Side; 2] {
        &self.simulation.sides
    }

    pub fn caveats(&self) -> Vec<String> {
        caveats::of_simulation(self.simulation)
    }

    fn policies(&self) -> Line {
        let [before, after] = self.sides().each_ref().map(|side| side.policy.to_string());
        Line::new("This compares the policy ").name(before).text(" (old) with ").name(after).text(" (new).")
    }

    /// Set if `--check` found a wrong value, which fails the command.
    fn failure(&self) -> Option<Failure> {
        let reason = |side: &Side| {
            let wrong = side.findings.as_ref()?.wrong.len() as u64;
            let line = Line::default().name(side.policy.to_string());
            (wrong > 0).then(|| line.text(format!(" gives {}", counted(wrong, "wrong value"))))
        };
        let reasons: Vec<Line> = self.sides().iter().filter_map(reason).collect();
        if reasons.is_empty() { None } else { Some(Failure { headline: Line::new("FAILED --check"), reasons }) }
    }

    fn method(&self) -> Vec<Line> {
        let backend = match &self.simulation.llc {
            None if self.sides().iter().any(|side| side.policy.needs_model()) => Line::new(
                "These figures come from a model of the x86-64 back end, since llc lacks one of the settings.",
            ),
            None => {
                Line::new("These figures come from a model of the x86-64 back end. For real ones, use --backend llc.")
            }
            Some(llc) => Line::new("These figures come from ").name(llc.to_string_lossy()).text("."),
        };
        let sizes = self
            .extent("line_table_bytes")
            .map(|extent| format!(" Code bytes, debug bytes and sections are those of the {}.", extent.words()));
        let pipeline = self.simulation.pipeline.as_ref().map(|facts| {
            Line::default().name(facts.opts.join(", ")).text(" ran ").name(facts.passes.join(", ")).text(format!(
                " in {}, and the code is the same on both sides. A new rule misses an instruction that one stage \
                 both makes and deletes, so its gain can be understated.",
                counted(facts.stages as u64, "stage")
            ))
        });
        [backend.text(sizes.unwrap_or_default())].into_iter().chain(pipeline).collect()
    }

    /// What one of a side's JSON fields covers. `None` if it covers just what was asked for.
    fn extent(&self, field: &str) -> Option<Extent> {
        let by_name = !self.filter.functions.is_empty();
        let by_path = self.filter.has_globs();
        if !by_name && !by_path {
            return None;
        }
        match field {
            "policy" | "variables_with_location" | "covered_bytes" | "scope_bytes" => None,
            _ if !by_name => Some(Extent::WholeFiles),
            "location_list_bytes" | "line_table_bytes" if self.sides()[0].model.is_none() => Some(Extent::WholeFiles),
            "location_list_bytes" | "call_savings_bytes" | "assignable_bytes" => {
                by_path.then_some(Extent::NamedFunctions)
            }
            _ => Some(Extent::EnclosingFunctions),
        }
    }

    fn labelled(&self, label: &str, field: &str) -> String {
        self.extent(field).map_or(label.to_owned(), |extent| format!("{label} ({})", extent.words()))
    }

    fn figures_table(&self) -> Table {
        let mut table = Table::new(["", "Old", "New", "Change", ""]).titled("Costs and other effects");
        let [before, after] = self.sides().each_ref().map(Side::figures);
        for ((field, label, before), (.., after)) in before.into_iter().zip(after) {
            if let Some((before, after)) = before.zip(after) {
                table.row([
                    Cell::text(self.labelled(label, field)),
                    Cell::Count(before),
                    Cell::Count(after),
                    Cell::delta(before, after),
                    Cell::growth(before, after),
                ]);
            }
        }
        table
    }

    fn salvage_table(&self, limit: RowLimit) -> Table {
        let mut table = Table::new(["Stage", "Opcode", "Salvaged, old", "New", "Missed, old", "New"])
            .titled(self.labelled("Salvage", "opcodes"));
        let tallies = self.sides().each_ref().map(|side| &side.tally);
        let mut keys: Vec<_> = tallies.iter().flat_map(|tally| tally.outcomes.keys()).collect();
        keys.sort_unstable();
        keys.dedup();
        let counts = |keys: &[&(SalvageStage, String)]| {
            let outcomes =
                tallies.map(|tally| keys.iter().filter_map(|&key| tally.outcomes.get(key)).collect::<Vec<_>>());
            let salvaged =
                outcomes.each_ref().map(|outcomes| outcomes.iter().map(|outcome| outcome.salvaged).sum::<u64>());
            let missed =
                outcomes.each_ref().map(|outcomes| outcomes.iter().map(|outcome| outcome.missed()).sum::<u64>());
            [salvaged[0], salvaged[1], missed[0], missed[1]]
        };
        keys.sort_by_cached_key(|&key| {
            let counts = counts(&[key]);
            std::cmp::Reverse((counts[0].abs_diff(counts[1]), counts.iter().sum::<u64>()))
        });
        let mut add = |labels: [Cell; 2], keys: &[&(SalvageStage, String)]| {
            table.row(labels.into_iter().chain(counts(keys).map(Cell::Count)))
        };
        let (shown, rest) = limit.split(&keys);
        for &key in shown {
            let (stage, opcode) = key;
            add([Cell::text(stage.key()), Cell::name(opcode)], &[key]);
        }
        if !rest.is_empty() {
            add([Cell::text(format!("({} more)", rest.len())), Cell::Empty], rest);
        }
        add([Cell::text("total"), Cell::Empty], &keys);
        table
    }

    /// Whether the measured gain is only a lower bound. That is so if the change only adds salvage rules that LLVM
    /// lacks, or raises its limits, since `sim::pipeline` cannot see every place where the optimiser would use them.
    fn is_lower_bound(&self) -> bool {
        let [before, after] = self.sides().each_ref().map(|side| side.policy.rules);
        let only_adds =
            before.set.with(after.set) == after.set && (before.exact, before.by_twins) == (after.exact, after.by_twins);
        self.simulation.pipeline.is_some() && only_adds && after.rely_on_twins() && !before.rely_on_twins()
    }

    /// Says under the diff's headline what is compared, and how far to trust it.
    fn introduce(&self, document: &mut Document, as_blocks: impl Fn(Vec<Line>) -> Vec<Block>) {
        if self.is_lower_bound()
            && let Some(Block::Headline(headline)) = document.blocks.first_mut()
        {
            headline.0.push(Cell::text(". The new rules are worth at least this"));
        }
        let after_headline = document.blocks.len().min(1);
        let caveats = self.caveats().into_iter().map(Line::new);
        let opening = [self.policies()].into_iter().chain(caveats).chain(self.method());
        document.blocks.splice(after_headline..after_headline, as_blocks(opening.collect()));
    }

    /// Adds the simulator's own findings to the diff's.
    fn extend(&self, mut document: Document, limit: RowLimit) -> Document {
        self.introduce(&mut document, |lines| lines.into_iter().map(Block::from).collect());
        document.push(self.figures_table());
        if self.sides().iter().any(|side| !side.tally.outcomes.is_empty()) {
            document.push(self.salvage_table(limit));
        }
        if let Some(facts) = &self.simulation.pipeline {
            kills::describe(&facts.kills, self.sides()[1].policy.to_string(), limit, &mut document);
        }
        self.add_checks(limit, &mut document);
        document
    }

    fn add_checks(&self, limit: RowLimit, document: &mut Document) {
        let extent = if self.simulation.llc.is_some() { ", in the salvaged records that llc was given" } else { "" };
        for side in self.sides() {
            let title = Line::new("Check of ").name(side.policy.to_string()).text(self.labelled(extent, "check"));
            if let Some(findings) = &side.findings {
                findings.describe(title, limit, document);
            }
        }
    }
}

impl Report for SimulationReport<'_> {
    fn document(&self, limit: RowLimit) -> Document {
        self.extend(self.diff.document(limit), limit)
    }

    fn page(&self, limit: RowLimit) -> Page {
        let page = self.diff.page(limit);
        Page { document: self.extend(page.document, limit), failure: self.failure(), ..page }
    }

    fn brief(&self, limit: RowLimit, invocation: &Invocation) -> Brief {
        const WRONG_VALUES_SHOWN: usize = 2;
        let mut brief = self.diff.brief(limit, invocation);
        self.introduce(&mut brief.document, |lines| vec![Block::Bullets(lines)]);
        brief.document.blocks.splice(..0, self.failure().map(|failure| Block::Headline(failure.headline)));
        let [before, after] = self.sides().each_ref().map(Side::location_list_bytes);
        let cost = Line::new(self.labelled("Location-list bytes", "location_list_bytes") + ": ");
        brief.document.push(cost.cell(Cell::Count(before)).text(" → ").cell(Cell::Count(after)));
        self.add_checks(limit.fitted_to(WRONG_VALUES_SHOWN), &mut brief.document);
        let can_check = self.simulation.llc.is_none() || self.simulation.pipeline.is_some();
        if can_check && !invocation.has("--check") {
            brief.next_steps.insert(0, invocation.again("To check that the values are right", &["--check"]));
        }
        brief
    }

    fn records(&self) -> Records<'_> {
        self.diff.records()
    }

    fn csv_records(&self) -> Records<'_> {
        self.diff.csv_records()
    }

    fn fields(&self) -> Fields {
        let model = self.sides()[0].model;
        let mut simulation: Map<_, _> =
            SIDES.iter().zip(self.sides()).map(|(name, side)| (name.to_string(), side.json())).collect();
        if !self.filter.is_empty() {
            let fields = simulation[SIDES[0]].as_object().into_iter().flat_map(Map::keys);
            let wider: Value = fields.filter_map(|field| Some((field, json!(self.extent(field)?)))).collect();
            simulation.insert("not_narrowed".into(), wider);
        }
        if let Some(model) = model {
            simulation.insert("functions".into(), json!(model.functions));
        }
        simulation.insert("caveats".into(), json!(self.caveats()));
        if let Some(llc) = &self.simulation.llc {
            simulation.insert("llc".into(), json!(llc.to_string_lossy()));
        }
        if let Some(facts) = &self.simulation.pipeline {
            let pipeline = json!({
                "opt": facts.opts, "passes": facts.passes, "stages": facts.stages,
                "changed_by_stages": facts.changed_by_stages,
            });
            simulation.extend([("pipeline".into(), pipeline), ("kills".into(), kills::json(&facts.kills))]);
        }
        let mut fields = self.diff.fields();
        fields.extend([
            ("backend", json!(if model.is_some() { "model" } else { "llc" })),
            ("simulation", simulation.into()),
        ]);
        let mut checks = self.sides().iter().filter_map(|side| side.findings.clone());
        if let Some(mut both) = checks.next() {
            checks.for_each(|findings| both.add(findings));
            fields.push(("check", both.json()));
        }
        fields
    }

    fn is_comment(&self) -> bool {
        self.diff.is_comment()
    }
}

/// The text of `--trace`.
pub struct Listing(pub String);

impl Report for Listing {
    fn document(&self, _: RowLimit) -> Document {
        Document { blocks: vec![Block::Preformatted(self.0.clone())] }
    }

    fn records(&self) -> Records<'_> {
        Records::new(["line"], self.0.lines().map(|line| vec![Cell::name(line)]))
    }

    fn fields(&self) -> Fields {
        vec![("backend", json!("model"))]
    }
}
