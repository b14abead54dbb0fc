//! What gdb really shows, on either processor.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::{Folder, repository};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Processor {
    X86_64,
    Aarch64,
}

pub const PROCESSORS: [Processor; 2] = [Processor::X86_64, Processor::Aarch64];

impl Processor {
    pub fn gcc(self) -> &'static str {
        if self == Self::X86_64 { "gcc -no-pie" } else { "aarch64-linux-gnu-gcc -no-pie" }
    }

    pub fn clang(self) -> &'static str {
        if self == Self::X86_64 { "clang-22 -no-pie" } else { "clang-22 -no-pie --target=aarch64-linux-gnu" }
    }
}

/// One frame of the machine, which gdb met at a breakpoint or in the backtrace from one.
#[derive(Debug, Deserialize)]
pub struct Seen {
    pub address: u64,
    pub is_caller: bool,
    /// With those inlined into it, innermost first.
    pub frames: Vec<SeenFrame>,
}

#[derive(Debug, Deserialize)]
pub struct SeenFrame {
    /// The line that declares its function.
    pub line: u64,
    pub variables: Vec<SeenVariable>,
}

#[derive(Debug, Deserialize)]
pub struct SeenVariable {
    pub name: String,
    pub line: u64,
    pub value: String,
}

impl SeenVariable {
    /// False for an empty class or a unit type, which gdb prints without looking at its location.
    pub fn has_data(&self) -> bool {
        let has_member = self.value.split("= ").skip(1).any(|member| !member.starts_with('{'));
        has_member || !(self.value.ends_with(['}', ')']) || self.value.starts_with(char::is_alphabetic))
    }

    /// Whether gdb shows nothing of it, not even one member.
    pub fn has_failed(&self) -> bool {
        let value = self.value.trim_start_matches("<synthetic pointer> ");
        let has_member = value.split("= ").skip(1).any(|member| !member.starts_with(['{', '<']));
        value.starts_with("<error") || value.contains("<optimized out>") && !has_member
    }
}

impl Seen {
    /// The place, as `explain` takes it.
    pub fn place(&self) -> String {
        format!("{:#x}{}", self.address, if self.is_caller { " --caller" } else { "" })
    }

    pub fn variable(&self, name: &str) -> Option<&SeenVariable> {
        self.frames.iter().flat_map(|frame| &frame.variables).find(|variable| variable.name == name)
    }
}

/// The addresses at which rows of the line table of `program` start.
pub fn row_addresses(folder: &Folder) -> BTreeSet<u64> {
    let table = folder.sh("llvm-dwarfdump --debug-line program");
    let rows = table.lines().filter(|line| !line.contains("end_sequence"));
    let addresses = rows.filter_map(|line| u64::from_str_radix(line.strip_prefix("0x")?.split(' ').next()?, 16).ok());
    // Those of discarded code are small.
    addresses.filter(|&address| address > 0x10_0000).collect()
}

/// Runs `program`, stopping once at each of these addresses that it reaches.
pub fn frames_in_gdb(folder: &Folder, processor: Processor, arguments: &str, addresses: &BTreeSet<u64>) -> Vec<Seen> {
    folder.write("addresses", String::from_iter(addresses.iter().map(|address| format!("{address:#x}\n"))));
    folder.write("start.gdb", format!("starti {arguments}"));
    let (gdb, script) = ("-nx -batch -iex 'set debuginfod enabled off'", repository().join("tests/data/stops.py"));
    folder.sh(&match processor {
        Processor::X86_64 => format!("gdb {gdb} -x start.gdb -x {} program", script.display()),
        Processor::Aarch64 => format!(
            "rm -f socket; qemu-aarch64 -L /usr/aarch64-linux-gnu -g socket program > /dev/null 2>&1 & trap 'kill $! || true' EXIT
             until [ -S socket ]; do kill -0 $!; sleep 0.05; done
             gdb-multiarch {gdb} -ex 'set sysroot /usr/aarch64-linux-gnu' -ex 'target remote socket' -x {} program",
            script.display()
        ),
    });
    serde_json::from_str(&folder.read("seen.json")).unwrap()
}
