//! `dbgstats repair`

use std::path::{Path, PathBuf};

use super::options::{ReportArgs, ReportOptions};
use super::{Outcome, files, loading};
use crate::audit::Auditor;
use crate::diff::{self, Comparable, Diff};
use crate::dwarf::{Program, ReplacedLists};
use crate::error::{Error, Result};
use crate::input::Image;
use crate::load::{self, Loader};
use crate::measure::{self, Request};
use crate::model::{Build, Detail, Measure};
use crate::repair::{Reference, Repair, RepairedFile, SectionSizes, Totals};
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
        let ReportOptions { loader, filter, presentation, output, .. } =
            self.report.resolve(&[&inputs, self.write.as_slice()].concat())?;
        let images = self.images(&loader)?;

        // A separate debug file is BUILD's, not the reference's.
        let mut reference_loader = loader.clone();
        reference_loader.search.debug_file = None;
        let reference = self.reference.as_ref().map(|it| loading::load_reference(&reference_loader, it)).transpose()?;
        if let Some(path) = &self.write {
            check_destination(path, &inputs, &output.paths())?;
        }

        let name = self.build.display().to_string();
        let mut before = measure_images(&loader, name.clone(), &images, &[])?;
        let lender = reference.as_ref().map(|reference| Reference::new(reference, &before)).transpose()?;
        let (mut lists, mut totals, mut sections) = (Vec::new(), Totals::default(), None);
        for image in &images {
            let repair;
            (repair, sections) = self.repair(image, lender.as_ref())?;
            totals += repair.totals;
            lists.push(repair.lists);
        }
        let repaired_name = self.write.as_ref().map_or(format!("{name} repaired"), |path| path.display().to_string());
        let mut after = measure_images(&loader, repaired_name, &images, &lists)?;
        after.sections.extend(sections.into_iter().flatten());
        before.map_paths(&loader.path_maps);
        after.map_paths(&loader.path_maps);
        if let Some(reference) = &reference {
            diff::lend_needs(reference, &mut before);
        }

        let builds = Comparable::owning(before, after);
        let diff = Diff::new(&builds, &filter, &[]);
        let summary = RepairSummary { totals, has_reference: reference.is_some(), is_written: self.write.is_some() };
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
        Ok(images)
    }

    /// Also returns the new size of each section that changes, if a copy could be written.
    fn repair(&self, image: &Image, reference: Option<&Reference<'_>>) -> Result<(Repair, Option<SectionSizes>)> {
        let program = Program::open(image);
        let auditor = Auditor::new(&program);
        if let Some(reason) = auditor.why_no_code() {
            return Err(Error::in_file(&image.member.name, format_args!("cannot be repaired, since {reason}")));
        }
        auditor.survey_callers(&program);
        let repair = timing::phase("follow the values", || Repair::of(&program, &auditor, reference))?;
        let file = timing::phase("lay out the copy", || RepairedFile::new(&program, &repair.lists));
        let sizes = file.as_ref().ok().map(|file| file.new_sizes.clone());
        if let Some(path) = &self.write {
            let file = file?;
            timing::phase("write the copy", || files::save_like(path, &self.build, |out| file.write(out)))?;
        }
        Ok((repair, sizes))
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

/// `lists` is empty, or has the lists to use for each image.
fn measure_images(loader: &Loader, name: String, images: &[Image], lists: &[ReplacedLists]) -> Result<Build> {
    let request = Request {
        measure: Measure::Usable,
        counts_junk_at_calls: false,
        copies: loader.copies,
        ..Detail::Lines.into()
    };
    let measure = |(index, image)| measure::measure_image(image, request, lists.get(index));
    let build = Build::merge(name, images.iter().enumerate().map(measure).collect::<Result<Vec<_>>>()?);
    loader.check(&build.name, &build.gaps)?;
    Ok(build)
}
