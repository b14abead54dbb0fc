//! The keys of schema version 9, in LLVM's order.

use std::num::Saturating;

use serde_json::{Map, Value};

use super::lines::LineTotals;
use super::totals::{Histogram, Kind, Sum, Totals, VariableTotals};

const VERSION: u32 = 9;

pub struct Heading<'a> {
    pub file: &'a str,
    pub format: String,
    pub sections: &'a [(String, u64)],
}

struct Keys(Map<String, Value>);

pub fn document(heading: &Heading<'_>, totals: &Totals, lines: &LineTotals) -> Value {
    let mut keys = Keys(Map::new());
    keys.0.insert("version".into(), VERSION.into());
    keys.0.insert("file".into(), heading.file.into());
    keys.0.insert("format".into(), heading.format.as_str().into());

    let count = |count: usize| Saturating(count as u64);
    keys.add("#functions", count(totals.groups.len()));
    keys.add("#functions with location", count(totals.groups.values().filter(|it| it.has_source_location).count()));
    keys.add("#out-of-line functions", totals.out_of_line);
    keys.add("#inlined functions", totals.inlined);
    keys.add("#inlined functions with abstract origins", totals.inlined_with_origin);
    keys.add("#unique source variables", count(totals.identities.len()));
    keys.add("#source variables", totals.source_variables());
    keys.add("#source variables with location", totals.located);
    keys.add("#call site entries", totals.call_site_entries);
    keys.add("#call site DIEs", totals.call_sites);
    keys.add("#call site parameter DIEs", totals.call_site_parameters);

    let all = totals.all_variables();
    let [parameters, locals] = [Kind::Parameter, Kind::Local].map(|kind| &totals.families[kind as usize]);
    keys.add_bytes("variables", &all, Some(totals.any_scope_bytes));
    keys.add_bytes("params", parameters, None);
    keys.add_bytes("local_vars", locals, None);
    keys.add("#bytes within functions", totals.function_bytes);
    keys.add("#bytes within inlined functions", totals.inlined_bytes);

    for (name, family) in [("#params", parameters), ("#local vars", locals)] {
        keys.add(name, family.written);
        keys.add(format!("{name} with source location"), family.with_source_location);
        keys.add(format!("{name} with type"), family.with_type);
        keys.add(format!("{name} with binary location"), family.with_location);
    }
    for (name, size) in heading.sections {
        keys.add(format!("#bytes in {name}"), Saturating(*size));
    }
    for (name, family) in [("#variables", &all), ("#params", parameters), ("#local vars", locals)] {
        let processed = family.histogram.0.into_iter().fold(Saturating(0), |sum, bucket| sum + bucket);
        keys.add(format!("{name} processed by location statistics"), processed);
        keys.add_histogram(name, &family.histogram);
        keys.add_histogram(&format!("{name} - entry values"), &family.histogram_without_entry_values);
    }

    keys.add("#bytes with line information", lines.bytes);
    keys.add("#bytes with line-0 locations", lines.line_zero_bytes);
    keys.add("#line entries", lines.rows);
    keys.add("#line entries (is_stmt)", lines.statements);
    keys.add("#line entries (unique)", lines.unique);
    keys.add("#line entries (unique non-0)", lines.unique_with_line);
    keys.0.into()
}

impl Keys {
    fn add(&mut self, key: impl Into<String>, Saturating(value): Sum) {
        // LLVM tests for saturation in floating point, which also catches the 1,024 values below.
        let is_saturated = value as f64 == u64::MAX as f64;
        self.0.insert(key.into(), if is_saturated { "overflowed".into() } else { value.into() });
    }

    fn add_bytes(&mut self, name: &str, family: &VariableTotals, any_scope: Option<Sum>) {
        let key = |what: &str| format!("sum_all_{name}(#bytes in {what})");
        self.add(key("parent scope"), family.scope_bytes);
        if let Some(bytes) = any_scope {
            self.add(key("any scope covered by DW_AT_location"), bytes);
        }
        self.add(key("parent scope covered by DW_AT_location"), family.covered_bytes);
        self.add(key("parent scope covered by DW_OP_entry_value"), family.entry_value_bytes);
    }

    fn add_histogram(&mut self, name: &str, histogram: &Histogram) {
        for (index, &count) in histogram.0.iter().enumerate() {
            let bucket = match index {
                0 => "0%".into(),
                1 => "(0%,10%)".into(),
                11 => "100%".into(),
                _ => format!("[{}0%,{index}0%)", index - 1),
            };
            self.add(format!("{name} with {bucket} of parent scope covered by DW_AT_location"), count);
        }
    }
}
