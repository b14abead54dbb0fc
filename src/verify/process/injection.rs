//! Making a stopped thread run system calls of ours, which is the only way to read or set its signal actions.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use nix::libc::{self, siginfo_t, user_regs_struct};
use nix::sys::ptrace;
use nix::sys::signal::Signal;
use nix::sys::wait::WaitStatus;
use nix::unistd::Pid;

use super::{Status, Tracees, proc_entry};

const SYSCALL_INSTRUCTION: [u8; 2] = [0x0f, 0x05];
/// A function may keep data this far below the stack pointer.
const RED_ZONE: u64 = 128;
const MASK_BYTES: u64 = 8;

/// The kernel's `struct sigaction`.
#[derive(Clone, Copy, Default)]
pub struct Action {
    pub handler: u64,
    pub flags: u64,
    pub restorer: u64,
    pub mask: u64,
}

impl Action {
    pub fn read(memory: &File, address: u64) -> io::Result<Self> {
        let [handler, flags, restorer, mask] = read_words(memory, address)?;
        Ok(Self { handler, flags, restorer, mask })
    }

    pub fn ignores_signal(&self) -> bool {
        self.handler == libc::SIG_IGN as u64
    }

    pub fn has_flag(self, flag: i32) -> bool {
        self.flags as i32 & flag != 0
    }
}

/// The signal's bit in a mask.
pub fn bit_of(signal: i32) -> u64 {
    1 << (signal - 1)
}

fn read_words<const N: usize>(memory: &File, address: u64) -> io::Result<[u64; N]> {
    let mut words = [[0; 8]; N];
    memory.read_exact_at(words.as_flattened_mut(), address)?;
    Ok(words.map(u64::from_le_bytes))
}

/// Has a thread run system calls of ours, while it is stopped to get a signal. Two bytes of the program's code are
/// replaced by a `syscall` instruction meanwhile, so no other thread of its address space may be running.
///
/// Each call is made by a single step, so afterwards the thread is about to get a SIGTRAP in place of its signal.
pub struct Injection<'a> {
    pid: Pid,
    tracees: &'a mut Tracees,
    memory: &'a File,
    registers: user_regs_struct,
    replaced_code: [u8; 2],
    own_mask: u64,
    /// Other pending signals, which the kernel tried to deliver before our first call could block them.
    intercepted: Vec<siginfo_t>,
}

impl<'a> Injection<'a> {
    pub fn begin(pid: Pid, tracees: &'a mut Tracees, memory: &'a File) -> io::Result<Self> {
        let registers = ptrace::getregs(pid)?;
        let mut injection =
            Self { pid, tracees, memory, registers, replaced_code: [0; 2], own_mask: 0, intercepted: Vec::new() };
        let code = injection.code_address();
        memory.read_exact_at(&mut injection.replaced_code, code)?;
        memory.write_all_at(&SYSCALL_INSTRUCTION, code)?;
        injection.own_mask = injection.swap_mask(u64::MAX)?;
        Ok(injection)
    }

    /// Leaves the thread as it was, and sends it the intercepted signals again. That loses their `siginfo_t`, so those
    /// are returned for the caller to put back when each signal arrives.
    pub fn end(mut self) -> io::Result<Vec<siginfo_t>> {
        for details in self.intercepted.clone() {
            self.raise(details.si_signo)?;
        }
        self.swap_mask(self.own_mask)?;
        self.memory.write_all_at(&self.replaced_code, self.code_address())?;
        ptrace::setregs(self.pid, self.registers)?;
        Ok(self.intercepted)
    }

    /// Lets the thread go, with only this signal unblocked and pending. It must be one that ends the process.
    pub fn end_with_fatal_signal(mut self, signal: i32) -> io::Result<()> {
        self.raise(signal)?;
        self.swap_mask(!bit_of(signal))?;
        self.memory.write_all_at(&self.replaced_code, self.code_address())?;
        ptrace::setregs(self.pid, self.registers)?;
        Ok(ptrace::detach(self.pid, None)?)
    }

    pub fn action(&mut self, signal: i32) -> io::Result<Action> {
        self.call(libc::SYS_rt_sigaction, [signal as u64, 0, self.scratch_address(), MASK_BYTES])?;
        Action::read(self.memory, self.scratch_address())
    }

    pub fn set_action(&mut self, signal: i32, Action { handler, flags, restorer, mask }: Action) -> io::Result<()> {
        let words = [handler, flags, restorer, mask].map(u64::to_le_bytes);
        self.memory.write_all_at(words.as_flattened(), self.scratch_address())?;
        self.call(libc::SYS_rt_sigaction, [signal as u64, self.scratch_address(), 0, MASK_BYTES])
    }

    fn raise(&mut self, signal: i32) -> io::Result<()> {
        let process = proc_entry(self.pid)?.status().map_err(io::Error::other)?.tgid;
        self.call(libc::SYS_tgkill, [process as u64, self.pid.as_raw() as u64, signal as u64, 0])
    }

    /// Returns the old mask. SIGTRAP is never blocked, since a step would then reset its action.
    fn swap_mask(&mut self, mask: u64) -> io::Result<u64> {
        let (new, old) = (self.scratch_address(), self.scratch_address() + MASK_BYTES);
        self.memory.write_all_at(&(mask & !bit_of(libc::SIGTRAP)).to_le_bytes(), new)?;
        self.call(libc::SYS_rt_sigprocmask, [libc::SIG_SETMASK as u64, new, old, MASK_BYTES])?;
        let [old_mask] = read_words(self.memory, old)?;
        Ok(old_mask)
    }

    /// Where the `syscall` instruction is put. It is even, so that both bytes are in the page that the thread is
    /// running.
    fn code_address(&self) -> u64 {
        self.registers.rip & !1
    }

    /// Free memory on the thread's stack, for the arguments and results of our calls.
    fn scratch_address(&self) -> u64 {
        self.registers.rsp.wrapping_sub(RED_ZONE + size_of::<Action>() as u64)
    }

    fn call(&mut self, number: i64, [rdi, rsi, rdx, r10]: [u64; 4]) -> io::Result<()> {
        // This tells the kernel that there is no interrupted call to restart.
        let orig_rax = u64::MAX;
        let (rip, rax) = (self.code_address(), number as u64);
        ptrace::setregs(self.pid, user_regs_struct { rip, rax, rdi, rsi, rdx, r10, orig_rax, ..self.registers })?;
        loop {
            ptrace::step(self.pid, None)?;
            match self.tracees.wait_for_stop(self.pid)? {
                Status::Standard(WaitStatus::Stopped(_, Signal::SIGTRAP)) => return Ok(()),
                Status::Standard(WaitStatus::Stopped(_, Signal::SIGSTOP)) => {}
                _ => self.intercepted.push(ptrace::getsiginfo(self.pid)?),
            }
        }
    }
}
