//! The `dbgstats` command.

/// Variables and rows are millions of small allocations, made and freed on all threads.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    dbgstats::run_command_line()
}
