//! Errors that offer candidates, for a name that matches nothing or matches several things.

use crate::error::Error;

const LISTED: usize = 20;
const SUGGESTED: usize = 8;
const LEAST_SIMILARITY: f64 = 0.75;

/// An error that states the problem, and then lists the candidates, one on each line.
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
    /// A name that contains the wanted one counts as at least this similar.
    const SUBSTRING_SIMILARITY: f64 = 0.9;
    let wanted = last_component(wanted).to_lowercase();
    let mut similar: Vec<(f64, String)> = Vec::new();
    for name in known {
        let without_template_arguments = name.split('<').next().unwrap_or(&name);
        let last = last_component(without_template_arguments).to_lowercase();
        let mut similarity = strsim::jaro_winkler(&last, &wanted);
        if last.contains(&wanted) {
            similarity = similarity.max(SUBSTRING_SIMILARITY);
        }
        if similarity >= LEAST_SIMILARITY {
            similar.push((similarity, name));
        }
    }
    similar.sort_by(|(score_a, name_a), (score_b, name_b)| score_b.total_cmp(score_a).then_with(|| name_a.cmp(name_b)));
    similar.dedup();
    similar.into_iter().take(SUGGESTED).map(|(_, name)| name).collect()
}

/// The end of a path or of a qualified name.
fn last_component(name: &str) -> &str {
    name.rsplit(['/', ':']).next().unwrap_or(name)
}
