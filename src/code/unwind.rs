//! Call frame information: the extent of each function, how to find its frame, and its landing pads.

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EndianSlice, LittleEndian, Pointer, Reader, UnwindContext,
    UnwindSection, UnwindTableRow, constants as dw,
};

use super::{FrameRegister, Machine};
use crate::input::Text;
use crate::model::Span;

type Slice<'t> = EndianSlice<'t, LittleEndian>;
type Fde<'t> = gimli::FrameDescriptionEntry<Slice<'t>>;

/// Where to find the frame description entry (FDE) for some code.
struct IndexedFde {
    span: Span,
    is_in_eh_frame: bool,
    offset: usize,
}

/// An index of an image's FDEs. Damaged ones are left out.
pub struct Unwind {
    /// By address.
    indexed: Vec<IndexedFde>,
}

/// When a call in `calls` throws, control continues at `address`.
pub struct LandingPad {
    pub calls: Span,
    pub address: u64,
}

struct CfiSections<'t> {
    eh_frame: EhFrame<Slice<'t>>,
    debug_frame: DebugFrame<Slice<'t>>,
    bases: BaseAddresses,
}

impl<'t> CfiSections<'t> {
    fn of(text: &'t Text) -> Self {
        let mut eh_frame = EhFrame::new(&text.eh_frame.bytes, LittleEndian);
        let mut debug_frame = DebugFrame::new(&text.debug_frame, LittleEndian);
        if text.architecture == Some(object::Architecture::Aarch64) {
            eh_frame.set_vendor(gimli::Vendor::AArch64);
            debug_frame.set_vendor(gimli::Vendor::AArch64);
        }
        eh_frame.set_address_size(8);
        debug_frame.set_address_size(8);
        Self { eh_frame, debug_frame, bases: BaseAddresses::default().set_eh_frame(text.eh_frame.address) }
    }

    fn add_to_index<S: UnwindSection<Slice<'t>>>(
        &self,
        section: &S,
        is_in_eh_frame: bool,
        indexed: &mut Vec<IndexedFde>,
    ) {
        let mut entries = section.entries(&self.bases);
        while let Ok(Some(entry)) = entries.next() {
            let CieOrFde::Fde(partial) = entry else { continue };
            let Ok(fde) = partial.parse(S::cie_from_offset) else { continue };
            let span = Span::sized(fde.initial_address(), fde.len());
            indexed.push(IndexedFde { span, is_in_eh_frame, offset: fde.offset() });
        }
    }

    fn fde(&self, indexed: &IndexedFde) -> gimli::Result<Fde<'t>> {
        if indexed.is_in_eh_frame {
            self.eh_frame.fde_from_offset(&self.bases, indexed.offset.into(), EhFrame::cie_from_offset)
        } else {
            self.debug_frame.fde_from_offset(&self.bases, indexed.offset.into(), DebugFrame::cie_from_offset)
        }
    }

    /// Calls `visit` with each row of the unwind table, until it returns false.
    fn each_row(
        &self,
        indexed: &IndexedFde,
        mut visit: impl FnMut(&UnwindTableRow<usize>) -> bool,
    ) -> gimli::Result<()> {
        let (fde, mut context) = (self.fde(indexed)?, UnwindContext::new());
        let mut rows = if indexed.is_in_eh_frame {
            fde.rows(&self.eh_frame, &self.bases, &mut context)?
        } else {
            fde.rows(&self.debug_frame, &self.bases, &mut context)?
        };
        while let Some(row) = rows.next_row()? {
            if !visit(row) {
                break;
            }
        }
        Ok(())
    }
}

impl Unwind {
    pub fn new(text: &Text) -> Self {
        let (sections, mut indexed) = (CfiSections::of(text), Vec::new());
        sections.add_to_index(&sections.eh_frame, true, &mut indexed);
        sections.add_to_index(&sections.debug_frame, false, &mut indexed);
        // The FDEs of discarded functions stay in .debug_frame, with a tombstone for their address.
        indexed.retain(|it| !it.span.is_empty() && text.is_code(it.span.start));
        indexed.sort_by_key(|it| it.span.start);
        indexed.dedup_by_key(|it| it.span.start);
        Self { indexed }
    }

    fn fde_at(&self, address: u64) -> Option<&IndexedFde> {
        let fde = self.indexed[..self.indexed.partition_point(|fde| fde.span.start <= address)].last()?;
        (address < fde.span.end).then_some(fde)
    }

    /// The FDEs that overlap `span`.
    fn fdes_in(&self, span: Span) -> impl Iterator<Item = &IndexedFde> {
        let first = self.indexed.partition_point(|it| it.span.start <= span.start);
        self.fde_at(span.start)
            .into_iter()
            .chain(self.indexed[first..].iter().take_while(move |it| it.span.start < span.end))
    }

    pub(super) fn extents(&self) -> impl Iterator<Item = Span> {
        self.indexed.iter().map(|it| it.span)
    }

    /// How to find the caller's frame and registers from this address.
    pub fn row_at(&self, text: &Text, address: u64) -> Option<UnwindTableRow<usize>> {
        let mut found = None;
        let visit = |row: &UnwindTableRow<usize>| {
            if row.contains(address) {
                found = Some(row.clone());
            }
            found.is_none()
        };
        CfiSections::of(text).each_row(self.fde_at(address)?, visit).ok()?;
        found
    }

    /// The rule for the CFA over each part of these spans, by address.
    pub(super) fn cfa_rules(&self, text: &Text, spans: &[Span]) -> Vec<(Span, CfaRule<usize>)> {
        let (sections, mut rules) = (CfiSections::of(text), Vec::new());
        for indexed in spans.iter().flat_map(|&span| self.fdes_in(span)) {
            // The rows before any damage are sound.
            _ = sections.each_row(indexed, |row| {
                rules.push((Span { start: row.start_address(), end: row.end_address() }, row.cfa().clone()));
                true
            });
        }
        rules
    }

    /// The landing pads of the calls in these spans, sorted by the calls' addresses. A pad that is missed here
    /// becomes an orphan block.
    pub(super) fn landing_pads(&self, text: &Text, spans: &[Span]) -> Vec<LandingPad> {
        let (sections, mut landing_pads) = (CfiSections::of(text), Vec::new());
        for indexed in spans.iter().flat_map(|&span| self.fdes_in(span)) {
            if let Ok(Some(Pointer::Direct(table))) = sections.fde(indexed).map(|it| it.lsda()) {
                _ = read_call_sites(
                    Slice::new(text.bytes_at(table), LittleEndian),
                    indexed.span.start,
                    &mut landing_pads,
                );
            }
        }
        landing_pads.sort_by_key(|landing| landing.calls);
        landing_pads
    }
}

impl Machine {
    /// The register from which call frame information finds the CFA in the body of the function with these spans.
    /// The body is taken to be the longest run of code with one rule.
    pub fn frame_register(&self, spans: &[Span]) -> Option<(FrameRegister, Span)> {
        let rules = self.unwind.cfa_rules(&self.text, spans);
        let (body, rule) = rules.into_iter().max_by_key(|(span, _)| span.length())?;
        Some((self.frame_register_of(&rule)?, body))
    }

    /// None if the rule is an expression.
    pub fn frame_register_of(&self, rule: &CfaRule<usize>) -> Option<FrameRegister> {
        let CfaRule::RegisterAndOffset { register, offset } = *rule else { return None };
        Some(FrameRegister { register: self.abi.register(register)?, cfa_offset: offset.checked_neg()? })
    }
}

/// Reads the exception table that GCC, clang and rustc write for the function at `start`.
fn read_call_sites(mut table: Slice<'_>, start: u64, landing_pads: &mut Vec<LandingPad>) -> gimli::Result<()> {
    if table.read_u8()? != dw::DW_EH_PE_omit.0 {
        // The table has its own base for landing pads, which means that they lie in another section.
        return Ok(());
    }
    if table.read_u8()? != dw::DW_EH_PE_omit.0 {
        // This is the offset of the type table, which is not needed.
        table.read_uleb128()?;
    }
    let encoding = gimli::DwEhPe(table.read_u8()?);
    let length = table.read_uleb128()?;
    let mut sites = table.split(length as usize)?;
    while !sites.is_empty() {
        let mut number = || match encoding {
            dw::DW_EH_PE_uleb128 => sites.read_uleb128(),
            dw::DW_EH_PE_udata4 | dw::DW_EH_PE_sdata4 => sites.read_u32().map(u64::from),
            _ => Err(gimli::Error::UnknownPointerEncoding(encoding)),
        };
        let (offset, length, pad) = (number()?, number()?, number()?);
        let _action = sites.read_uleb128()?;
        if pad != 0 {
            landing_pads.push(LandingPad {
                calls: Span::sized(start.wrapping_add(offset), length),
                address: start.wrapping_add(pad),
            });
        }
    }
    Ok(())
}
