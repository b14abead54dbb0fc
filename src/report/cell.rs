//! One typed value, and how it reads to a person and to a program.

use serde::{Serialize, Serializer};

use super::Target;
use super::text::{grouped, printable};
use crate::model::Ratio;

const BAR_WIDTH: f64 = 16.0;

#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    Empty,
    /// A figure that the input does not have, as opposed to one that is zero.
    NotMeasured,
    /// Our own words.
    Text(String),
    /// Text from a user's file. It is set as code, and shortened where room is tight.
    Name(String),
    /// A name in which `…` stands for a part of the whole. Only a page can unfold it.
    Abridged {
        shown: String,
        whole: Box<str>,
    },
    /// A gdb command, which a page keeps folded beside a button that copies it.
    Command(String),
    /// A name that leads to a URL, in formats that have links.
    Link(String, String),
    /// A cell that leads to a file, function or variable of the page, if the page has it.
    Leading(Box<Target>, Box<Cell>),
    /// A cell under a parent row, at this depth.
    Nested(usize, Box<Cell>),
    /// An array in JSON, and text with commas elsewhere.
    List(Vec<Cell>),
    Flag(bool),
    Count(u64),
    /// A signed change in a count.
    Delta(i64),
    Percent(Ratio),
    /// A change in percentage points.
    Points(Option<f64>),
    /// A relative change in percent.
    Growth(Option<f64>),
    /// A bar filled to this share.
    Bar(Ratio),
    /// A list or an object, for a row that only JSON holds.
    Json(Box<serde_json::Value>),
}

impl Cell {
    pub fn leading_to(self, target: Target) -> Self {
        Self::Leading(Box::new(target), Box::new(self))
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(text.into())
    }

    pub fn name(name: impl Into<String>) -> Self {
        Self::Name(name.into())
    }

    pub fn measured(count: Option<u64>) -> Self {
        count.map_or(Self::NotMeasured, Self::Count)
    }

    pub fn delta(old: u64, new: u64) -> Self {
        Self::Delta(new.wrapping_sub(old) as i64)
    }

    pub fn growth(old: u64, new: u64) -> Self {
        Self::Growth((old > 0).then(|| 100.0 * (new as f64 - old as f64) / old as f64))
    }

    pub fn is_numeric(&self) -> bool {
        use Cell::*;
        matches!(self, NotMeasured | Count(_) | Delta(_) | Percent(_) | Points(_) | Growth(_))
    }

    /// The cell as a person reads it, free of control characters.
    pub fn display(&self) -> String {
        match self {
            Self::Empty => String::new(),
            Self::NotMeasured => "not measured".into(),
            Self::Text(text) | Self::Name(text) | Self::Link(text, _) => printable(text).into_owned(),
            Self::Abridged { shown: text, .. } | Self::Command(text) => printable(text).into_owned(),
            Self::Nested(depth, cell) => "  ".repeat(*depth) + &cell.display(),
            Self::Leading(_, cell) => cell.display(),
            Self::List(cells) => cells.iter().map(Self::display).collect::<Vec<_>>().join(", "),
            Self::Flag(flag) => if *flag { "yes" } else { "no" }.into(),
            Self::Count(count) => grouped(*count),
            Self::Delta(0) => "0".into(),
            Self::Delta(delta) => format!("{}{}", if *delta < 0 { '-' } else { '+' }, grouped(delta.unsigned_abs())),
            Self::Percent(ratio) => percent(*ratio),
            Self::Points(points) => change(*points, " pt"),
            Self::Growth(growth) => change(*growth, "%"),
            Self::Bar(ratio) => bar(*ratio),
            Self::Json(value) => printable(&value.to_string()).into_owned(),
        }
    }
}

/// Never rounds to 0% or 100%, which claim more than a rounded figure should.
fn percent(ratio: Ratio) -> String {
    match ratio.percent() {
        None => "n/a".into(),
        Some(value) if value < 0.05 && ratio.part > 0 => "<0.1%".into(),
        Some(value) if value >= 99.95 && ratio.part < ratio.whole => ">99.9%".into(),
        Some(value) => format!("{value:.1}%"),
    }
}

/// Adds digits until a real change no longer looks like none.
fn change(value: Option<f64>, unit: &str) -> String {
    match value {
        None => "n/a".into(),
        Some(0.0) => format!("0.0{unit}"),
        Some(value) => {
            let digits = (1..9).find(|&digits| value.abs() >= 10f64.powi(-digits)).unwrap_or(9) as usize;
            format!("{value:+.digits$}{unit}")
        }
    }
}

fn bar(ratio: Ratio) -> String {
    const PARTIAL: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
    let eighths = (ratio.percent().unwrap_or(0.0).min(100.0) / 100.0 * BAR_WIDTH * 8.0).ceil() as usize;
    "█".repeat(eighths / 8) + PARTIAL[eighths % 8]
}

impl Serialize for Cell {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // Four decimals. Adding zero turns -0.0 into 0.0.
        let rounded = |value: Option<f64>| value.map(|value| (value * 1e4).round() / 1e4 + 0.0);
        match self {
            Self::Empty | Self::NotMeasured => serializer.serialize_none(),
            Self::Text(text) | Self::Name(text) | Self::Link(text, _) => serializer.serialize_str(text),
            Self::Abridged { shown: text, .. } | Self::Command(text) => serializer.serialize_str(text),
            Self::Nested(_, cell) | Self::Leading(_, cell) => cell.serialize(serializer),
            Self::List(cells) => cells.serialize(serializer),
            Self::Json(value) => value.serialize(serializer),
            Self::Flag(flag) => serializer.serialize_bool(*flag),
            Self::Count(count) => serializer.serialize_u64(*count),
            Self::Delta(delta) => serializer.serialize_i64(*delta),
            Self::Percent(ratio) | Self::Bar(ratio) => rounded(ratio.percent()).serialize(serializer),
            Self::Points(value) | Self::Growth(value) => rounded(*value).serialize(serializer),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_never_claims_none_or_all() {
        assert_eq!(percent(Ratio::new(0, 0)), "n/a");
        assert_eq!(percent(Ratio::new(0, 9)), "0.0%");
        assert_eq!(percent(Ratio::new(1, 100_000)), "<0.1%");
        assert_eq!(percent(Ratio::new(99_999, 100_000)), ">99.9%");
        assert_eq!(percent(Ratio::new(9, 9)), "100.0%");
    }

    #[test]
    fn small_changes_keep_a_significant_digit() {
        assert_eq!(Cell::Points(Some(-0.004)).display(), "-0.004 pt");
        assert_eq!(Cell::Points(Some(12.34)).display(), "+12.3 pt");
        assert_eq!(Cell::delta(2_000, 500).display(), "-1,500");
    }
}
