//! Reading the passes out of what `-print-pipeline-passes` prints, so that opt can run one of them alone.

use crate::compiler::pass_list;

/// One pass, with its parameters.
#[derive(Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    text: &'a str,
    /// The adaptor that it is nested in, if that is `loop` or `loop-mssa`. opt works out any other nesting by itself.
    loop_adaptor: Option<&'a str>,
}

impl<'a> Entry<'a> {
    pub fn name(&self) -> &'a str {
        pass_list::name(self.text)
    }

    /// As a value for `-passes`.
    pub fn alone(&self) -> String {
        let text = self.text.trim_end_matches("<>");
        self.loop_adaptor.map_or_else(|| text.to_owned(), |adaptor| format!("{adaptor}({text})"))
    }
}

pub fn entries(pipeline: &str) -> Vec<Entry<'_>> {
    entries_within(pipeline.trim(), None)
}

fn entries_within<'a>(list: &'a str, loop_adaptor: Option<&'a str>) -> Vec<Entry<'a>> {
    let of_element = |text: &'a str| match pass_list::nested(text) {
        Some((adaptor, list)) if loop_adaptor.is_none() && adaptor.starts_with("loop") => {
            entries_within(list, Some(adaptor))
        }
        Some((_, list)) => entries_within(list, loop_adaptor),
        None => vec![Entry { text, loop_adaptor }],
    };
    pass_list::elements(list).filter(|text| !text.is_empty()).flat_map(of_element).collect()
}

/// The distinct names, those most like `listed` first. Older LLVMs list a pass by its class, such as `EarlyCSEPass`.
pub fn names_like<'a>(entries: &[Entry<'a>], listed: &str) -> Vec<&'a str> {
    let plain = |name: &str| name.trim_end_matches("Pass").replace('-', "").to_lowercase();
    let likeness = |name: &str| strsim::jaro_winkler(&plain(name), &plain(listed));
    let mut names: Vec<&str> = entries.iter().map(Entry::name).collect();
    names.sort_by(|a, b| likeness(b).total_cmp(&likeness(a)).then(a.cmp(b)));
    names.dedup();
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pass_keeps_its_parameters_and_its_loop_adaptor() {
        let all =
            entries("ipsccp,cgscc(devirt<4>(function<eager-inv>(early-cse<>,loop-mssa(licm<a;b>),dse))),verify\n");
        let alone: Vec<_> = all.iter().map(Entry::alone).collect();
        assert_eq!(alone, ["ipsccp", "early-cse", "loop-mssa(licm<a;b>)", "dse", "verify"]);
        assert_eq!(names_like(&all, "EarlyCSEPass")[0], "early-cse");
    }
}
