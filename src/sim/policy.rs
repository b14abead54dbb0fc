//! A *policy* says how the simulated compiler treats debug info: which salvage rules it has, and how its back end
//! follows variables. The user writes one as a preset followed by changes, as in `llvm-22,-xor,+udiv,max-operands=4`.

use std::fmt;
use std::str::FromStr;

use super::salvage::{RULES, RuleSet, Rules};

/// One version of the compiler's debug-info handling.
#[derive(Clone, Debug)]
pub struct Policy {
    text: String,
    pub rules: Rules,
    pub lowering: Lowering,
}

/// The settings that act after the IR passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lowering {
    pub isel_salvage: IselSalvage,
    pub tracker: Tracker,
    pub entry_values: bool,
    /// Whether a value that reduces to a register or to memory is written as that location, so that a debugger can
    /// assign to it.
    pub direct: bool,
    pub hoist_location: HoistLocation,
    /// The most spill slots that are tracked in one function.
    pub max_slots: usize,
}

impl Lowering {
    /// What LLVM 22 does on x86-64.
    pub const LLVM: Self = Self {
        isel_salvage: IselSalvage::Single,
        tracker: Tracker::InstrRef,
        entry_values: true,
        direct: false,
        hoist_location: HoistLocation::Load,
        max_slots: 250,
    };
}

/// How instruction selection salvages a debug record whose value it folds away: not at all, only where the result has a
/// single operand, or also with a `DIArgList`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IselSalvage {
    None,
    Single,
    Variadic,
}

/// Which of LLVM's LiveDebugValues implementations follows variables through the machine code, if any does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tracker {
    None,
    Varloc,
    InstrRef,
}

/// The line of an extension that is fused into its load: the extension's own, the load's, or line 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HoistLocation {
    Keep,
    Load,
    Zero,
}

pub struct Preset {
    pub name: &'static str,
    pub description: &'static str,
    /// The changes that make this preset out of a policy with no rules.
    pub changes: &'static str,
}

pub const PRESETS: &[Preset] = &[
    Preset { name: "none", description: "no salvage", changes: "" },
    Preset { name: "add-or", description: "LLVM in early 2018", changes: "+add,+or,+gep,+noop-cast,+load" },
    Preset {
        name: "binops",
        description: "that, with the binary operations added in 2018",
        changes: "+add,+or,+gep,+noop-cast,+load,+xor,+sub,+mul,+sdiv,+srem,+shifts",
    },
    Preset { name: "llvm-22", description: "what LLVM 22 does, wrong values included", changes: "+llvm" },
    Preset {
        name: "exact",
        description: "salvages more than LLVM, and is right at every width",
        changes: "+llvm,+udiv,+urem,+select,+freeze,arithmetic=exact,max-elements=256",
    },
];

/// Names for several rules at once. `llvm` stands for all of LLVM 22's.
pub const GROUPS: &[(&str, &[&str])] =
    &[("offsets", &["add", "sub", "gep"]), ("shifts", &["shl", "lshr", "ashr"]), ("casts", &["trunc", "zext", "sext"])];

pub struct Setting {
    pub name: &'static str,
    pub values: &'static str,
    pub description: &'static str,
    /// Applies a value to a policy. Returns `None` if the value is not one of `values`.
    set: fn(&mut Policy, &str) -> Option<()>,
}

pub const SETTINGS: &[Setting] = &[
    Setting {
        name: "arithmetic",
        values: "llvm|exact",
        description: "whether expressions mask and extend narrow values",
        set: |policy, value| choose(&mut policy.rules.exact, value, &[("llvm", false), ("exact", true)]),
    },
    Setting {
        name: "max-operands",
        values: "1..=1024",
        description: "the most values in one record; LLVM allows 16",
        set: |policy, value| within(value, 1..=1024).map(|limit| policy.rules.max_operands = Some(limit)),
    },
    Setting {
        name: "max-elements",
        values: "0..=4096",
        description: "the longest expression; LLVM allows 128",
        set: |policy, value| within(value, 0..=4096).map(|limit| policy.rules.max_elements = Some(limit)),
    },
    Setting {
        name: "by-twins",
        values: "RULE",
        description: "simulate --opt: throws away what LLVM salvaged by this rule and has twins do it, to test them",
        set: |policy, value| {
            rules_named(value).ok().map(|named| policy.rules.by_twins = policy.rules.by_twins.with(named))
        },
    },
    Setting {
        name: "isel-salvage",
        values: "none|single|variadic",
        description: "simulate: how records of values that instruction selection folds are salvaged; LLVM does single",
        set: |policy, value| choose(&mut policy.lowering.isel_salvage, value, &ISEL_SALVAGES),
    },
    Setting {
        name: "tracker",
        values: "none|varloc|instr-ref",
        description: "simulate: how variables are followed through machine code; LLVM uses instr-ref; varloc needs llc",
        set: |policy, value| choose(&mut policy.lowering.tracker, value, &TRACKERS),
    },
    Setting {
        name: "max-slots",
        values: "0..=65536",
        description: "simulate: the most spill slots that instr-ref tracks; LLVM allows 250",
        set: |policy, value| within(value, 0..=65536).map(|limit| policy.lowering.max_slots = limit),
    },
    Setting {
        name: "entry-values",
        values: "on|off",
        description: "simulate: whether a lost parameter falls back on its value at entry; on in LLVM",
        set: |policy, value| choose(&mut policy.lowering.entry_values, value, &ON_OFF),
    },
    Setting {
        name: "direct",
        values: "on|off",
        description: "simulate: whether a value that reduces to a register or to memory can be assigned to; off in LLVM",
        set: |policy, value| choose(&mut policy.lowering.direct, value, &ON_OFF),
    },
    Setting {
        name: "hoist-location",
        values: "keep|load|zero",
        description: "simulate: the line of an extension that is fused into its load; LLVM takes the load's",
        set: |policy, value| choose(&mut policy.lowering.hoist_location, value, &HOIST_LOCATIONS),
    },
];

const ON_OFF: [(&str, bool); 2] = [("on", true), ("off", false)];
const ISEL_SALVAGES: [(&str, IselSalvage); 3] =
    [("none", IselSalvage::None), ("single", IselSalvage::Single), ("variadic", IselSalvage::Variadic)];
const TRACKERS: [(&str, Tracker); 3] =
    [("none", Tracker::None), ("varloc", Tracker::Varloc), ("instr-ref", Tracker::InstrRef)];
const HOIST_LOCATIONS: [(&str, HoistLocation); 3] =
    [("keep", HoistLocation::Keep), ("load", HoistLocation::Load), ("zero", HoistLocation::Zero)];

fn choose<T: Copy>(setting: &mut T, value: &str, choices: &[(&str, T)]) -> Option<()> {
    let &(_, chosen) = choices.iter().find(|(name, _)| *name == value)?;
    *setting = chosen;
    Some(())
}

fn within(value: &str, range: std::ops::RangeInclusive<usize>) -> Option<usize> {
    value.parse().ok().filter(|number| range.contains(number))
}

fn rules_named(name: &str) -> Result<RuleSet, String> {
    if name == "llvm" {
        return Ok(RuleSet::llvm());
    }
    let members = match GROUPS.iter().find(|(group, _)| *group == name) {
        Some((_, members)) => members,
        None => std::slice::from_ref(&name),
    };
    RuleSet::named(members).ok_or_else(|| {
        let known = RULES.iter().map(|rule| rule.name).chain(GROUPS.iter().map(|&(group, _)| group));
        unknown("rule", name, known)
    })
}

fn unknown<'n>(what: &str, name: &str, known: impl Iterator<Item = &'n str>) -> String {
    format!("there is no {what} `{name}`; choose from {}", known.collect::<Vec<_>>().join(", "))
}

impl Policy {
    /// Whether the user gave this setting a value, even if it is the preset's.
    pub fn sets(&self, setting: &str) -> bool {
        self.text.split(',').filter_map(|change| change.split_once('=')).any(|(name, _)| name.trim() == setting)
    }

    /// Whether it has a setting that only the model, the simulator's own back end, can honour.
    pub fn needs_model(&self) -> bool {
        self.setting_that_llc_lacks().is_some()
    }

    /// Whether it has a setting that only llc can honour.
    pub fn needs_llc(&self) -> bool {
        self.lowering.tracker == Tracker::Varloc
    }

    /// The first of its settings that llc has no flag for, in words.
    pub fn setting_that_llc_lacks(&self) -> Option<&'static str> {
        let (own, llvm) = (self.lowering, Lowering::LLVM);
        let settings = [
            (own.isel_salvage != llvm.isel_salvage, "any `isel-salvage` but `single`"),
            (own.tracker == Tracker::None, "`tracker=none`"),
            (own.direct != llvm.direct, "`direct=on`"),
            (own.hoist_location != llvm.hoist_location, "any `hoist-location` but `load`"),
        ];
        settings.into_iter().find(|&(is_asked, _)| is_asked).map(|(_, setting)| setting)
    }

    fn change(&mut self, change: &str) -> Result<(), String> {
        if let Some(name) = change.strip_prefix('+') {
            self.rules.set = self.rules.set.with(rules_named(name)?);
        } else if let Some(name) = change.strip_prefix('-') {
            self.rules.set = self.rules.set.without(rules_named(name)?);
        } else if let Some((name, value)) = change.split_once('=') {
            let (name, value) = (name.trim(), value.trim());
            let setting = SETTINGS.iter().find(|setting| setting.name == name);
            let setting =
                setting.ok_or_else(|| unknown("setting", name, SETTINGS.iter().map(|setting| setting.name)))?;
            (setting.set)(self, value).ok_or_else(|| format!("`{name}` takes {}, not `{value}`", setting.values))?;
        } else if !change.is_empty() {
            return Err(format!("`{change}` is not a change; write +RULE, -RULE or SETTING=VALUE after the preset"));
        }
        Ok(())
    }
}

impl FromStr for Policy {
    type Err = String;

    /// Changes without a preset apply to `llvm-22`.
    fn from_str(text: &str) -> Result<Self, String> {
        let mut parts: Vec<_> = text.split(',').map(str::trim).collect();
        if parts[0].starts_with(['+', '-']) || parts[0].contains('=') {
            parts.insert(0, "llvm-22");
        }
        let preset = PRESETS.iter().find(|preset| preset.name == parts[0]);
        let preset = preset.ok_or_else(|| unknown("preset", parts[0], PRESETS.iter().map(|preset| preset.name)))?;
        let mut policy = Self { text: parts.join(","), rules: Rules::default(), lowering: Lowering::LLVM };
        preset.changes.split(',').chain(parts[1..].iter().copied()).try_for_each(|change| policy.change(change))?;
        Ok(policy)
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}
