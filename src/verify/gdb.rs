//! The command line with which gdb shows a value that we saw.

use super::binary::Binary;
use super::build_recording::ObservedValue;
use super::run::Launch;
use crate::dwarf::{Scalar, ScalarKind};
use crate::report::shell_line;

/// gdb and the shell that it starts set these environment variables, which moves the stack.
const SET_BY_GDB: [&str; 6] = ["LINES", "COLUMNS", "SHLVL", "PWD", "OLDPWD", "_"];

/// The command that shows `observed` for this scalar of the variable called `name`.
pub fn command(
    binary: &Binary<'_>,
    launch: &Launch,
    load_bias: u64,
    name: &str,
    scalar: &Scalar,
    observed: &ObservedValue,
) -> String {
    let (moment, mut commands) = (observed.moment, Vec::new());
    // `env` would take a program whose path holds `=` for a setting, and run nothing.
    if observed.depends_on_layout() && !binary.path.to_string_lossy().contains('=') {
        commands.push(restore_environment());
    }
    match by_symbol(binary, moment.breakpoint) {
        // gdb's Rust expressions cannot name a symbol.
        Some(place) if binary.build.units.iter().any(|unit| unit.language == "Rust") => {
            commands.push(format!("with language c -- break *{place}"))
        }
        Some(place) => commands.push(format!("break *{place}")),
        None => commands.extend(["starti".into(), format!("break *{:#x}", moment.breakpoint.wrapping_add(load_bias))]),
    }
    if moment.hit > 1 {
        commands.push(format!("ignore 1 {}", moment.hit - 1));
    }
    commands.push("handle all nostop noprint pass".into());
    // The redirections after `run` would replace any arguments given by `--args`, so the arguments go here too.
    let arguments = launch.arguments.iter().map(|argument| argument.to_string_lossy());
    let run = ["run".into()].into_iter().chain(arguments);
    let stdin = launch.stdin.as_ref().map_or("/dev/null".into(), |path| path.to_string_lossy());
    commands.push(format!("{} <{} >/dev/null", shell_line(run), shell_line([stdin])));
    if moment.frame > 0 {
        commands.push(format!("frame {}", moment.frame));
    }
    commands.push(print(name, scalar, observed.value));

    let program = if binary.name.starts_with('-') { format!("./{}", binary.name) } else { binary.name.clone() };
    let options = commands.into_iter().flat_map(|command| ["-ex".to_owned(), command]);
    shell_line(["gdb".to_owned(), "-batch".to_owned(), program].into_iter().chain(options))
}

/// The gdb command that gives the program the environment that it had here, and so the same stack addresses.
fn restore_environment() -> String {
    let unset = SET_BY_GDB.iter().filter(|name| std::env::var_os(name).is_none()).map(|name| format!("-u{name}"));
    let set = SET_BY_GDB.iter().filter_map(|name| Some(format!("{name}={}", std::env::var(name).ok()?)));
    format!("set exec-wrapper env {}", shell_line(unset.chain(set)))
}

/// The address as an offset from a symbol, which is right wherever the program is loaded. That is the function's own
/// symbol if gdb cannot mistake its name, and otherwise `_start`.
fn by_symbol(binary: &Binary<'_>, address: u64) -> Option<String> {
    let text = &binary.machine.text;
    let is_unambiguous = |name: &str| {
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') && !name.starts_with('_');
        // Clones such as `f.constprop.0` go by the name `f` too.
        is_plain && text.symbols.iter().filter(|it| it.name.split('.').next() == Some(name)).count() == 1
    };
    let is_in_c = binary.function_at(address).and_then(|id| binary.function(id)).is_some_and(|it| it.entry.unit.is_c());
    let symbol = match text.symbol_before(address) {
        Some(own) if is_in_c && is_unambiguous(&own.name) => own,
        _ => text.symbols.iter().find(|symbol| symbol.name == "_start")?,
    };
    Some(format!("{}{:+}", symbol.name, address.wrapping_sub(symbol.address).cast_signed()))
}

fn print(variable: &str, scalar: &Scalar, value: u128) -> String {
    let mut expression = variable.to_owned();
    for member in &scalar.members {
        // gdb would read `.0.1` as a float.
        let follows_number =
            expression.rsplit('.').next().is_some_and(|last| last.starts_with(|c: char| c.is_ascii_digit()));
        expression = if follows_number { format!("({expression}).{member}") } else { format!("{expression}.{member}") };
    }
    let format = match &scalar.kind {
        ScalarKind::Pointer => "/x ",
        ScalarKind::Reference => "/x &",
        ScalarKind::Float => " ",
        _ if scalar.name_of(value).is_some() => " ",
        _ if scalar.is_signed() => "/d ",
        _ => "/u ",
    };
    format!("print{format}{expression}")
}
