//! What has to be known of any file whose code a process maps, whether or not we put breakpoints in it: where it is
//! loaded, and how to unwind through it.

use std::cell::{OnceCell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use gimli::{CfaRule, Register, RegisterRule};
use object::{NameOrOrdinal, Object, ObjectSegment, ObjectSymbol};
use rustc_hash::FxHashMap;

use crate::code::Machine;
use crate::input::{Image, Member, identify};

/// The dynamic loaders of glibc and musl call this empty function whenever they load or unload a library, so that a
/// debugger can put a breakpoint on it.
const LOADER_HOOK: &str = "_dl_debug_state";

/// How to find the caller's frame and registers. gimli's own row has room for every register, which takes 6 kB.
pub struct UnwindRow {
    pub cfa: CfaRule<usize>,
    pub registers: Vec<(Register, RegisterRule<usize>)>,
}

/// Call frame information, with the rows that have been asked for.
pub struct Unwinder {
    machine: Arc<Machine>,
    rows: RefCell<FxHashMap<u64, Option<Rc<UnwindRow>>>>,
}

impl Unwinder {
    pub fn new(machine: Arc<Machine>) -> Self {
        Self { machine, rows: RefCell::default() }
    }

    pub fn row_at(&self, address: u64) -> Option<Rc<UnwindRow>> {
        let read = || {
            let row = self.machine.unwind.row_at(&self.machine.text, address)?;
            Some(Rc::new(UnwindRow { cfa: row.cfa().clone(), registers: row.registers().cloned().collect() }))
        };
        self.rows.borrow_mut().entry(address).or_insert_with(read).clone()
    }
}

pub struct Import {
    pub name: String,
    /// Empty unless the symbol has a version.
    pub library: String,
}

pub struct CodeFile {
    member: Member,
    /// What to add to an offset in the file's code to get its address.
    offset_to_address: u64,
    /// The address of `LOADER_HOOK`, if the file is a dynamic loader.
    pub loader_hook: Option<u64>,
    /// Filled on first use, with None if the code cannot be read.
    unwinder: OnceCell<Option<Unwinder>>,
}

impl CodeFile {
    /// None unless it is a readable object file. A program may map anything as code.
    fn read(path: &Path) -> Option<Self> {
        if !path.is_file() {
            return None;
        }
        let member = Member::open(path).ok()?;
        let file = identify::parse(&member.name, &member.bytes).ok()?;
        let code = file.segments().find(|segment| segment.permissions().executable())?;
        let offset_to_address = code.address().wrapping_sub(code.file_range().0);
        let hook = file.dynamic_symbols().find(|symbol| symbol.is_definition() && symbol.name() == Ok(LOADER_HOOK));
        let loader_hook = hook.map(|symbol| symbol.address());
        Some(Self { member, offset_to_address, loader_hook, unwinder: OnceCell::new() })
    }

    /// The symbols that it takes from other files.
    pub fn imports(&self) -> Vec<Import> {
        let file = identify::parse(&self.member.name, &self.member.bytes).ok();
        let imports = file.iter().flat_map(|file| file.imports()).flatten().flatten();
        let describe = |import: object::Import<'_>| {
            let NameOrOrdinal::Name(name) = import.name() else { return None };
            let [name, library] = [name, import.library()].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
            Some(Import { name, library })
        };
        imports.filter_map(describe).collect()
    }

    /// Whether its code may load a library or start a program. A file that imports nothing is linked statically, so we
    /// cannot tell which functions it calls. The dynamic loader imports nothing either, but loads only when asked to.
    pub fn may_load_modules(&self) -> bool {
        // Each is the start of a name, so `exec` stands for `execve` and the rest of its family.
        const LOADERS: [&str; 8] =
            ["dlopen", "dlmopen", "exec", "fexecve", "posix_spawn", "system", "popen", "wordexp"];
        let imports = self.imports();
        let is_loader = |import: &Import| LOADERS.iter().any(|start| import.name.starts_with(start));
        self.loader_hook.is_none() && (imports.is_empty() || imports.iter().any(is_loader))
    }

    /// The load bias, given that the code at this offset in the file is mapped at this address.
    pub fn load_bias(&self, file_offset: u64, address: u64) -> u64 {
        address.wrapping_sub(file_offset.wrapping_add(self.offset_to_address))
    }

    pub fn unwinder(&self) -> Option<&Unwinder> {
        let read = || {
            let text = Image::literal(&self.member).ok()?.text().ok()?;
            Some(Unwinder::new(Arc::new(Machine::new(text).ok()?)))
        };
        self.unwinder.get_or_init(read).as_ref()
    }
}

/// The files that any run has mapped. Each is read once.
#[derive(Default)]
pub struct CodeFiles(RefCell<FxHashMap<PathBuf, Option<Rc<CodeFile>>>>);

impl CodeFiles {
    pub fn get(&self, path: &Path) -> Option<Rc<CodeFile>> {
        let read = || CodeFile::read(path).map(Rc::new);
        self.0.borrow_mut().entry(path.to_owned()).or_insert_with(read).clone()
    }
}
