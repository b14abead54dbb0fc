//! What to offer when a name matches nothing, or too much.

use crate::error::Error;

const LISTED: usize = 20;
const SUGGESTED: usize = 8;
const LEAST_LIKENESS: f64 = 0.75;

pub fn listing(file: &str, problem: impl std::fmt::Display, candidates: &[String]) -> Error {
    let mut list: String = candidates.iter().take(LISTED).map(|name| format!("\n  {name}")).collect();
    if candidates.len() > LISTED {
        list += &format!("\n  and {} more", candidates.len() - LISTED);
    }
    Error::in_file(file, format_args!("{problem}{list}"))
}

/// Lists the known names that are most like the wanted one.
pub fn unknown(
    file: &str,
    problem: impl std::fmt::Display,
    wanted: &str,
    known: impl IntoIterator<Item = String>,
) -> Error {
    let names = alike(wanted, known);
    let advice = if names.is_empty() { "see what there is with --by file,function" } else { "did you mean:" };
    listing(file, format_args!("{problem}; {advice}"), &names)
}

/// The few known names that the user may have meant, the likeliest first.
pub fn alike(wanted: &str, known: impl IntoIterator<Item = String>) -> Vec<String> {
    let wanted = wanted.rsplit(['/', ':']).next().unwrap_or(wanted).to_lowercase();
    let likeness = |name: &str| {
        let last = name.split('<').next().unwrap_or(name).rsplit(['/', ':']).next().unwrap_or(name).to_lowercase();
        strsim::jaro_winkler(&last, &wanted).max(if last.contains(&wanted) { 0.9 } else { 0.0 })
    };
    let mut alike: Vec<(f64, String)> =
        known.into_iter().map(|name| (likeness(&name), name)).filter(|it| it.0 >= LEAST_LIKENESS).collect();
    alike.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
    alike.dedup();
    alike.into_iter().take(SUGGESTED).map(|it| it.1).collect()
}
