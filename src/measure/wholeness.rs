//! Whether a location holds all of a variable's data.
//!
//! A computed value has the size of an address, or of its DWARF type, and is partial if the variable has more data. A
//! constant number is whole, and so is a register or an address in memory.

use gimli::constants as dw;
use rustc_hash::FxHashMap;

use crate::dwarf::{Entry, EntryId, Layout, Program};
use crate::model::{LocationKind, Span, spans};

#[derive(Clone, Copy)]
struct SizedType<'p> {
    entry: Entry<'p>,
    bits: u64,
}

/// Reads each type once, and its layout only if its size does not settle the matter.
pub struct Wholeness<'p> {
    program: &'p Program<'p>,
    /// The variable last asked about, with its type.
    last: Option<(EntryId, Option<SizedType<'p>>)>,
    /// By the type that a variable names, which may be a typedef.
    sizes: FxHashMap<EntryId, Option<SizedType<'p>>>,
    layouts: FxHashMap<EntryId, Option<Layout>>,
}

impl<'p> Wholeness<'p> {
    pub fn new(program: &'p Program<'p>) -> Self {
        Self { program, last: None, sizes: FxHashMap::default(), layouts: FxHashMap::default() }
    }

    /// Whether a value of `bits` is too short for the variable.
    #[inline]
    pub fn is_value_short(&mut self, variable: Entry<'p>, expression: &[u8], kind: LocationKind, bits: u64) -> bool {
        let Some(of) = self.type_of(variable) else { return self.is_start_of_class(variable, expression, bits) };
        if of.bits <= bits {
            return false;
        }
        // A constant number is extended to fit.
        let is_number = matches!(of.entry.tag(), dw::DW_TAG_base_type | dw::DW_TAG_enumeration_type);
        if is_number && kind == LocationKind::Constant {
            return false;
        }
        self.lacks_data(variable, expression, &mut vec![Span::sized(0, bits)]).unwrap_or(false)
    }

    /// Whether the value is only the start of a class that this unit declares and does not define.
    ///
    /// When LLVM spills the address of a class, it describes the class as the first word at that address. Searching
    /// other units for the definition is slow, so it is done only for that shape of expression. If none is found, a
    /// debugger cannot show the class either.
    #[cold]
    fn is_start_of_class(&mut self, variable: Entry<'p>, expression: &[u8], bits: u64) -> bool {
        let program = self.program;
        let is_loaded = expression.ends_with(&[dw::DW_OP_deref.0, dw::DW_OP_stack_value.0]);
        let Some(class) = program.type_of(variable) else { return false };
        if !is_loaded || !class.has(dw::DW_AT_declaration) {
            return false;
        }
        let read = || program.types_for(variable).layout(program.definition_of(class)?);
        let layout = self.layouts.entry(class.id()).or_insert_with(read).as_ref();
        layout.is_none_or(|layout| !layout.is_within(&[Span::sized(0, bits)], &[]))
    }

    /// Whether some data lies outside the `located` bits. None if the type does not say.
    pub fn lacks_data(&mut self, variable: Entry<'p>, expression: &[u8], located: &mut Vec<Span>) -> Option<bool> {
        let of = self.type_of(variable)?;
        spans::normalize(located);
        if located.first().is_some_and(|first| first.start == 0 && first.end >= of.bits) {
            return Some(false);
        }
        let read = || self.program.types_for(variable).layout(of.entry);
        let layout = self.layouts.entry(of.entry.id()).or_insert_with(read).as_ref()?;
        let known = if layout.has_variants() { variable.unit.constants(expression) } else { Vec::new() };
        Some(!layout.is_within(located, &known))
    }

    #[inline]
    fn type_of(&mut self, variable: Entry<'p>) -> Option<SizedType<'p>> {
        if let Some((last_variable, of)) = self.last
            && last_variable == variable.id()
        {
            return of;
        }
        let of = self.look_up(variable);
        self.last = Some((variable.id(), of));
        of
    }

    fn look_up(&mut self, variable: Entry<'p>) -> Option<SizedType<'p>> {
        let program = self.program;
        let holder = program.holder(variable, dw::DW_AT_type)?;
        *self.sizes.entry(program.reference(&holder, dw::DW_AT_type)?).or_insert_with(|| {
            let entry = program.type_of(holder)?;
            Some(SizedType { entry, bits: program.types_for(variable).size_in_bits(entry)? })
        })
    }
}
