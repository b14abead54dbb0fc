//! Call frame information: the extent of each function, how its frame lies, and where its exceptions land.

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EndianSlice, LittleEndian, Pointer, Reader, UnwindContext,
    UnwindSection, UnwindTableRow, constants as dw,
};

use crate::input::Text;
use crate::model::Span;

type Slice<'t> = EndianSlice<'t, LittleEndian>;
type Description<'t> = gimli::FrameDescriptionEntry<Slice<'t>>;

struct Listed {
    span: Span,
    is_in_eh_frame: bool,
    offset: usize,
}

/// An index of a text's frame descriptions. Those that are damaged are left out.
pub struct Unwind {
    /// By address.
    listed: Vec<Listed>,
}

/// Calls in `calls` continue at `pad` when they throw.
pub struct Landing {
    pub calls: Span,
    pub pad: u64,
}

struct Sections<'t> {
    eh_frame: EhFrame<Slice<'t>>,
    debug_frame: DebugFrame<Slice<'t>>,
    bases: BaseAddresses,
}

impl<'t> Sections<'t> {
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

    fn list<S: UnwindSection<Slice<'t>>>(&self, section: &S, is_in_eh_frame: bool, listed: &mut Vec<Listed>) {
        let mut entries = section.entries(&self.bases);
        while let Ok(Some(entry)) = entries.next() {
            let CieOrFde::Fde(partial) = entry else { continue };
            let Ok(description) = partial.parse(S::cie_from_offset) else { continue };
            let span = Span::sized(description.initial_address(), description.len());
            listed.push(Listed { span, is_in_eh_frame, offset: description.offset() });
        }
    }

    fn description(&self, listed: &Listed) -> gimli::Result<Description<'t>> {
        match listed.is_in_eh_frame {
            true => self.eh_frame.fde_from_offset(&self.bases, listed.offset.into(), EhFrame::cie_from_offset),
            false => self.debug_frame.fde_from_offset(&self.bases, listed.offset.into(), DebugFrame::cie_from_offset),
        }
    }

    /// Stops at damage, or once `visit` returns false.
    fn each_row(&self, listed: &Listed, mut visit: impl FnMut(&UnwindTableRow<usize>) -> bool) -> gimli::Result<()> {
        let (description, mut context) = (self.description(listed)?, UnwindContext::new());
        let mut rows = match listed.is_in_eh_frame {
            true => description.rows(&self.eh_frame, &self.bases, &mut context)?,
            false => description.rows(&self.debug_frame, &self.bases, &mut context)?,
        };
        while rows.next_row()?.is_some_and(&mut visit) {}
        Ok(())
    }
}

impl Unwind {
    pub fn new(text: &Text) -> Self {
        let (sections, mut listed) = (Sections::of(text), Vec::new());
        sections.list(&sections.eh_frame, true, &mut listed);
        sections.list(&sections.debug_frame, false, &mut listed);
        // Those of discarded functions stay in .debug_frame, at a tombstone.
        listed.retain(|it| !it.span.is_empty() && text.is_code(it.span.start));
        listed.sort_by_key(|it| it.span.start);
        listed.dedup_by_key(|it| it.span.start);
        Self { listed }
    }

    fn listed_at(&self, address: u64) -> Option<&Listed> {
        self.listed[..self.listed.partition_point(|it| it.span.start <= address)]
            .last()
            .filter(|it| address < it.span.end)
    }

    /// Those that start in `span`, and the one that holds its start.
    fn listed_in(&self, span: Span) -> impl Iterator<Item = &Listed> {
        let first = self.listed.partition_point(|it| it.span.start <= span.start);
        self.listed_at(span.start)
            .into_iter()
            .chain(self.listed[first..].iter().take_while(move |it| it.span.start < span.end))
    }

    pub(super) fn extents(&self) -> impl Iterator<Item = Span> {
        self.listed.iter().map(|it| it.span)
    }

    /// How to find the caller's frame and registers from this address.
    pub fn row_at(&self, text: &Text, address: u64) -> Option<UnwindTableRow<usize>> {
        let mut found = None;
        let visit = |row: &UnwindTableRow<usize>| {
            found = row.contains(address).then(|| row.clone());
            found.is_none()
        };
        Sections::of(text).each_row(self.listed_at(address)?, visit).ok().and(found)
    }

    /// The rule for the CFA over each part of these spans, by address.
    pub fn frame_rules(&self, text: &Text, spans: &[Span]) -> Vec<(Span, CfaRule<usize>)> {
        let (sections, mut rules) = (Sections::of(text), Vec::new());
        for listed in spans.iter().flat_map(|&span| self.listed_in(span)) {
            // The rows before any damage are sound.
            _ = sections.each_row(listed, |row| {
                rules.push((Span { start: row.start_address(), end: row.end_address() }, row.cfa().clone()));
                true
            });
        }
        rules
    }

    /// By address. A pad that is missed here is left as code that no known edge reaches.
    pub(super) fn landings(&self, text: &Text, spans: &[Span]) -> Vec<Landing> {
        let (sections, mut landings) = (Sections::of(text), Vec::new());
        for listed in spans.iter().flat_map(|&span| self.listed_in(span)) {
            if let Ok(Some(Pointer::Direct(table))) = sections.description(listed).map(|it| it.lsda()) {
                _ = read_call_sites(Slice::new(text.bytes_at(table), LittleEndian), listed.span.start, &mut landings);
            }
        }
        landings.sort_by_key(|landing| landing.calls);
        landings
    }
}

/// Reads the exception table that GCC, clang and rustc write for the function at `start`.
fn read_call_sites(mut table: Slice<'_>, start: u64, landings: &mut Vec<Landing>) -> gimli::Result<()> {
    if table.read_u8()? != dw::DW_EH_PE_omit.0 {
        // Its pads lie in another section.
        return Ok(());
    }
    if table.read_u8()? != dw::DW_EH_PE_omit.0 {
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
        sites.read_uleb128()?;
        if pad != 0 {
            landings
                .push(Landing { calls: Span::sized(start.wrapping_add(offset), length), pad: start.wrapping_add(pad) });
        }
    }
    Ok(())
}
