//! What there is to see at each address of the build under test. It is listed when a run first comes there.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::binary::Binary;
use super::function::{Function, Line, Local};
use super::parts::{Parts, Standing};
use super::shown::{Shown, Sighting};
use crate::input::Symbol;
use crate::model::names::{demangle, without_template_arguments};
use crate::model::paths::Root;
use crate::model::{Filter, LocationKind};

pub struct Place {
    /// For each frame that gdb lists here, innermost first.
    pub levels: Vec<Standing>,
    pub locals: Vec<Listed>,
}

pub struct Listed {
    pub local: usize,
    pub level: usize,
    /// Those of its scalars follow each other.
    pub first_sighting: usize,
}

pub struct Places<'b, 'p> {
    binary: &'b Binary<'p>,
    pub parts: Parts<'b>,
    /// For each of the build's functions, whether the filter keeps it.
    is_kept: Vec<bool>,
    /// By address, and whether a call is being made there.
    known: FxHashMap<(u64, bool), Place>,
}

impl<'b, 'p> Places<'b, 'p> {
    pub fn new(binary: &'b Binary<'p>, parts: Parts<'b>, filter: &Filter) -> Self {
        let root = Root::of(&binary.build);
        let is_kept = binary.build.functions.iter().map(|function| filter.keeps(&root, function)).collect();
        Self { binary, parts, is_kept, known: FxHashMap::default() }
    }

    /// A new place adds its sightings to `shown`, without values.
    pub fn at(&mut self, address: u64, is_in_call: bool, shown: &mut Shown) -> &Place {
        if !self.known.contains_key(&(address, is_in_call)) {
            let undescribed = || Place { levels: vec![Standing::Plain], locals: Vec::new() };
            let place = self.list(address, is_in_call, shown).unwrap_or_else(undescribed);
            self.known.insert((address, is_in_call), place);
        }
        &self.known[&(address, is_in_call)]
    }

    /// That of the function which holds this address.
    pub fn standing_at(&self, address: u64) -> Option<Standing> {
        let function = self.binary.function(self.binary.function_at(address)?)?;
        Some(self.parts.standing(self.binary.source_function(&function.sources[0])?))
    }

    fn list(&mut self, address: u64, is_in_call: bool, shown: &mut Shown) -> Option<Place> {
        let id = self.binary.function_at(address)?;
        let function = self.binary.function(id)?;
        let is_shared = self.is_shared(function);
        let starting_here: Vec<Line> = function.rows_at(address).iter().map(|row| function.line_of(row)).collect();
        // A debugger stops after the instructions that make the frame, and nobody expects a slot before them.
        let is_located = |local: &Local<'_>| {
            local.stretch_at(address).is_some_and(|it| address != function.start || it.kind != LocationKind::Memory)
        };
        let mut place = Place { levels: Vec::new(), locals: Vec::new() };
        for (depth, level) in function.levels_at(address).iter().enumerate() {
            let source = &function.sources[level.frame];
            let index = self.binary.source_function(source);
            place.levels.push(index.map_or(Standing::Unpaired, |index| self.parts.standing(index)));
            let Some(index) = index.filter(|&index| self.is_kept[index]) else { continue };
            let others = starting_here.iter().copied().filter(|&line| depth > 0 && line != level.line);
            let lines: SmallVec<[Line; 2]> = [level.line].into_iter().chain(others).collect();
            shown.reached.extend(starting_here.iter().chain(&lines).map(|line| (index, line.number)));
            let file: Arc<str> = self.binary.mapped(level.file.unwrap_or(&source.file)).into();
            for number in function.visible_at(level.frame, address) {
                let local = &function.locals[number];
                let variable = self.binary.source_variable(index, &local.source);
                let Some(variable) = variable.filter(|_| !local.scalars.is_empty() && is_located(local)) else {
                    continue;
                };
                place.locals.push(Listed { local: number, level: depth, first_sighting: shown.sightings.len() });
                shown.sightings.extend(local.scalars.iter().map(|scalar| Sighting {
                    variable,
                    scalar: scalar.clone(),
                    part: self.parts.of_build(variable, scalar),
                    address,
                    is_outer: is_in_call || depth > 0,
                    is_shared,
                    file: file.clone(),
                    lines: lines.clone(),
                    function: id,
                    local: number,
                    glimpses: Vec::new(),
                    is_unreadable: false,
                    is_unsupported: false,
                }));
            }
        }
        Some(place)
    }

    fn is_shared(&self, function: &Function<'_>) -> bool {
        let symbols = &self.binary.machine.text.symbols;
        let here = &symbols[symbols.partition_point(|it| it.address < function.start)..];
        let here = &here[..here.partition_point(|it| it.address == function.start)];
        let name = |symbol: &Symbol| without_template_arguments(&demangle(&symbol.name));
        here.windows(2).any(|two| name(&two[0]) != name(&two[1]))
    }
}
