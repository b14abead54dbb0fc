//! Makes the gdb command line that shows a value which `verify` saw, so that a user can check a report.

use super::binary::Binary;
use super::build_recording::ObservedValue;
use super::executable::Executable;
use super::run::{Address, Launch, ModuleId, ProcessStep, Run};
use crate::dwarf::{Scalar, ScalarKind};
use crate::report::shell_line;

/// gdb and the shell that it starts set these environment variables, which moves the stack.
const SET_BY_GDB: [&str; 6] = ["LINES", "COLUMNS", "SHLVL", "PWD", "OLDPWD", "_"];

/// The command that shows `observed` for the variable called `name`. `scalar` is the number or pointer in that variable
/// that is to be printed.
pub fn command(
    executable: &Executable<'_>,
    launch: &Launch,
    run: &Run,
    name: &str,
    scalar: &Scalar,
    observed: &ObservedValue,
) -> String {
    let (moment, program) = (observed.moment, executable.binary(ModuleId::PROGRAM).module);
    let thread = run.thread(moment.thread).cloned().unwrap_or_default();
    let mut script = Script::new(executable, launch);
    // A value that is made from an address needs the same stack addresses as in our run. The wrapper that gives them
    // is `env`, which would take a program whose path holds `=` for a setting, and run nothing.
    if observed.depends_on_layout() && !program.path.to_string_lossy().contains('=') {
        script.push(restore_environment());
    }
    for (name, value) in &launch.environment {
        script.push(format!("set environment {name} {value}"));
    }
    script.go_to_module(&thread.ancestry, moment.breakpoint.module, run);

    let mut place = match by_symbol(executable, moment.breakpoint) {
        Some(place) => place,
        None => {
            // gdb can put a breakpoint at a plain address only once the program is loaded.
            script.start_at_first_instruction();
            format!("{:#x}", moment.breakpoint.offset.wrapping_add(run.load_bias))
        }
    };
    if run.has_threads() {
        place += &format!(" if $_thread == {}", thread.number_in_process);
    }
    script.push_in_c(format!("break *{place}"));
    script.run_to_hit(moment.hit);

    let mut frames_up = moment.frame;
    if let Some(anchor) = &observed.anchor
        && let Some(place) = by_symbol(executable, anchor.function)
    {
        script.push_in_c(format!("frame function *{place}"));
        frames_up -= anchor.frame;
        if frames_up > 0 {
            script.push(format!("up {frames_up}"));
        }
    } else if frames_up > 0 {
        script.push(format!("frame {frames_up}"));
    }
    script.push(print(name, scalar, observed.value));

    let program = if program.name.starts_with('-') { format!("./{}", program.name) } else { program.name.clone() };
    let options = script.commands.into_iter().flat_map(|command| ["-ex".to_owned(), command]);
    shell_line(["gdb".to_owned(), "-batch".to_owned(), program].into_iter().chain(options))
}

/// gdb commands, as they are put together.
struct Script<'a, 'p> {
    executable: &'a Executable<'p>,
    launch: &'a Launch,
    commands: Vec<String>,
    has_started: bool,
}

impl<'a, 'p> Script<'a, 'p> {
    fn new(executable: &'a Executable<'p>, launch: &'a Launch) -> Self {
        Self { executable, launch, commands: Vec::new(), has_started: false }
    }

    fn push(&mut self, command: impl Into<String>) {
        self.commands.push(command.into());
    }

    /// Adds a command that gdb must parse as C, since its Rust expressions cannot name a symbol.
    fn push_in_c(&mut self, command: String) {
        let has_rust = self.executable.build.units.iter().any(|unit| unit.language == "Rust");
        self.push(if has_rust { format!("with language c -- {command}") } else { command });
    }

    /// `verb` is `run` or `starti`.
    fn start(&mut self, verb: &str) {
        self.push("handle all nostop noprint pass");
        // The redirections would replace any arguments given by `--args`, so the arguments go here too.
        let arguments = self.launch.arguments.iter().map(|argument| argument.to_string_lossy());
        let words = shell_line([verb.into()].into_iter().chain(arguments));
        let stdin = self.launch.stdin.as_ref().map_or("/dev/null".into(), |path| path.to_string_lossy());
        self.push(format!("{words} <{} >/dev/null", shell_line([stdin])));
        self.has_started = true;
    }

    fn start_at_first_instruction(&mut self) {
        if !self.has_started {
            self.start("starti");
        }
    }

    /// Runs until the newest breakpoint or catchpoint is hit for the Nth time.
    fn run_to_hit(&mut self, hit: u32) {
        if hit > 1 {
            self.push(format!("ignore $bpnum {}", hit - 1));
        }
        if self.has_started { self.push("continue") } else { self.start("run") }
    }

    fn run_to_event(&mut self, event: &str, hit: u32) {
        self.push(format!("tcatch {event}"));
        self.run_to_hit(hit);
    }

    /// Follows these forks and execs to a process, and lets that run until gdb has the symbols of `module`, which is an
    /// executable or a shared library.
    fn go_to_module(&mut self, ancestry: &[ProcessStep], module: ModuleId, run: &Run) {
        for step in ancestry {
            match *step {
                ProcessStep::Fork(number) => self.follow_child("fork", number),
                ProcessStep::Vfork(number) => self.follow_child("vfork", number),
                ProcessStep::Exec => self.run_to_event("exec", 1),
            }
        }
        let binary = self.executable.binary(module);
        let is_library = !run.programs.contains(&binary.module.real_path);
        // A child of a fork usually has its libraries from its parent.
        if is_library && matches!(ancestry.last(), None | Some(ProcessStep::Exec)) {
            // gdb may know `libfoo.so.1.2` by the name of a link, such as `libfoo.so.1`. So only `libfoo` is matched.
            let name = binary.module.real_path.file_name().unwrap_or_default().to_string_lossy();
            let stem = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-').next();
            self.run_to_event(&format!("load /{}[^-_a-z0-9]", stem.unwrap_or_default()), 1);
        }
    }

    fn follow_child(&mut self, event: &str, number: u32) {
        self.run_to_event(event, number);
        for command in ["set follow-fork-mode child", "stepi", "set follow-fork-mode parent"] {
            self.push(command);
        }
    }
}

/// The gdb command that gives the program the environment that it had here, and so the same stack addresses.
fn restore_environment() -> String {
    let unset = SET_BY_GDB.iter().filter(|name| std::env::var_os(name).is_none()).map(|name| format!("-u{name}"));
    let set = SET_BY_GDB.iter().filter_map(|name| Some(format!("{name}={}", std::env::var(name).ok()?)));
    format!("set exec-wrapper env {}", shell_line(unset.chain(set)))
}

/// The address as an offset from a symbol, such as `parse+26`, which is right wherever the module is loaded. The
/// function's own symbol reads best, but is used only if gdb cannot take its name for another. Otherwise the offset is
/// from `_start`, or from any function whose name is unique.
fn by_symbol(executable: &Executable<'_>, place: Address) -> Option<String> {
    let (binary, address) = (executable.binary(place.module), place.offset);
    let text = &binary.machine.text;
    let is_defined_once = |name: &str| {
        let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let copies_in = |binary: &Binary<'_>| {
            // Clones such as `f.constprop.0` go by the name `f` too.
            let named = binary.machine.text.symbols.iter().filter(|it| it.name.split('.').next() == Some(name));
            named.filter(|it| binary.machine.text.is_code(it.address)).count()
        };
        is_word && executable.binaries.iter().map(copies_in).sum::<usize>() == 1
    };
    let is_in_c = executable.function_at(place).is_some_and(|it| it.entry.unit.is_c());
    let is_plain_c_name = |name: &str| is_in_c && !name.starts_with('_') && is_defined_once(name);
    let own = text.symbol_before(address).filter(|symbol| is_plain_c_name(&symbol.name));
    let start = || text.symbols.iter().find(|symbol| symbol.name == "_start");
    let any_unique =
        || text.symbols.iter().find(|it| binary.function_at(it.address).is_some() && is_defined_once(&it.name));
    let symbol = own.or_else(start).or_else(any_unique)?;
    Some(format!("{}{:+}", symbol.name, address.wrapping_sub(symbol.address).cast_signed()))
}

/// The `print` command for a scalar, with the format in which gdb prints the value as our report does.
fn print(variable: &str, scalar: &Scalar, value: u128) -> String {
    let mut expression = variable.to_owned();
    for member in &scalar.members {
        if member.starts_with('[') {
            expression += member;
            continue;
        }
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
