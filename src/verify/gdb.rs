//! The command line with which gdb shows a value that we saw.

use super::binary::Binary;
use super::run::Launch;
use super::shown::{Glimpse, Sighting};
use crate::dwarf::{Scalar, ScalarKind};
use crate::report::shell_line;

/// gdb and the shell that it starts set these, which moves the stack.
const DISTURBED: [&str; 6] = ["LINES", "COLUMNS", "SHLVL", "PWD", "OLDPWD", "_"];

/// `bias` is where the program was loaded.
pub fn command(
    binary: &Binary<'_>,
    launch: &Launch,
    bias: u64,
    sighting: &Sighting,
    glimpse: &Glimpse,
    name: &str,
) -> String {
    let (moment, mut commands) = (glimpse.moment, Vec::new());
    // env would take a path that holds `=` for a setting, and run nothing.
    if glimpse.moves() && !binary.path.to_string_lossy().contains('=') {
        let unset = DISTURBED.iter().filter(|name| std::env::var_os(name).is_none()).map(|name| format!("-u{name}"));
        let set = DISTURBED.iter().filter_map(|name| Some(format!("{name}={}", std::env::var(name).ok()?)));
        commands.push(format!("set exec-wrapper env {}", shell_line(unset.chain(set))));
    }
    match by_symbol(binary, moment.breakpoint) {
        // Rust's expressions cannot name a symbol.
        Some(place) if binary.build.units.iter().any(|unit| unit.language == "Rust") => {
            commands.push(format!("with language c -- break *{place}"))
        }
        Some(place) => commands.push(format!("break *{place}")),
        None => commands.extend(["starti".into(), format!("break *{:#x}", moment.breakpoint.wrapping_add(bias))]),
    }
    commands.extend((moment.hit > 1).then(|| format!("ignore 1 {}", moment.hit - 1)));
    let arguments = launch.arguments.iter().map(|argument| argument.to_string_lossy());
    let stdin = launch.stdin.as_ref().map_or("/dev/null".into(), |path| path.to_string_lossy());
    commands.push("handle all nostop noprint pass".into());
    // Anything after `run` takes the place of `--args`.
    let run = ["run".into()].into_iter().chain(arguments);
    commands.push(format!("{} <{} >/dev/null", shell_line(run), shell_line([stdin])));
    commands.extend((moment.frame > 0).then(|| format!("frame {}", moment.frame)));
    commands.push(print(name, &sighting.scalar, glimpse.value));

    let program = if binary.name.starts_with('-') { format!("./{}", binary.name) } else { binary.name.clone() };
    let options = commands.into_iter().flat_map(|command| ["-ex".to_owned(), command]);
    shell_line(["gdb".to_owned(), "-batch".to_owned(), program].into_iter().chain(options))
}

/// The address by a symbol that has one meaning, which holds wherever the program is loaded.
fn by_symbol(binary: &Binary<'_>, address: u64) -> Option<String> {
    let symbols = &binary.machine.text.symbols;
    let is_usable = |name: &str| {
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') && !name.starts_with('_');
        is_plain && symbols.iter().filter(|it| it.name.split('.').next() == Some(name)).count() == 1
    };
    let is_in_c = binary.function_at(address).and_then(|id| binary.function(id)).is_some_and(|it| it.entry.unit.is_c());
    let own = binary.machine.text.symbol_before(address).filter(|symbol| is_in_c && is_usable(&symbol.name));
    let symbol = own.or_else(|| symbols.iter().find(|symbol| symbol.name == "_start"))?;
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
