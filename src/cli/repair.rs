//! `dbgstats repair`

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::options::{ReportArgs, ReportOptions};
use super::{Outcome, files, loading};
use crate::audit::Auditor;
use crate::diff::{self, Comparable, Diff};
use crate::dwarf::Program;
use crate::error::{Error, Result};
use crate::input::Image;
use crate::load::{self, Loader};
use crate::measure::{Hooks, Request, measure_image};
use crate::model::{Build, Detail, Filter, Measure};
use crate::repair::{EditedSections, Reference, Repair, RepairedFile, SectionSizes, Totals};
use crate::timing;
use crate::view::repair::{RepairReport, RepairSummary};

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  dbgstats repair app --reference app-O0                     What could be given back
  dbgstats repair app --reference app-O0 --write app.fixed   A copy with better debug info
  gdb app.fixed core

Filters choose the rows of the report. The whole program is repaired.")]
pub struct Args {
    /// An optimised program or library for x86-64 or AArch64
    build: PathBuf,

    /// An unoptimised build of the same source, or its snapshot. Without one, junk is mended and no gap is filled
    #[arg(long, value_name = "FILE")]
    reference: Option<PathBuf>,

    /// Write a copy of BUILD with the repaired debug info, and the same code, data and build id
    #[arg(long, value_name = "FILE")]
    write: Option<PathBuf>,

    #[command(flatten)]
    report: ReportArgs,
}

impl Args {
    pub fn run(&self) -> Result<Outcome> {
        let inputs = [std::slice::from_ref(&self.build), self.reference.as_slice()].concat();
        // A report may replace neither an input nor the repaired copy.
        let protected = [inputs.as_slice(), self.write.as_slice()].concat();
        let ReportOptions { loader, filter, presentation, output, .. } = self.report.resolve(&protected)?;
        let images = self.images(&loader)?;

        // A separate debug file is BUILD's, not the reference's.
        let mut reference_loader = loader.clone();
        reference_loader.search.debug_file = None;
        let reference = self.reference.as_ref().map(|it| loading::load_reference(&reference_loader, it)).transpose()?;
        if let Some(path) = &self.write {
            check_destination(path, &inputs, &output.paths())?;
        }

        let (mut before, after, totals) = self.repair(&loader, &filter, &images, reference.as_ref())?;
        let can_be_written = matches!(&images[..], [image] if RepairedFile::is_possible(image));
        // Comparing the builds takes memory of its own, and needs nothing more from the files.
        drop(images);
        if let Some(reference) = &reference {
            diff::lend_needs(reference, &mut before);
        }

        let builds = Comparable::owning(before, after);
        let diff = Diff::new(&builds, &filter, &[]);
        let is_written = self.write.is_some();
        let possible_copy =
            if can_be_written && !is_written { Some(format!("{}.fixed", self.build.display())) } else { None };
        let summary = RepairSummary { totals, has_reference: reference.is_some(), is_written, possible_copy };
        output.emit(&RepairReport::new(&diff, &presentation, summary))?;
        // Freeing millions of records one by one would only delay the exit.
        std::mem::forget(diff);
        std::mem::forget(builds);
        Ok(Outcome::Passed)
    }

    fn images(&self, loader: &Loader) -> Result<Vec<Image>> {
        if self.build.is_dir() {
            return Err(Error::in_file(&self.build, "is a folder; give one program or library"));
        }
        if load::read_snapshot(&self.build)?.is_some() {
            return Err(Error::in_file(&self.build, "is a snapshot, which has no code to repair; give the program"));
        }
        let (images, gaps) = loader.images(&self.build)?;
        loader.check(&self.build.display().to_string(), &gaps)?;
        if self.write.is_some() && images.len() > 1 {
            let cause =
                "holds objects that are not linked together; for --write, give the program or the shared library";
            return Err(Error::in_file(&self.build, cause));
        }
        Ok(images)
    }

    /// Returns the build before and after its repair. Writes the copy, if one is wanted.
    fn repair(
        &self,
        loader: &Loader,
        filter: &Filter,
        images: &[Image],
        reference: Option<&Build>,
    ) -> Result<(Build, Build, Totals)> {
        let name = self.build.display().to_string();
        let programs = images.iter().map(open_with_code).collect::<Result<Vec<_>>>()?;
        let reference = reference.map(|reference| paired(reference, &name, images)).transpose()?;
        let request = Request {
            measure: Measure::Usable,
            counts_junk_at_calls: false,
            copies: loader.copies,
            ..Detail::Lines.into()
        };
        let repair = |program| Repair::of(program, request, reference.as_ref());
        let (repairs, parts): (Vec<Repair>, Vec<Build>) = programs.iter().map(repair).collect::<Result<_>>()?;
        let mut before = merged(loader, name.clone(), parts)?;
        loading::check_filter(filter, &before)?;

        let measure_repaired = |(image, repair): (&Image, &Repair)| {
            measure_image(image, request, Hooks { replaced_lists: Some(&repair.lists), ..Hooks::default() })
        };
        // Writing mostly waits for the disk, so it has a thread of its own. Only a single image can be written.
        let (sizes, parts) = std::thread::scope(|scope| {
            let writer = self.write.as_ref().map(|path| scope.spawn(|| self.write(path, &programs[0], &repairs[0])));
            let parts: Result<Vec<Build>> = images.iter().zip(&repairs).map(measure_repaired).collect();
            let sizes = writer.map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            (sizes, parts)
        });
        let sizes = sizes.transpose()?;
        let repaired_name = self.write.as_ref().map_or(format!("{name} repaired"), |path| path.display().to_string());
        let mut after = merged(loader, repaired_name, parts?)?;
        match sizes {
            Some(sizes) => after.sections.extend(sizes),
            None => set_uncompressed_sizes(&programs, &repairs, &mut before, &mut after),
        }
        let mut totals = Totals::default();
        for repair in &repairs {
            totals += repair.totals;
        }
        Ok((before, after, totals))
    }

    /// Returns the stored size of each section that changes.
    fn write(&self, path: &Path, program: &Program<'_>, repair: &Repair) -> Result<SectionSizes> {
        let file = timing::phase("lay out the copy", || RepairedFile::new(program, &repair.lists))?;
        timing::phase("write the copy", || files::save_like(path, &self.build, |out| file.write(out)))?;
        Ok(file.new_sizes)
    }
}

fn open_with_code(image: &Image) -> Result<Program<'_>> {
    let program = Program::open(image);
    if let Some(reason) = Auditor::new(&program).why_no_code() {
        return Err(Error::in_file(&image.member.name, format_args!("cannot be repaired, since {reason}")));
    }
    Ok(program)
}

/// Pairs the reference's functions with those of the images.
fn paired<'r>(reference: &'r Build, name: &str, images: &[Image]) -> Result<Reference<'r>> {
    let parts = images.iter().map(|image| measure_image(image, Detail::Lines.into(), Hooks::default()));
    Reference::new(reference, &Build::merge(name.to_owned(), parts.collect::<Result<Vec<_>>>()?))
}

fn merged(loader: &Loader, name: String, parts: Vec<Build>) -> Result<Build> {
    let mut build = Build::merge(name, parts);
    loader.check(&build.name, &build.gaps)?;
    build.map_paths(&loader.path_maps);
    Ok(build)
}

/// Sets the sizes of the sections that would change, when no copy is written. We do not compress the new sections only
/// to learn their sizes. So, to be fair, both builds count those sections uncompressed.
fn set_uncompressed_sizes(programs: &[Program<'_>], repairs: &[Repair], before: &mut Build, after: &mut Build) {
    let edit = |(program, repair): (_, &Repair)| EditedSections::new(program, &repair.lists);
    let Ok(all) = programs.iter().zip(repairs).map(edit).collect::<Result<Vec<_>, _>>() else { return };
    for id in BTreeSet::from_iter(all.iter().flat_map(EditedSections::changed)) {
        let (mut old_size, mut new_size) = (0, 0);
        for (program, edited) in programs.iter().zip(&all) {
            let size = program.image.sections.get(id).len();
            old_size += size;
            new_size += if edited.changed().any(|changed| changed == id) { edited.len(id) } else { size };
        }
        before.sections.insert(id.name().to_owned(), old_size as u64);
        after.sections.insert(id.name().to_owned(), new_size as u64);
    }
}

fn check_destination(path: &Path, inputs: &[PathBuf], reports: &[&Path]) -> Result<()> {
    files::refuse_overwrite(path, inputs)?;
    files::check_folder(path)?;
    let absolute = |path: &Path| std::path::absolute(path).ok();
    if files::is_standard_output(path) || reports.iter().any(|report| absolute(report) == absolute(path)) {
        return Err(Error::in_file(path, "is where a report goes; choose another name for --write"));
    }
    Ok(())
}
