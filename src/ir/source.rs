//! An IR file on disk, and what to tell someone who gave another kind of file.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::{Module, SyntaxError};
use crate::error::{Error, InFile, Result};

const HOW_TO_MAKE_IR: &str = "`clang -g -O2 -S -emit-llvm FILE` or `rustc -g -O --emit=llvm-ir FILE`";
/// A [`super::Span`] has 32-bit offsets.
const LONGEST_FILE: u64 = u32::MAX as u64;

pub struct Source {
    pub path: PathBuf,
    text: String,
}

impl Source {
    pub fn read(path: &Path) -> Result<Self> {
        let (file, mut bytes) = (File::open(path).in_file(path)?, Vec::new());
        let mut length = file.metadata().in_file(path)?.len();
        if length <= LONGEST_FILE {
            // A pipe has no length until it is read.
            bytes.reserve(length as usize);
            length = file.take(LONGEST_FILE + 1).read_to_end(&mut bytes).in_file(path)? as u64;
        }
        if length > LONGEST_FILE {
            return Err(Error::in_file(path, "is too large; a file of IR must be under 4 GiB"));
        }
        // The bare magic number, and the wrapper that Apple's tools put around it.
        if bytes.starts_with(b"BC\xc0\xde") || bytes.starts_with(b"\xde\xc0\x17\x0b") {
            let cause = format!("is LLVM bitcode; turn it into text with `llvm-dis {}`", path.display());
            return Err(Error::in_file(path, cause));
        }
        match String::from_utf8(bytes) {
            Ok(text) if !text.contains('\0') => Ok(Self::new(path, &text)),
            _ => Err(Error::in_file(path, format_args!("is not UTF-8 text; make LLVM IR with {HOW_TO_MAKE_IR}"))),
        }
    }

    pub fn new(path: &Path, text: &str) -> Self {
        Self { path: path.into(), text: text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n") }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The `producer` of the first compile unit, which names the compiler.
    pub fn producer(&self) -> Option<&str> {
        self.text.split_once(" producer: \"")?.1.split('"').next()
    }

    /// Reads a whole module that has debug info.
    pub fn parse(&self) -> Result<Module<'_>> {
        let located = |error| Error::new(format_args!("{}:{error}", self.path.display()));
        let mut module = Module::parse(&self.text).map_err(located)?;
        module.context.file = self.path.display().to_string();
        module.context.dwarf_version = module.context.metadata.module_flag("Dwarf Version");
        let metadata = &module.context.metadata;
        if let Some(span) = metadata.first_undefined() {
            return Err(located(SyntaxError::new(&self.text, span, "metadata that this file defines")));
        }
        let has_variables = |unit| metadata.word(unit, "emissionKind").is_none_or(|kind| kind == "FullDebug");
        if !metadata.of_kind("DICompileUnit").any(has_variables) {
            let cause = format!("has no debug info for variables; make it with {HOW_TO_MAKE_IR}");
            return Err(Error::in_file(&self.path, cause));
        }
        Ok(module)
    }
}
