//! Reading the registers and memory of a thread that has stopped at a breakpoint. This is the [`StoppedProcess`] that
//! the caller of `process::run` is given at each stop.

use std::cell::{OnceCell, RefCell};
use std::os::unix::fs::FileExt;

use nix::libc::user_regs_struct;
use nix::sys::ptrace::{self, regset};
use nix::unistd::Pid;
use rustc_hash::FxHashSet;

use super::address_space::AddressSpace;
use crate::model::Span;
use crate::verify::run::{Address, Fork, GENERAL_REGISTERS, Mapping, Run, SpaceId, StoppedProcess, ThreadId};

/// Memory is read in blocks of this size, which divides a page.
const BLOCK: usize = 1024;

pub struct Stopped<'a> {
    pub pid: Pid,
    pub thread: ThreadId,
    pub space_id: SpaceId,
    pub space: &'a AddressSpace,
    pub run: &'a Run,
    pub forks: &'a [Fork],
    pub removed: &'a mut FxHashSet<Address>,
    pub address: Address,
    pub load_bias: u64,
    pub registers: [u64; GENERAL_REGISTERS],
    /// The 16 XMM registers as four words each, fetched when one is first needed.
    pub vectors: OnceCell<Option<[u32; 64]>>,
    /// The blocks of memory that have been read at this stop, each with its address.
    pub memory_cache: RefCell<Vec<(u64, [u8; BLOCK])>>,
}

/// The general registers by their DWARF numbers.
pub fn in_dwarf_order(registers: &user_regs_struct) -> [u64; GENERAL_REGISTERS] {
    let &user_regs_struct { rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8, r9, r10, r11, r12, r13, r14, r15, .. } =
        registers;
    [rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8, r9, r10, r11, r12, r13, r14, r15]
}

impl StoppedProcess for Stopped<'_> {
    fn address(&self) -> Address {
        self.address
    }

    fn load_bias(&self) -> u64 {
        self.load_bias
    }

    fn thread(&self) -> ThreadId {
        self.thread
    }

    fn space(&self) -> SpaceId {
        self.space_id
    }

    fn run(&self) -> &Run {
        self.run
    }

    fn forks(&self) -> &[Fork] {
        self.forks
    }

    fn mapping_at(&self, address: u64) -> Option<&Mapping> {
        self.space.mapping_at(address)
    }

    fn general_registers(&self) -> &[u64; GENERAL_REGISTERS] {
        &self.registers
    }

    fn vector_register(&self, number: usize) -> Option<u128> {
        let fetch = || Some(ptrace::getregset::<regset::NT_PRFPREG>(self.pid).ok()?.xmm_space);
        let all = self.vectors.get_or_init(fetch);
        let words = all.as_ref()?.chunks(4).nth(number)?;
        Some(words.iter().rfold(0, |value, &word| (value << 32) | u128::from(word)))
    }

    fn read(&self, address: u64, bytes: u32) -> Option<u128> {
        let mut cache = self.memory_cache.borrow_mut();
        let mut number = [0; 16];
        let wanted = number.get_mut(..bytes as usize)?;
        let mut done = 0;
        while done < wanted.len() {
            let at = address.checked_add(done as u64)?;
            let offset = at as usize % BLOCK;
            let block_start = at - offset as u64;
            let index = match cache.iter().rposition(|&(start, _)| start == block_start) {
                Some(index) => index,
                None => {
                    let mut block = [0; BLOCK];
                    self.space.memory.read_exact_at(&mut block, block_start).ok()?;
                    cache.push((block_start, block));
                    cache.len() - 1
                }
            };
            let (_, block) = &cache[index];
            let length = (wanted.len() - done).min(BLOCK - offset);
            wanted[done..done + length].copy_from_slice(&block[offset..offset + length]);
            done += length;
        }
        Some(u128::from_le_bytes(number))
    }

    fn fill(&mut self, span: Span, byte: u8) -> bool {
        self.memory_cache.get_mut().clear();
        self.space.memory.write_all_at(&vec![byte; span.length() as usize], span.start).is_ok()
    }

    /// Any other address space loses the breakpoint when it next hits it.
    fn remove_breakpoint(&mut self, address: Address) {
        if self.removed.insert(address) {
            self.space.take_out_everywhere(address);
        }
    }
}
