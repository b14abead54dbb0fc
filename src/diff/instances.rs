//! Folding the instances of a generic function where only their labels have changed.
//!
//! LLVM merges instances that compile to the same code, and describes the code as whichever one's symbol
//! sorts first. A change of hash then moves variables between instances while the code stays the same.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::names::without_template_arguments;
use crate::model::{Build, CodeCounts, SourceFunction, paths};

type Template = (String, u32, String);

fn template_of(function: &SourceFunction) -> Option<Template> {
    let key =
        || (paths::file_name(&function.file).to_owned(), function.line, without_template_arguments(&function.name));
    function.name.contains('<').then(key)
}

fn instances(build: &Build) -> FxHashMap<Template, Vec<(&str, CodeCounts)>> {
    let mut instances: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for function in &build.functions {
        template_of(function)
            .into_iter()
            .for_each(|key| instances.entry(key).or_default().push((&*function.name, function.code())));
    }
    instances
}

/// Folds each template that has the same code in both builds, spread differently over its instances.
pub fn fold_relabelled_instances(old: &mut Build, new: &mut Build) {
    let total = |instances: &[(&str, CodeCounts)]| {
        let mut total = CodeCounts::default();
        instances.iter().for_each(|instance| total += &instance.1);
        total
    };
    let (was, is) = rayon::join(|| instances(old), || instances(new));
    let is_relabelled = |was: &Vec<(&str, CodeCounts)>, is: &Vec<(&str, CodeCounts)>| {
        let spread = |instances: &[(&str, CodeCounts)]| instances.iter().map(|instance| instance.1).collect::<Vec<_>>();
        spread(was) != spread(is) && total(was) == total(is)
    };
    let relabelled =
        was.into_iter().filter(|(template, was)| is.get(template).is_some_and(|is| is_relabelled(was, is)));
    let relabelled: FxHashSet<Template> = relabelled.map(|(template, _)| template).collect();
    if relabelled.is_empty() {
        return;
    }
    for build in [old, new] {
        for function in &mut build.functions {
            if let Some((_, _, name)) = template_of(function).filter(|template| relabelled.contains(template)) {
                (function.name, function.linkage_name) = (name.into(), Box::default());
            }
        }
        SourceFunction::unite(&mut build.functions);
    }
}
