//! One build as a whole: the program, with the libraries and other programs that are watched with it, which
//! `modules.rs` chooses. Each of these files is called a *module*.
//!
//! All of its modules are measured as one `Build`. So a function from a header is one function, whichever module's copy
//! of it runs.

use std::path::PathBuf;

use rustc_hash::FxHashSet;

use super::binary::Binary;
use super::build_recording::Observation;
use super::code_file::CodeFiles;
use super::function::Function;
use super::modules::Module;
use super::run::{Address, Conditions, Job, Launch, ModuleId, Observer, Run};
use super::shape::LocationShape;
use crate::dwarf::Program;
use crate::error::{InFile, Result};
use crate::load::Loader;
use crate::model::paths::{PathMap, Root};
use crate::model::{Build, CompileUnit};

pub struct Executable<'p> {
    /// The program's path, as the user wrote it.
    pub name: String,
    /// Indexed by `ModuleId`.
    pub binaries: Vec<Binary<'p>>,
    pub build: Build,
    pub files: &'p CodeFiles,
    path_maps: &'p [PathMap],
    /// The folder to which the build's source paths are relative, as it was before `path_maps` were applied.
    unmapped_root: Root,
}

impl<'p> Executable<'p> {
    /// `programs` holds the debug info of each module.
    pub fn new(
        modules: &'p [Module],
        programs: &'p [Program<'p>],
        loader: &'p Loader,
        files: &'p CodeFiles,
    ) -> Result<Self> {
        let (mut binaries, mut parts) = (Vec::new(), Vec::new());
        for (index, (module, program)) in modules.iter().zip(programs).enumerate() {
            let (binary, part) = Binary::new(ModuleId(index), module, program)?;
            loader.check(&module.name, &part.gaps)?;
            binaries.push(binary);
            parts.push(part);
        }
        let name = modules[ModuleId::PROGRAM.0].name.clone();
        let mut build = Build::merge(name.clone(), parts);
        let unmapped_root = Root::of(&build);
        build.map_paths(&loader.path_maps);
        Ok(Self { name, binaries, build, files, path_maps: &loader.path_maps, unmapped_root })
    }

    pub fn binary(&self, module: ModuleId) -> &Binary<'p> {
        &self.binaries[module.0]
    }

    pub fn function_at(&self, address: Address) -> Option<&Function<'p>> {
        let binary = self.binary(address.module);
        binary.function(binary.function_at(address.offset)?)
    }

    /// The unit that has the code at this address.
    pub fn unit_at(&self, address: Address) -> Option<&CompileUnit> {
        // The build lists the units of each module in turn.
        let units_of = |binary: &Binary<'p>| &binary.program.code_units;
        let in_earlier_modules: usize = self.binaries[..address.module.0].iter().map(|it| units_of(it).len()).sum();
        let wanted = self.function_at(address)?.entry.unit.id;
        let position = units_of(self.binary(address.module)).iter().position(|&id| id == wanted)?;
        self.build.units.get(in_earlier_modules + position)
    }

    /// The location from which a debugger reads the observation's values: a description of it, and its shape.
    pub fn location_in(&self, observation: &Observation) -> Option<(String, LocationShape)> {
        let address = observation.site.address;
        let local = &self.function_at(address)?.locals[observation.subject.local];
        let (entry, location) = (local.variable.location?, local.location_at(address.offset)?);
        let words = crate::explain::in_words(self.binary(address.module).program, entry, location);
        Some((words, LocationShape::of(entry.unit, location)))
    }

    /// Where each statement starts, in order.
    pub fn statements(&self) -> Vec<Address> {
        self.binaries.iter().flat_map(|binary| binary.statements.iter().map(|&offset| binary.id.at(offset))).collect()
    }

    /// The real path of each module.
    pub fn paths(&self) -> impl Iterator<Item = &'p PathBuf> {
        self.binaries.iter().map(|binary| &binary.module.real_path)
    }

    /// The names and versions of its compilers.
    pub fn compilers(&self) -> FxHashSet<&str> {
        // GCC's producer string ends with its flags, which are cut off.
        self.build.units.iter().filter_map(|unit| unit.producer.split(" -").next()).collect()
    }

    /// The path with `--path-map` applied, as it is in the build's functions.
    pub fn mapped(&self, path: &str) -> String {
        PathMap::apply(self.path_maps, &self.unmapped_root, path).unwrap_or_else(|| path.to_owned())
    }

    pub fn run(
        &self,
        launch: &Launch,
        conditions: Conditions,
        breakpoints: &[Address],
        observe: Observer<'_>,
    ) -> Result<Run> {
        let program = &self.binary(ModuleId::PROGRAM).module.path;
        let modules = self.paths().map(PathBuf::as_path).collect();
        let job = Job { program, modules, files: self.files, launch, conditions, breakpoints };
        super::process::run(job, observe).in_file(&self.name)
    }
}
