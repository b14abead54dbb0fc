//! What the debug info says of one call.

use gimli::{DwAt, constants as dw};

use super::{Damage, Entry, Value};

/// Each attribute under its name in DWARF 5, and as GNU had it before.
pub const TARGET: [DwAt; 2] = [dw::DW_AT_call_target, dw::DW_AT_GNU_call_site_target];
pub const ORIGIN: [DwAt; 2] = [dw::DW_AT_call_origin, dw::DW_AT_abstract_origin];
pub const RETURN_ADDRESS: [DwAt; 2] = [dw::DW_AT_call_return_pc, dw::DW_AT_low_pc];
pub const PARAMETER: [DwAt; 2] = [dw::DW_AT_call_parameter, dw::DW_AT_abstract_origin];
pub const VALUE: [DwAt; 2] = [dw::DW_AT_call_value, dw::DW_AT_GNU_call_site_value];
pub const DATA_VALUE: [DwAt; 2] = [dw::DW_AT_call_data_value, dw::DW_AT_GNU_call_site_data_value];

pub struct CallSite<'p> {
    pub entry: Entry<'p>,
    pub return_address: u64,
    pub is_tail_call: bool,
}

fn expression<'p>(entry: &Entry<'p>, names: [DwAt; 2]) -> Option<&'p [u8]> {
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
                    let address = RETURN_ADDRESS.into_iter().find_map(|name| entry.get(name));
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
        expression(&self.entry, TARGET)
    }

    /// The expression for the argument whose entry passes the test.
    pub fn argument(&self, is_wanted: impl Fn(&Entry<'p>) -> bool) -> Option<&'p [u8]> {
        let mut cursor = self.entry.descendants().ok()?;
        let found = std::iter::from_fn(|| cursor.next().ok()?).find(|(entry, _)| is_wanted(entry))?.0;
        expression(&found, VALUE)
    }
}
