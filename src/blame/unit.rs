//! One compile command, and every build of it so far.
//!
//! A *build* is the measured object of one variant of the command. It holds all the variables of the file, so each
//! variant is compiled and measured once, whichever variable asks.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use object::{Object, ObjectSection, SectionKind};

use super::passes::PassLog;
use super::selection::PassSelection;
use crate::compiler::{CompileCommand, Compiler, Product, Run, ScratchFolder};
use crate::error::{Error, InFile, Result};
use crate::input::Member;
use crate::load::Loader;
use crate::model::{Build, Detail};

/// What messages call an object of ours, whose path means nothing to the user.
pub const OBJECT: &str = "the compiled object";
pub const IR_DOES_NOT_COMPILE: &str = "its IR cannot be compiled";
/// With this option, LLVM runs every pass, and lists each with its number.
pub const ALL_PASSES: &str = "-opt-bisect-limit=-1";

/// What one compile made. The compiler may fail, which in a search is an answer like any other.
pub struct Compiled<T> {
    pub product: Result<T>,
    pub log: PassLog,
}

impl<T> Compiled<T> {
    pub fn succeeded(&self) -> Result<&T> {
        self.product.as_ref().map_err(Error::clone)
    }
}

/// Earlier compiles, by the arguments that were added to the command.
struct Cache<T>(Mutex<BTreeMap<Vec<String>, Arc<Compiled<T>>>>);

impl<T> Cache<T> {
    fn entries(&self) -> MutexGuard<'_, BTreeMap<Vec<String>, Arc<Compiled<T>>>> {
        self.0.lock().expect("no thread panics while it holds the lock")
    }

    /// The lock is not held while `make` runs. Nothing is made twice, since no two threads ask for the same build at
    /// once.
    fn get_or_make(&self, key: &[String], make: impl FnOnce() -> Result<Compiled<T>>) -> Result<Arc<Compiled<T>>> {
        if let Some(known) = self.entries().get(key) {
            return Ok(known.clone());
        }
        let compiled = Arc::new(make()?);
        self.entries().insert(key.to_vec(), compiled.clone());
        Ok(compiled)
    }
}

pub struct TranslationUnit<'w> {
    pub scratch: &'w ScratchFolder,
    pub command: CompileCommand,
    builds: Cache<Build>,
    texts: Cache<String>,
    /// A warning, which is set if our compile of the user's command gives other code than the user's own object has.
    pub mismatch: OnceLock<String>,
    /// The object that `optimised` has made, for as long as its build is kept.
    optimised_object: Mutex<Option<Member>>,
}

impl<'w> TranslationUnit<'w> {
    pub fn new(scratch: &'w ScratchFolder, command: CompileCommand) -> Self {
        Self {
            scratch,
            command,
            builds: Cache(Mutex::default()),
            texts: Cache(Mutex::default()),
            mismatch: OnceLock::new(),
            optimised_object: Mutex::default(),
        }
    }

    /// The source file, as the command names it.
    pub fn name(&self) -> &str {
        self.command.source().unwrap_or("the source")
    }

    pub fn is_gcc(&self) -> bool {
        self.command.compiler() == Compiler::Gcc
    }

    /// Frees the builds so far.
    pub fn forget(&self) {
        self.builds.entries().clear();
        *self.optimised_object() = None;
    }

    pub fn optimised_object(&self) -> MutexGuard<'_, Option<Member>> {
        self.optimised_object.lock().expect("no thread panics while it holds the lock")
    }

    /// Compiles and measures the file, with these arguments added to the command.
    pub fn build(&self, extra: &[String]) -> Result<Arc<Compiled<Build>>> {
        self.build_by(&self.command, extra)
    }

    /// As [`Self::build`], but runs `command`. That must be the unit's own command, perhaps with more arguments at its
    /// end.
    pub fn build_by(&self, command: &CompileCommand, extra: &[String]) -> Result<Arc<Compiled<Build>>> {
        let added_to_command = &command.arguments()[self.command.arguments().len()..];
        let key = [added_to_command, extra].concat();
        self.builds.get_or_make(&key, || measured(self.scratch.compile(command, extra, Product::Object)?, extra))
    }

    /// The build that the user's command makes. With LLVM, its log lists every pass.
    pub fn optimised(&self) -> Result<Arc<Compiled<Build>>> {
        let extra = if self.is_gcc() { Vec::new() } else { self.command.for_llvm(&[ALL_PASSES]) };
        self.builds.get_or_make(&extra, || {
            let run = self.scratch.compile(&self.command, &extra, Product::Object)?;
            if let Some(users) = self.users_object_unlike(&run.output) {
                let (users, source) = (users.display(), self.name());
                _ = self.mismatch.set(format!(
                    "{users} has other code than its command gives now for {source}, so the answer may not hold for it"
                ));
            }
            *self.optimised_object() = Member::open(&run.output).ok();
            measured(run, &extra)
        })
    }

    /// The user's own object, if it is no older than its source and yet has other code than `ours`.
    fn users_object_unlike(&self, ours: &Path) -> Option<&Path> {
        let users = self.command.users_object.as_deref()?;
        let modified = |path: &Path| path.metadata().and_then(|metadata| metadata.modified()).ok();
        let is_current = modified(users)? >= modified(&self.command.source_path()?)?;
        if is_current && code_of(users)? != code_of(ours)? { Some(users) } else { None }
    }

    /// The build without optimisation. It can fail, since some code compiles only when it is optimised.
    pub fn unoptimised(&self) -> Result<Arc<Compiled<Build>>> {
        match self.command.compiler() {
            // clang would refuse a precompiled header or module that was made with optimisation.
            Compiler::Clang => self.build(&["-O0", "-Xclang", "-fno-validate-pch"].map(String::from)),
            Compiler::Gcc => self.build(&["-O0".into()]),
            Compiler::Rustc => {
                // At level 0 rustc would turn assertions on, and so compile other code.
                let is_set = self.command.arguments().iter().any(|it| it.replace('_', "-").starts_with("debug-assert"));
                let mut extra = Vec::new();
                if !is_set {
                    extra.push("-Cdebug-assertions=off".to_owned());
                }
                extra.push("-Copt-level=0".to_owned());
                self.build(&extra)
            }
            Compiler::Opt | Compiler::Llc => self.build_with(PassSelection::up_to(0)),
        }
    }

    pub fn build_with(&self, selection: PassSelection) -> Result<Arc<Compiled<Build>>> {
        let extra = self.command.for_llvm(&[&selection.option()]);
        let Some(second_step) = selection.second_step(&self.command) else { return self.build(&extra) };
        // The key has the arguments of both steps.
        let key = [&extra[..], &["&&".into()], &second_step].concat();
        self.builds.get_or_make(&key, || match self.compile_with(selection)? {
            Some(run) => measured(run, &[]),
            None => Ok(Compiled { product: Err(Error::new(IR_DOES_NOT_COMPILE)), log: PassLog::default() }),
        })
    }

    /// Makes an object with these passes, and does not measure it. Returns None as `with_command_for` does.
    pub fn compile_with(&self, selection: PassSelection) -> Result<Option<Run<String>>> {
        self.with_command_for(selection, |command, extra| self.scratch.compile(command, extra, Product::Object))
    }

    /// Calls `work` with the command and the added arguments that run the code generator under this selection.
    /// Returns None if that takes a second step, and either the first step fails or the compiler has no second.
    pub fn with_command_for<T>(
        &self,
        selection: PassSelection,
        work: impl FnOnce(&CompileCommand, &[String]) -> Result<T>,
    ) -> Result<Option<T>> {
        let Some(second_step) = selection.second_step(&self.command) else {
            return work(&self.command, &self.command.for_llvm(&[&selection.option()])).map(Some);
        };
        let (ir, folder) = (self.ir(selection.limit)?, self.scratch.subfolder()?);
        let path = folder.path().join("module.ll");
        let (Ok(text), Some(back_end)) = (&ir.product, self.command.back_end_on(&path.to_string_lossy())) else {
            return Ok(None);
        };
        std::fs::write(&path, text).in_file(&path)?;
        work(&back_end, &second_step).map(Some)
    }

    /// The number of the code generator's first pass under this limit, unless the middle end fails there.
    pub fn back_end_start(&self, limit: u32) -> Result<Option<u32>> {
        // If this limit has been compiled already, its log has the answer.
        let key = self.command.for_llvm(&[&PassSelection::up_to(limit).option()]);
        let plain = self.builds.entries().get(&key).cloned();
        if let Some(start) = plain.and_then(|compiled| compiled.log.back_end_start) {
            return Ok(Some(start));
        }
        let middle_end = self.ir(limit)?;
        Ok(if middle_end.product.is_ok() { Some(middle_end.log.last_number + 1) } else { None })
    }

    /// The IR that the middle end leaves when it stops at this limit.
    pub fn ir(&self, limit: u32) -> Result<Arc<Compiled<String>>> {
        self.text(&[&PassSelection::up_to(limit).option()], Product::Ir)
    }

    /// What the compiler writes when LLVM is given these options.
    pub fn text(&self, options: &[&str], product: Product) -> Result<Arc<Compiled<String>>> {
        let mut extra = self.command.for_llvm(options);
        if self.command.compiler() == Compiler::Clang {
            extra.push("-fno-discard-value-names".into());
        }
        self.texts.get_or_make(&[&extra[..], &[format!("{product:?}")]].concat(), || {
            let run = self.scratch.compile(&self.command, &extra, product)?;
            let log = log_of(&run, &extra);
            Ok(Compiled { product: run.succeeded().and_then(|run| run.output_text()), log })
        })
    }
}

/// The bytes of an object's code. None if it cannot be read or has none, as under LTO.
fn code_of(object: &Path) -> Option<Vec<u8>> {
    let bytes = std::fs::read(object).ok()?;
    let mut code = Vec::new();
    for section in object::File::parse(&*bytes).ok()?.sections() {
        if section.kind() == SectionKind::Text {
            code.extend(section.data().ok()?);
        }
    }
    if code.is_empty() { None } else { Some(code) }
}

/// A large file has a million passes, so the full list is kept only where it was asked for.
fn log_of(run: &Run<String>, extra: &[String]) -> PassLog {
    let is_listing = extra.iter().any(|argument| argument.ends_with(ALL_PASSES));
    if is_listing { PassLog::whole(&run.printed) } else { PassLog::ends(&run.printed) }
}

fn measured(run: Run<String>, extra: &[String]) -> Result<Compiled<Build>> {
    let log = log_of(&run, extra);
    let product = match run.succeeded() {
        Ok(run) => Ok(measure(&run.output)?),
        Err(failure) => Err(failure),
    };
    Ok(Compiled { product, log })
}

pub fn measure(object: &Path) -> Result<Build> {
    let lacks_debug_info = || {
        let bytes = std::fs::read(object).unwrap_or_default();
        object::File::parse(&*bytes).is_ok_and(|file| file.section_by_name(".debug_info").is_none())
    };
    Loader::default().load(object, Detail::Lines).map_err(|cause| {
        if lacks_debug_info() {
            Error::in_file(OBJECT, "has no debug info; add -g to the command")
        } else {
            Error::in_file(OBJECT, cause)
        }
    })
}
