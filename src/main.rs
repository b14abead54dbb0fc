//! The `dbgstats` command.

fn main() -> std::process::ExitCode {
    dbgstats::run_command_line()
}
