//! Preparing two builds for a diff, by folding the instances of a generic function if code only moved between them.
//!
//! LLVM merges instances that compile to the same code, and describes the code as whichever one's symbol
//! sorts first. A change of hash then moves variables between instances while the code stays the same.

use std::borrow::Cow;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::names::without_template_arguments;
use crate::model::{Build, CodeCounts, SourceFunction, paths};

#[derive(PartialEq, Eq, Hash)]
struct Template {
    file_name: String,
    line: u32,
    name: String,
}

fn template_of(function: &SourceFunction) -> Option<Template> {
    function.name.contains('<').then(|| Template {
        file_name: paths::file_name(&function.file).to_owned(),
        line: function.line,
        name: without_template_arguments(&function.name),
    })
}

/// The code of each instance of each template.
fn instances(build: &Build) -> FxHashMap<Template, Vec<CodeCounts>> {
    let mut instances: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for function in &build.functions {
        if let Some(template) = template_of(function) {
            instances.entry(template).or_default().push(function.code());
        }
    }
    instances
}

/// Two builds, measured down to lines, whose relabelled instances are folded. A diff takes nothing else.
pub struct Comparable<'a> {
    old: Cow<'a, Build>,
    new: Cow<'a, Build>,
}

impl<'a> Comparable<'a> {
    pub fn owning(old: Build, new: Build) -> Self {
        Self::folded(Cow::Owned(old), Cow::Owned(new))
    }

    /// Copies the builds only if there is something to fold.
    pub fn borrowing(old: &'a Build, new: &'a Build) -> Self {
        Self::folded(Cow::Borrowed(old), Cow::Borrowed(new))
    }

    fn folded(mut old: Cow<'a, Build>, mut new: Cow<'a, Build>) -> Self {
        crate::model::refiling::file_alike(&mut old, &mut new);
        let relabelled = relabelled_templates(&old, &new);
        if !relabelled.is_empty() {
            fold(old.to_mut(), &relabelled);
            fold(new.to_mut(), &relabelled);
        }
        Self { old, new }
    }

    pub fn builds(&self) -> [&Build; 2] {
        [&self.old, &self.new]
    }
}

/// The templates that have the same code in both builds, spread differently over their instances.
fn relabelled_templates(old: &Build, new: &Build) -> FxHashSet<Template> {
    let total = |instances: &[CodeCounts]| {
        let mut total = CodeCounts::default();
        for code in instances {
            total += code;
        }
        total
    };
    let (old_instances, new_instances) = rayon::join(|| instances(old), || instances(new));
    let mut relabelled = FxHashSet::default();
    for (template, was) in old_instances {
        if new_instances.get(&template).is_some_and(|is| was != *is && total(&was) == total(is)) {
            relabelled.insert(template);
        }
    }
    relabelled
}

fn fold(build: &mut Build, templates: &FxHashSet<Template>) {
    for function in &mut build.functions {
        if let Some(Template { name, .. }) = template_of(function).filter(|template| templates.contains(template)) {
            function.name = name.into();
            function.linkage_name = Box::default();
        }
    }
    SourceFunction::unite(&mut build.functions);
}
