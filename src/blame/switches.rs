//! Trying the compiler's own debug-info switches, since losses that show in different passes can share one cause.
//!
//! A *switch* is an option such as assignment tracking, which changes how the compiler follows variables. The *lines at
//! stake* are the source lines at which losing the variable matters.

use crate::blame::measurement::Measurement;
use crate::blame::outcome::Blame;
use crate::blame::passes::PassStage;
use crate::blame::unit::TranslationUnit;
use crate::compiler::Compiler;
use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SwitchEffect {
    /// The variable is back at half the lines at stake, or more. If no line is at stake, half its missing bytes are
    /// back.
    BringsBack,
    TooLittle,
    /// The compiler does not take the switch, or fails with it.
    NotMeasured,
}

pub struct SwitchTrial {
    pub name: &'static str,
    /// What is added to the command.
    pub arguments: Vec<String>,
    pub measurement: Option<Measurement>,
    pub lines_regained: u64,
    pub effect: SwitchEffect,
}

/// The switches to try, by name. Assignment tracking and instruction referencing are set to the opposite of what the
/// command has. The others are left out if the command has them already.
pub fn switches(unit: &TranslationUnit<'_>) -> Result<Vec<(&'static str, Vec<String>)>> {
    let command = &unit.command;
    // What follows the last mention of an option in the command.
    let setting = |option: &str| command.arguments().iter().rev().find_map(|it| Some(it.split_once(option)?.1));
    let words = |words: &[&str]| words.iter().map(|&word| word.to_owned()).collect();
    let tracking = match setting("experimental-assignment-tracking=") {
        Some("disabled") => {
            ("assignment tracking on", words(&["-Xclang", "-fexperimental-assignment-tracking=forced"]))
        }
        _ => ("assignment tracking off", words(&["-Xclang", "-fexperimental-assignment-tracking=disabled"])),
    };
    // LLVM uses instruction referencing by default only for x86-64.
    let optimised = unit.optimised()?;
    let mut selectors = optimised.log.passes.iter().filter(|pass| pass.stage == PassStage::InstructionSelection);
    let is_x86 = selectors.any(|pass| pass.name.to_lowercase().starts_with("x86"));
    let is_on = match setting("experimental-debug-variable-locations") {
        Some("=false" | "=0") => false,
        Some(_) => true,
        None => is_x86,
    };
    let referencing = (
        if is_on { "instruction referencing off" } else { "instruction referencing on" },
        command.for_llvm(&[&format!("-experimental-debug-variable-locations={}", !is_on)]),
    );
    let mut switches = match command.compiler() {
        Compiler::Clang => vec![tracking, referencing, ("extended liveness", words(&["-fextend-variable-liveness"]))],
        Compiler::Rustc | Compiler::Llc => vec![referencing],
        Compiler::Gcc => vec![("unlimited variable tracking", words(&["--param=max-vartrack-size=0"]))],
        Compiler::Opt => Vec::new(),
    };
    switches.retain(|(_, arguments)| !matches!(&arguments[..], [only] if command.arguments().contains(only)));
    Ok(switches)
}

pub fn try_on(unit: &TranslationUnit<'_>, blame: &Blame) -> Result<Vec<SwitchTrial>> {
    let at_stake = &blame.lines_at_stake;
    let mut trials = Vec::new();
    for (name, arguments) in switches(unit)? {
        unit.scratch.announce(format!("Compiling {} with {name}", unit.name()));
        let compiled = unit.build(&arguments)?;
        let Ok(build) = &compiled.product else {
            let effect = SwitchEffect::NotMeasured;
            trials.push(SwitchTrial { name, arguments, measurement: None, lines_regained: 0, effect });
            continue;
        };
        let measurement = blame.subject.read(build);
        let regained = at_stake.iter().filter(|&&line| measurement.has_at(line)).count();
        let is_back = if at_stake.is_empty() {
            measurement.regains_half_of_loss_in(blame.optimised())
        } else {
            2 * regained >= at_stake.len()
        };
        let effect = if is_back { SwitchEffect::BringsBack } else { SwitchEffect::TooLittle };
        let lines_regained = regained as u64;
        trials.push(SwitchTrial { name, arguments, measurement: Some(measurement), lines_regained, effect });
    }
    Ok(trials)
}
