//! What the debug info says of one call.

use gimli::{DwAt, constants as dw};

use crate::dwarf::{Damage, Entry, Value};

pub struct CallSite<'p> {
    pub entry: Entry<'p>,
    pub return_address: u64,
    pub is_tail_call: bool,
}

/// The attribute's expression, under the name that DWARF 5 or GNU gives it.
pub fn expression<'p>(entry: &Entry<'p>, names: [DwAt; 2]) -> Option<&'p [u8]> {
    match names.into_iter().find_map(|name| entry.get(name))? {
        Value::Block(expression) => Some(expression),
        _ => None,
    }
}

impl<'p> CallSite<'p> {
    /// By return address. gdb ignores one that has none, as clang's tail calls in DWARF 5.
    pub fn all_of(function: Entry<'p>) -> Result<Vec<Self>, Damage> {
        let (mut cursor, mut sites) = (function.descendants()?, Vec::new());
        while let Some((entry, _)) = cursor.next()? {
            match entry.tag() {
                dw::DW_TAG_call_site | dw::DW_TAG_GNU_call_site => {
                    let address = entry.get(dw::DW_AT_call_return_pc).or(entry.get(dw::DW_AT_low_pc));
                    let is_tail_call = entry.has(dw::DW_AT_call_tail_call) || entry.has(dw::DW_AT_GNU_tail_call);
                    let address = address.and_then(|address| entry.unit.address(address));
                    sites.extend(address.map(|return_address| Self { entry, return_address, is_tail_call }));
                }
                dw::DW_TAG_subprogram => cursor.skip_children(&entry)?,
                _ => {}
            }
        }
        sites.sort_by_key(|site| site.return_address);
        Ok(sites)
    }

    pub fn computed_target(&self) -> Option<&'p [u8]> {
        expression(&self.entry, [dw::DW_AT_call_target, dw::DW_AT_GNU_call_site_target])
    }

    /// The expression for the argument whose entry passes the test.
    pub fn argument(&self, is_wanted: impl Fn(&Entry<'p>) -> bool) -> Option<&'p [u8]> {
        let mut cursor = self.entry.descendants().ok()?;
        let found = std::iter::from_fn(|| cursor.next().ok()?).find(|(entry, _)| is_wanted(entry))?.0;
        expression(&found, [dw::DW_AT_call_value, dw::DW_AT_GNU_call_site_value])
    }
}
