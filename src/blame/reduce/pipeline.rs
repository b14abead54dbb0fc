//! Reading the passes out of what `-print-pipeline-passes` prints, so that opt can run one of them alone.

/// One pass, with its parameters.
#[derive(Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    text: &'a str,
    /// `loop` or `loop-mssa`. opt works out every other nesting by itself.
    loop_adaptor: Option<&'a str>,
}

impl<'a> Entry<'a> {
    pub fn name(&self) -> &'a str {
        self.text.split('<').next().unwrap_or(self.text)
    }

    /// As a value for `-passes`.
    pub fn alone(&self) -> String {
        let text = self.text.trim_end_matches("<>");
        self.loop_adaptor.map_or_else(|| text.to_owned(), |adaptor| format!("{adaptor}({text})"))
    }
}

pub fn entries(pipeline: &str) -> Vec<Entry<'_>> {
    let (mut entries, mut adaptors) = (Vec::new(), Vec::new());
    for piece in pipeline.trim().split_inclusive(['(', ')', ',']) {
        let text = piece.trim_end_matches(['(', ')', ',']);
        if piece.ends_with('(') {
            adaptors.push(text);
        } else if !text.is_empty() {
            entries.push(Entry { text, loop_adaptor: adaptors.iter().copied().find(|it| it.starts_with("loop")) });
        }
        if piece.ends_with(')') {
            adaptors.pop();
        }
    }
    entries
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
