//! The memory that some threads share: the files that are mapped there, and the breakpoints in their code.
//!
//! A *trap* is an `int3` instruction that we have written over one byte of the program's code.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use nix::unistd::Pid;
use procfs::process::{MMPermissions, MMapPath};
use rustc_hash::{FxHashMap, FxHashSet};

use super::proc_entry;
use crate::model::{Span, spans};
use crate::verify::run::{Address, Job, Mapping, ModuleId, Run};

/// The `int3` instruction.
const TRAP: u8 = 0xcc;
const PAGE: u64 = 4096;

#[derive(Clone, Copy)]
pub struct Trap {
    /// The byte of code that the trap has replaced.
    original: u8,
    /// None for the trap that tells when libraries are loaded.
    pub breakpoint: Option<Address>,
}

pub struct AddressSpace {
    pub memory: File,
    /// By address.
    mappings: Vec<Mapping>,
    /// By address in the process. A fork shares them with its parent until either loads a library.
    traps: Rc<FxHashMap<u64, Trap>>,
}

/// `procfs` opens a process's memory only for reading.
fn open_memory(pid: Pid) -> io::Result<File> {
    File::options().read(true).write(true).open(format!("/proc/{pid}/mem"))
}

impl AddressSpace {
    pub fn new(pid: Pid) -> io::Result<Self> {
        Ok(Self { memory: open_memory(pid)?, mappings: Vec::new(), traps: Rc::default() })
    }

    /// The copy that a fork has made.
    pub fn copied_to(&self, child: Pid) -> io::Result<Self> {
        Ok(Self { memory: open_memory(child)?, mappings: self.mappings.clone(), traps: self.traps.clone() })
    }

    pub fn word_at(&self, address: u64) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.memory.read_exact_at(&mut bytes, address)?;
        Ok(u64::from_le_bytes(bytes))
    }

    pub fn mapping_at(&self, address: u64) -> Option<&Mapping> {
        let started = self.mappings.partition_point(|mapping| mapping.span.start <= address);
        let mapping = self.mappings[..started].last()?;
        if address < mapping.span.end { Some(mapping) } else { None }
    }

    pub fn mappings_of(&self, module: ModuleId) -> impl Iterator<Item = &Mapping> {
        self.mappings.iter().filter(move |mapping| mapping.module == Some(module))
    }

    pub fn has_watched_module(&self) -> bool {
        self.mappings.iter().any(|mapping| mapping.module.is_some())
    }

    /// Finds the files that have been loaded or unloaded, and puts the breakpoints into the new ones.
    pub fn update(&mut self, pid: Pid, job: &Job<'_>, removed: &FxHashSet<Address>, run: &mut Run) -> io::Result<()> {
        let mut mappings = Vec::new();
        let mut end_of_watched_file = 0;
        for map in proc_entry(pid)?.maps().map_err(io::Error::other)? {
            let span = Span { start: map.address.0, end: map.address.1 };
            run.mapped.push(span);
            match map.pathname {
                MMapPath::Path(ref path) if job.modules.contains(&path.as_path()) => {
                    run.statics.push(span);
                    end_of_watched_file = span.end;
                }
                // The part of `.bss` that has no page of the file is an anonymous mapping just after it.
                MMapPath::Anonymous if span.start == end_of_watched_file => run.statics.push(span),
                _ => {}
            }
            if let MMapPath::Path(path) = map.pathname
                && map.perms.contains(MMPermissions::EXECUTE)
                && let Some(file) = job.files.get(&path)
            {
                let module = job.modules.iter().position(|watched| *watched == path).map(ModuleId);
                mappings.push(Mapping { span, load_bias: file.load_bias(map.offset, span.start), file, module });
                run.files.insert(path);
            }
        }
        spans::normalize(&mut run.mapped);
        spans::normalize(&mut run.statics);

        let is_among = |mapping: &Mapping, others: &[Mapping]| {
            others.iter().any(|other| other.load_bias == mapping.load_bias && Rc::ptr_eq(&other.file, &mapping.file))
        };
        let before = std::mem::replace(&mut self.mappings, mappings.clone());
        for gone in before.iter().filter(|mapping| !is_among(mapping, &mappings)) {
            Rc::make_mut(&mut self.traps).retain(|address, _| !(gone.span.start..gone.span.end).contains(address));
        }
        for new in mappings.iter().filter(|mapping| !is_among(mapping, &before)) {
            self.set_traps(new, job, removed)?;
        }
        Ok(())
    }

    fn set_traps(&mut self, mapping: &Mapping, job: &Job<'_>, removed: &FxHashSet<Address>) -> io::Result<()> {
        // Each address in the process that gets a trap, with its breakpoint, or None for the loader's hook.
        let mut places = Vec::new();
        for &breakpoint in job.breakpoints {
            if Some(breakpoint.module) == mapping.module && !removed.contains(&breakpoint) {
                places.push((breakpoint.offset.wrapping_add(mapping.load_bias), Some(breakpoint)));
            }
        }
        if let Some(hook) = mapping.file.loader_hook {
            places.push((hook.wrapping_add(mapping.load_bias), None));
        }
        places.retain(|(address, _)| (mapping.span.start..mapping.span.end).contains(address));

        // There is a trap at every statement, so they are written a page at a time.
        let mut page = [0; PAGE as usize];
        for same_page in places.chunk_by(|a, b| a.0 / PAGE == b.0 / PAGE) {
            let start = same_page[0].0 / PAGE * PAGE;
            self.memory.read_exact_at(&mut page, start)?;
            for &(address, breakpoint) in same_page {
                let original = std::mem::replace(&mut page[(address % PAGE) as usize], TRAP);
                // A trap that is part of the program must reach it as a signal, so it is no breakpoint.
                if original != TRAP {
                    Rc::make_mut(&mut self.traps).insert(address, Trap { original, breakpoint });
                }
            }
            self.memory.write_all_at(&page, start)?;
        }
        Ok(())
    }

    pub fn trap_at(&self, address: u64) -> Option<Trap> {
        self.traps.get(&address).copied()
    }

    /// Puts the program's own byte in place of a trap. A write fails only if the process is dying, which the next wait
    /// reports.
    pub fn take_out(&self, address: u64) {
        if let Some(trap) = self.trap_at(address) {
            _ = self.memory.write_at(&[trap.original], address);
        }
    }

    pub fn put_back(&self, address: u64) {
        _ = self.memory.write_at(&[TRAP], address);
    }

    pub fn take_out_everywhere(&self, breakpoint: Address) {
        for mapping in self.mappings_of(breakpoint.module) {
            self.take_out(breakpoint.offset.wrapping_add(mapping.load_bias));
        }
    }
}
