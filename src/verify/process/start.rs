//! Starting a program so that it can be traced, and reading its output.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use nix::libc;
use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::sys::personality::{self, Persona};
use nix::sys::ptrace;
use nix::unistd::Pid;

use crate::verify::run::{Launch, OutputDigest};

const THIS_THREAD: Pid = Pid::from_raw(0);
const PTRACE_HINT: &str = "; verify needs ptrace. In Docker, add --cap-add=SYS_PTRACE; elsewhere, allow it in the \
    seccomp profile, and set kernel.yama.ptrace_scope to 0 or 1";

/// Keeps this thread, and so the program that it starts, on the processor where it is now.
///
/// We and the program never run at once. Waking an idle processor at each stop would take as long as all the other
/// work.
pub struct PinnedToCpu {
    allowed_before: CpuSet,
}

impl PinnedToCpu {
    /// Returns None where pinning is forbidden, which only makes the run slower.
    pub fn enter() -> Option<Self> {
        let allowed_before = sched_getaffinity(THIS_THREAD).ok()?;
        let mut only_current = CpuSet::new();
        only_current.set(sched_getcpu().ok()?).ok()?;
        sched_setaffinity(THIS_THREAD, &only_current).ok()?;
        Some(Self { allowed_before })
    }
}

impl Drop for PinnedToCpu {
    fn drop(&mut self) {
        _ = sched_setaffinity(THIS_THREAD, &self.allowed_before);
    }
}

pub fn spawn(program: &Path, launch: &Launch, has_fixed_layout: bool) -> io::Result<Child> {
    let mut command = Command::new(program);
    // In a group of its own, it does not get the terminal's Ctrl-C, and cannot signal ours.
    command.arg0(&launch.argv0).args(&launch.arguments).process_group(0);
    command.envs(launch.environment.iter().cloned());
    if let Some(folder) = &launch.folder {
        command.current_dir(folder);
    }
    command.stdin(match &launch.stdin {
        Some(path) => Stdio::from(File::open(path)?),
        None => Stdio::null(),
    });
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let prepare = move || {
        // A container may forbid this. `has_fixed_layout` tells afterwards.
        _ = personality::get().and_then(|mut persona| {
            persona.set(Persona::ADDR_NO_RANDOMIZE, has_fixed_layout);
            personality::set(persona)
        });
        Ok(ptrace::traceme()?)
    };
    // SAFETY: between fork and exec, `prepare` only makes system calls. It takes no lock and allocates nothing.
    #[allow(unsafe_code)]
    unsafe {
        command.pre_exec(prepare)
    };
    command.spawn().map_err(|cause| {
        let is_forbidden = cause.raw_os_error() == Some(libc::EPERM);
        let hint = if is_forbidden { PTRACE_HINT } else { "" };
        io::Error::other(format!("cannot be run: {cause}{hint}"))
    })
}

/// Whether the process's addresses are the same in every run.
pub fn has_fixed_layout(pid: Pid) -> bool {
    let text = std::fs::read_to_string(format!("/proc/{pid}/personality")).unwrap_or_default();
    i32::from_str_radix(text.trim(), 16).is_ok_and(|flags| flags & Persona::ADDR_NO_RANDOMIZE.bits() != 0)
}

/// Reads the stream to its end. The hashes of its lines are added up, so their order makes no difference to the sums.
pub fn digest(mut stream: impl Read) -> OutputDigest {
    const ODD_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
    let mix = |hash: u64, byte: u8| (hash.rotate_left(23) ^ u64::from(byte)).wrapping_mul(ODD_MULTIPLIER);
    let mut digest = OutputDigest::default();
    let mut checksum = crc32fast::Hasher::new();
    let mut buffer = [0; 1 << 14];
    // The hashes of the current line so far.
    let (mut with_digits, mut without_digits) = (0, 0);
    while let Ok(length @ 1..) = stream.read(&mut buffer) {
        checksum.update(&buffer[..length]);
        digest.bytes += length as u64;
        for &byte in &buffer[..length] {
            with_digits = mix(with_digits, byte);
            if !byte.is_ascii_digit() {
                without_digits = mix(without_digits, byte);
            }
            if byte == b'\n' {
                digest.of_lines = digest.of_lines.wrapping_add(std::mem::take(&mut with_digits));
                digest.of_lines_without_digits =
                    digest.of_lines_without_digits.wrapping_add(std::mem::take(&mut without_digits));
            }
        }
    }
    // The last line may lack its newline.
    OutputDigest {
        bytes: digest.bytes,
        checksum: checksum.finalize(),
        of_lines: digest.of_lines.wrapping_add(with_digits),
        of_lines_without_digits: digest.of_lines_without_digits.wrapping_add(without_digits),
    }
}
