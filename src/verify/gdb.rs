//! The command line with which gdb shows a value that we saw.

use super::binary::Binary;
use super::build_recording::ObservedValue;
use super::executable::Executable;
use super::run::{Address, Descent, Launch, ModuleId, Run};
use crate::dwarf::{Scalar, ScalarKind};
use crate::report::shell_line;

/// gdb and the shell that it starts set these environment variables, which moves the stack.
const SET_BY_GDB: [&str; 6] = ["LINES", "COLUMNS", "SHLVL", "PWD", "OLDPWD", "_"];

/// The command that shows `observed` for this scalar of the variable called `name`.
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
    // `env` would take a program whose path holds `=` for a setting, and run nothing.
    if observed.depends_on_layout() && !program.path.to_string_lossy().contains('=') {
        script.push(restore_environment());
    }
    for (name, value) in &launch.environment {
        script.push(format!("set environment {name} {value}"));
    }
    script.go_to_module(&thread.descent, moment.breakpoint.module, run);

    let mut place = by_symbol(executable, moment.breakpoint).unwrap_or_else(|| {
        script.start_at_first_instruction();
        format!("{:#x}", moment.breakpoint.offset.wrapping_add(run.load_bias))
    });
    if run.has_threads() {
        place += &format!(" if $_thread == {}", thread.number_in_process);
    }
    script.push_in_c(format!("break *{place}"));
    script.run_to_hit(moment.hit);

    let mut frames_up = moment.frame;
    if let Some(landmark) = &observed.landmark
        && let Some(place) = by_symbol(executable, landmark.function)
    {
        script.push_in_c(format!("frame function *{place}"));
        frames_up -= landmark.frame;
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

    /// gdb's Rust expressions cannot name a symbol.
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

    /// Goes to the process with this descent, and on until it has the module's symbols.
    fn go_to_module(&mut self, descent: &[Descent], module: ModuleId, run: &Run) {
        for step in descent {
            match *step {
                Descent::Fork(number) => self.follow_child("fork", number),
                Descent::Vfork(number) => self.follow_child("vfork", number),
                Descent::Exec => self.run_to_event("exec", 1),
            }
        }
        let binary = self.executable.binary(module);
        let is_library = !run.programs.contains(&binary.module.real_path);
        // A child of a fork usually has its libraries from its parent.
        if is_library && matches!(descent.last(), None | Some(Descent::Exec)) {
            // gdb knows a library by the name of the link to it, which has less of its version.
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

/// The address as an offset from a symbol, which is right wherever the module is loaded. That is the function's own
/// symbol if gdb cannot mistake its name. Otherwise it is `_start`, or a function that no other module has.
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
    let own =
        text.symbol_before(address).filter(|own| is_in_c && !own.name.starts_with('_') && is_defined_once(&own.name));
    let start = || text.symbols.iter().find(|symbol| symbol.name == "_start");
    let any = || text.symbols.iter().find(|it| binary.function_at(it.address).is_some() && is_defined_once(&it.name));
    let symbol = own.or_else(start).or_else(any)?;
    Some(format!("{}{:+}", symbol.name, address.wrapping_sub(symbol.address).cast_signed()))
}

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
