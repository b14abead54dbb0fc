//! The source line at which each frame of a function stands, for any of its addresses.

use std::sync::Arc;

use super::{Body, Row, Unit};
use crate::model::{Span, paths};

/// Code that belongs to no line takes that of a row this near before it.
const ROWS_BACK: usize = 8;

#[derive(Clone, Copy)]
pub struct SourceLine<'p> {
    pub file: &'p Arc<str>,
    pub line: u32,
}

impl std::fmt::Display for SourceLine<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}:{}", paths::file_name(self.file), self.line)
    }
}

/// Addresses at which a frame is calling an instance that was inlined into it.
struct InlinedCall<'p> {
    caller: usize,
    span: Span,
    place: Option<SourceLine<'p>>,
}

pub struct Places<'p> {
    unit: &'p Unit<'p>,
    rows: &'p [Row],
    /// By caller, and then by address.
    calls: Vec<InlinedCall<'p>>,
}

impl<'p> Places<'p> {
    /// `rows` are those of the function's unit, by address.
    pub fn new(body: &Body<'p>, rows: &'p [Row]) -> Self {
        let mut calls = Vec::new();
        for (frame, caller) in body.frames.iter().filter_map(|frame| Some((frame, frame.parent?))) {
            let (file, line) = frame.entry.call_place();
            let place = file.map(|file| SourceLine { file, line });
            calls.extend(body.spans(frame.scope).iter().map(|&span| InlinedCall { caller, span, place }));
        }
        calls.sort_unstable_by_key(|call| (call.caller, call.span));
        Self { unit: body.frames[0].entry.unit, rows, calls }
    }

    /// The line of the innermost frame.
    pub fn of_code(&self, address: u64) -> Option<SourceLine<'p>> {
        let before = &self.rows[..self.rows.partition_point(|row| row.address <= address)];
        let row = before.iter().rev().take(ROWS_BACK).find(|row| row.line > 0)?;
        Some(SourceLine { file: self.unit.file_path(row.file.into())?, line: row.line })
    }

    pub fn of_frame(&self, frame: usize, address: u64) -> Option<SourceLine<'p>> {
        let before = &self.calls[..self.calls.partition_point(|it| (it.caller, it.span.start) <= (frame, address))];
        let call = before.last().filter(|call| call.caller == frame && address < call.span.end);
        call.map_or_else(|| self.of_code(address), |call| call.place)
    }
}
