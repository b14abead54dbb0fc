//! Which code is the project's own, and which comes from a library that it only uses.
//!
//! In C++ and Rust most variables belong to the standard library's inlined templates and generics.

use super::{Build, SourceFunction, paths};

/// System headers lie below a folder that starts like one of these.
const SYSTEM_FOLDERS: [&str; 3] = ["/usr/local/include/", "/usr/lib/", "/opt/homebrew/"];
/// A toolchain's or a package manager's headers lie below one of these, wherever it is installed.
const TOOLCHAIN_FOLDERS: [&str; 7] =
    ["/include/c++/", "/lib/gcc/", "/lib/clang/", "/usr/include/", "/.conan2/", "/vcpkg_installed/", "/_deps/"];

pub fn is_library_file(path: &str) -> bool {
    SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
        || TOOLCHAIN_FOLDERS.iter().any(|folder| path.contains(folder))
        || paths::is_foreign(path)
}

/// Whether a library's code is compiled into each program that uses it. The names are those of `CompileUnit`.
pub fn inlines_its_library(language: &str) -> bool {
    matches!(language, "C++" | "Rust")
}

impl SourceFunction {
    pub fn is_from_library(&self) -> bool {
        is_library_file(&self.file)
    }
}

impl Build {
    /// For each function, whether it is from a library. Each file is looked at once.
    pub fn library_functions(&self) -> Vec<bool> {
        let files = self.functions.chunk_by(|a, b| a.file == b.file);
        files.flat_map(|same| std::iter::repeat_n(same[0].is_from_library(), same.len())).collect()
    }

    /// Whether reports give the project's own figure beside the total.
    pub fn has_inlined_library(&self) -> bool {
        self.units.iter().any(|unit| inlines_its_library(&unit.language))
    }
}
