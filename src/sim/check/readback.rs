//! Reads variables' locations back from the DWARF that the simulator's own back end wrote, so that the checker tests
//! the bytes that a debugger would get.

use std::ops::Range;
use std::sync::Arc;

use gimli::AttributeValue;
use rustc_hash::FxHashMap;

use crate::sim::emit::DebugInfo;
use crate::sim::encode::{BaseType, Slice};

#[derive(Default)]
pub struct EmittedFunction {
    /// For each variable, in the order of their DIEs: each expression with the addresses at which it holds. The
    /// addresses count from the function's start, and are clipped to the variable's scope.
    pub variables: Vec<Vec<(Range<u32>, Vec<u8>)>>,
    /// The base types, by their offset in the unit.
    pub types: Arc<FxHashMap<usize, BaseType>>,
}

/// Functions by their address.
pub struct Emitted(pub FxHashMap<u64, EmittedFunction>);

impl Emitted {
    pub fn read(info: &DebugInfo) -> gimli::Result<Self> {
        let sections = gimli::DwarfSections::load(|id| Ok::<_, gimli::Error>(info.linked(id)))?;
        let dwarf = sections.borrow(|bytes| Slice::new(bytes, gimli::LittleEndian));
        let (mut emitted, mut headers) = (Self(FxHashMap::default()), dwarf.units());
        while let Some(header) = headers.next()? {
            emitted.read_unit(dwarf.unit(header)?.unit_ref(&dwarf))?;
        }
        Ok(emitted)
    }

    fn read_unit(&mut self, unit: gimli::UnitRef<Slice>) -> gimli::Result<()> {
        let (mut types, mut functions) = (FxHashMap::default(), Vec::<(u64, EmittedFunction)>::new());
        // The ranges of the DIE at each depth. Abstract ones have none.
        let mut scopes: Vec<Vec<gimli::Range>> = Vec::new();
        let mut entries = unit.entries();
        while let Some(die) = entries.next_dfs()? {
            scopes.truncate(die.depth() as usize);
            let (mut ranges, mut own) = (unit.die_ranges(die)?, Vec::new());
            while let Some(range) = ranges.next()? {
                own.push(range);
            }
            match (die.tag(), scopes.last(), functions.last_mut()) {
                (gimli::DW_TAG_base_type, ..) => {
                    let bytes = die.attr_value(gimli::DW_AT_byte_size).and_then(|size| size.udata_value());
                    if let (Some(bytes), Some(AttributeValue::Encoding(encoding))) =
                        (bytes, die.attr_value(gimli::DW_AT_encoding))
                    {
                        types.insert(die.offset().0, BaseType { bits: (bytes as u32).saturating_mul(8), encoding });
                    }
                }
                (gimli::DW_TAG_subprogram, ..) => {
                    if let Some(range) = own.first() {
                        functions.push((range.begin, EmittedFunction::default()));
                    }
                }
                (gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter, Some(scope), Some((start, function)))
                    if !scope.is_empty() =>
                {
                    function.variables.push(locations(unit, die.attr_value(gimli::DW_AT_location), scope, *start)?);
                }
                _ => {}
            }
            scopes.push(own);
        }
        let types = Arc::new(types);
        for (start, function) in functions {
            self.0.insert(start, EmittedFunction { types: types.clone(), ..function });
        }
        Ok(())
    }
}

fn locations<'d>(
    unit: gimli::UnitRef<Slice<'d>>,
    attribute: Option<AttributeValue<Slice<'d>>>,
    scope: &[gimli::Range],
    start: u64,
) -> gimli::Result<Vec<(Range<u32>, Vec<u8>)>> {
    let mut locations = Vec::new();
    let mut add = |within: gimli::Range, expression: gimli::Expression<Slice>| {
        let first = scope.partition_point(|range| range.end <= within.begin);
        for range in scope[first..].iter().take_while(|range| range.begin < within.end) {
            let [begin, end] = [range.begin.max(within.begin), range.end.min(within.end)].map(|at| (at - start) as u32);
            locations.push((begin..end, expression.0.to_vec()));
        }
    };
    match attribute {
        Some(AttributeValue::Exprloc(expression)) => add(gimli::Range { begin: 0, end: u64::MAX }, expression),
        Some(AttributeValue::LocationListsRef(offset)) => {
            let mut list = unit.locations(offset)?;
            while let Some(entry) = list.next()? {
                add(entry.range, entry.data);
            }
        }
        _ => {}
    }
    Ok(locations)
}
