//! Random LLVM 22 modules full of dead instructions. Each instruction has a variable of its own.
//!
//! A function is a few chains of steps. Which step fits depends on the type that the last one gave, so each is drawn
//! for every type. An [`Index`] picks among the values that exist by then, and stays valid as the rest shrinks.

use std::fmt::Write;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::support::random::Text;

const WIDTHS: [u32; 5] = [1, 8, 32, 64, 128];
const BINARY: [&str; 13] =
    ["add", "sub", "mul", "sdiv", "udiv", "srem", "urem", "and", "or", "xor", "shl", "lshr", "ashr"];
const PREDICATES: [&str; 10] = ["eq", "ne", "ugt", "uge", "ult", "ule", "sgt", "sge", "slt", "sle"];

#[derive(Clone, Debug)]
enum Body {
    /// Each chain starts from a parameter, or from an earlier result.
    Chains(Vec<(Index, Vec<Step>)>),
    TooManyOperands,
    TooManyElements,
}

#[derive(Clone, Debug)]
struct Step {
    on_integer: OnInteger,
    on_pointer: OnPointer,
    /// For a `double`, which is otherwise cast to an integer.
    adds: bool,
    /// The other values that it uses.
    others: [Index; 2],
    record: Record,
}

#[derive(Clone, Debug)]
enum OnInteger {
    Binary { op: &'static str, flag: &'static str, operands: Operands },
    Resize { to: Index, extension: &'static str },
    Compare(&'static str, Operands),
    ToPointer,
    Select,
    Freeze,
    ToDouble,
}

#[derive(Clone, Debug)]
struct Operands {
    order: [Operand; 2],
    constant: Index,
    /// One of the choices for the constant, cut to its width.
    arbitrary: i128,
}

#[derive(Clone, Copy, Debug)]
enum Operand {
    Previous,
    Constant,
    Other,
}

#[derive(Clone, Debug)]
enum OnPointer {
    /// `$i` in the indices is a value of `index_type`, and `$j` one of 64 bits.
    Gep {
        flags: &'static str,
        source: &'static str,
        indices: String,
        index_type: &'static str,
    },
    ToInteger(u32),
    Load(u32),
    Compare {
        predicate: &'static str,
        with_null: bool,
    },
}

#[derive(Clone, Copy, Debug)]
enum Record {
    Plain,
    Fragment { is_high: bool },
    Declare,
    Deref,
}

fn operands() -> impl Strategy<Value = Operands> {
    use Operand::{Constant, Other, Previous};
    let rarer = select(&[[Constant, Previous], [Previous, Other], [Other, Previous], [Previous, Previous]]);
    (prop_oneof![3 => Just([Previous, Constant]), 4 => rarer], any::<Index>(), any::<i128>())
        .prop_map(|(order, constant, arbitrary)| Operands { order, constant, arbitrary })
}

fn on_integer() -> impl Strategy<Value = OnInteger> {
    prop_oneof![
        12 => (select(&BINARY), select(&["", "", "nsw ", "nuw "]), operands())
            .prop_map(|(op, flag, operands)| OnInteger::Binary { op, flag, operands }),
        4 => (any::<Index>(), select(&["zext", "sext"])).prop_map(|(to, extension)| OnInteger::Resize { to, extension }),
        2 => (select(&PREDICATES), operands()).prop_map(|(predicate, operands)| OnInteger::Compare(predicate, operands)),
        2 => select(&[OnInteger::ToPointer, OnInteger::Select, OnInteger::Freeze, OnInteger::ToDouble]),
    ]
}

fn on_pointer() -> impl Strategy<Value = OnPointer> {
    let shape = prop_oneof![
        (-40..40).prop_map(|offset| ("i8", format!("i64 {offset}"))),
        (-2..3, 0..5).prop_map(|(element, field)| ("%S", format!("i64 {element}, i32 {field}"))),
        (0..3).prop_map(|field| ("%P", format!("i32 0, i32 {field}"))),
        (0..4).prop_map(|row| ("[4 x [3 x i32]]", format!("i64 0, i64 {row}, i64 2"))),
        select(&["i8", "i32", "%S"]).prop_map(|source| (source, "$i".to_owned())),
        Just(("%S", "$j, i32 2, $i".to_owned())),
        Just(("[4 x i32]", "$i, $i".to_owned())),
    ];
    prop_oneof![
        7 => (select(&["", "inbounds ", "inbounds nuw "]), shape, select(&["i64", "i64", "i32", "i8"]))
            .prop_map(|(flags, (source, indices), index_type)| OnPointer::Gep { flags, source, indices, index_type }),
        1 => select(&WIDTHS).prop_map(OnPointer::ToInteger),
        1 => select(&WIDTHS).prop_map(OnPointer::Load),
        1 => (select(&PREDICATES), any::<bool>())
            .prop_map(|(predicate, with_null)| OnPointer::Compare { predicate, with_null }),
    ]
}

fn step() -> impl Strategy<Value = Step> {
    let record = prop_oneof![
        7 => Just(Record::Plain),
        1 => any::<bool>().prop_map(|is_high| Record::Fragment { is_high }),
        2 => select(&[Record::Declare, Record::Deref]),
    ];
    (on_integer(), on_pointer(), any::<bool>(), any::<[Index; 2]>(), record).prop_map(
        |(on_integer, on_pointer, adds, others, record)| Step { on_integer, on_pointer, adds, others, record },
    )
}

pub fn modules(most_functions: usize) -> impl Strategy<Value = Text> {
    let chains = vec((any::<Index>(), vec(step(), 1..6)), 1..7).prop_map(Body::Chains);
    let body = prop_oneof![24 => chains, 1 => select(&[Body::TooManyOperands, Body::TooManyElements])];
    vec(body, 1..=most_functions).prop_map(|bodies| Text(module(&bodies)))
}

#[derive(Clone)]
struct Value {
    ty: String,
    name: String,
}

/// An instruction without its result's name.
struct Instruction {
    ty: String,
    text: String,
}

fn giving(ty: impl ToString, text: String) -> Instruction {
    Instruction { ty: ty.to_string(), text }
}

fn width(ty: &str) -> u32 {
    ty[1..].parse().unwrap_or(64)
}

struct Writer {
    text: String,
    metadata: Vec<String>,
    values: Vec<Value>,
    /// The current function's subprogram, and a location in it.
    scope: usize,
    location: usize,
}

fn module(bodies: &[Body]) -> String {
    let metadata = [
        r#"!DIFile(filename: "generated.c", directory: "/")"#,
        "distinct !DICompileUnit(language: DW_LANG_C11, file: !0, isOptimized: true, emissionKind: FullDebug)",
        "!DISubroutineType(types: !{null})",
        r#"!{i32 2, !"Debug Info Version", i32 3}"#,
    ];
    let text = r#"target datalayout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"
target triple = "x86_64-unknown-linux-gnu"
%S = type { i8, i32, [5 x i16], ptr, i128 }
%P = type <{ i8, i64, i16 }>
!llvm.dbg.cu = !{!1}
!llvm.module.flags = !{!3}
"#;
    let metadata = metadata.map(String::from).into();
    let mut writer = Writer { text: text.into(), metadata, values: Vec::new(), scope: 0, location: 0 };
    bodies.iter().enumerate().for_each(|(number, body)| writer.function(number, body));
    for (number, node) in writer.metadata.iter().enumerate() {
        writeln!(writer.text, "!{number} = {node}").unwrap();
    }
    writer.text
}

impl Writer {
    fn node(&mut self, text: String) -> usize {
        self.metadata.push(text);
        self.metadata.len() - 1
    }

    fn function(&mut self, number: usize, body: &Body) {
        let fields = "file: !0, line: 1, type: !2, unit: !1, spFlags: DISPFlagDefinition";
        self.scope = self.node(format!(r#"distinct !DISubprogram(name: "f{number}", {fields})"#));
        self.location = self.node(format!("!DILocation(line: 1, scope: !{})", self.scope));
        let integers =
            WIDTHS.iter().flat_map(|bits| ["a", "b"].map(|name| (format!("i{bits}"), format!("%{name}{bits}"))));
        let others = [("ptr", "%p"), ("ptr", "%q"), ("double", "%d")].map(|(ty, name)| (ty.into(), name.into()));
        self.values = integers.chain(others).map(|(ty, name)| Value { ty, name }).collect();
        let list: Vec<_> = self.values.iter().map(|Value { ty, name }| format!("{ty} {name}")).collect();
        writeln!(self.text, "define void @f{number}({}) !dbg !{} {{\nentry:", list.join(", "), self.scope).unwrap();
        match body {
            Body::Chains(chains) => {
                for (start, steps) in chains {
                    steps.iter().fold(start.get(&self.values).clone(), |value, step| self.step(&value, step));
                }
            }
            Body::TooManyOperands => self.repeat(18, |value, _| format!("xor i64 {value}, %b64")),
            Body::TooManyElements => {
                self.repeat(45, |value, n| format!("{} i64 {value}, {}", ["mul", "xor"][n % 2], n + 3))
            }
        }
        writeln!(self.text, "  ret void, !dbg !{}\n}}", self.location).unwrap();
    }

    fn repeat(&mut self, times: usize, instruction: impl Fn(&str, usize) -> String) {
        (0..times)
            .fold("%a64".to_owned(), |value, n| self.emit(giving("i64", instruction(&value, n)), Record::Plain).name);
    }

    fn emit(&mut self, Instruction { ty, text }: Instruction, record: Record) -> Value {
        let (name, mut bits) = (format!("v{}", self.values.len()), width(&ty).max(8));
        let (kind, expression) = match record {
            Record::Fragment { is_high } => {
                let fragment = format!("DW_OP_LLVM_fragment, {}, {bits}", if is_high { bits } else { 0 });
                bits *= 2;
                ("value", fragment)
            }
            Record::Declare if ty == "ptr" => ("declare", String::new()),
            Record::Deref if ty == "ptr" => ("value", "DW_OP_deref".into()),
            _ => ("value", String::new()),
        };
        let base = format!(r#"!DIBasicType(name: "u{bits}", size: {bits}, encoding: DW_ATE_unsigned)"#);
        let variable = self.node(format!(r#"!DILocalVariable(name: "{name}", scope: !{}, type: {base})"#, self.scope));
        let at = self.location;
        writeln!(self.text, "  %{name} = {text}, !dbg !{at}").unwrap();
        writeln!(self.text, "    #dbg_{kind}({ty} %{name}, !{variable}, !DIExpression({expression}), !{at})").unwrap();
        let value = Value { ty, name: format!("%{name}") };
        self.values.push(value.clone());
        value
    }

    fn pick(&self, ty: &str, choice: Index) -> &str {
        let candidates: Vec<_> = self.values.iter().filter(|value| value.ty == ty).collect();
        &candidates[choice.index(candidates.len())].name
    }

    fn step(&mut self, value: &Value, step: &Step) -> Value {
        let instruction = match value.ty.as_str() {
            "ptr" => self.on_pointer(&value.name, step),
            "double" if step.adds => giving("double", format!("fadd double {}, 1.0", value.name)),
            "double" => giving("i64", format!("bitcast double {} to i64", value.name)),
            _ => self.on_integer(value, step),
        };
        self.emit(instruction, step.record)
    }

    fn on_integer(&self, Value { ty, name }: &Value, step: &Step) -> Instruction {
        let (bits, other) = (width(ty), self.pick(ty, step.others[0]));
        let written = |op: &str, operands: &Operands| {
            let constant = constant(op, bits, operands);
            let [left, right] = operands.order.map(|operand| match operand {
                Operand::Previous => name.as_str(),
                Operand::Constant => &constant,
                Operand::Other => other,
            });
            format!("{ty} {left}, {right}")
        };
        match &step.on_integer {
            OnInteger::Binary { op, flag, operands } => {
                let flag = if ["add", "sub", "mul", "shl"].contains(op) { flag } else { "" };
                giving(ty, format!("{op} {flag}{}", written(op, operands)))
            }
            OnInteger::Resize { to, extension } => {
                let to = *to.get(&Vec::from_iter(WIDTHS.into_iter().filter(|&other| other != bits)));
                giving(
                    format!("i{to}"),
                    format!("{} {ty} {name} to i{to}", if to < bits { "trunc" } else { extension }),
                )
            }
            OnInteger::Compare(predicate, operands) => {
                giving("i1", format!("icmp {predicate} {}", written("icmp", operands)))
            }
            OnInteger::ToPointer => giving("ptr", format!("inttoptr {ty} {name} to ptr")),
            OnInteger::Select => {
                giving(ty, format!("select i1 {}, {ty} {name}, {ty} {other}", self.pick("i1", step.others[1])))
            }
            OnInteger::Freeze => giving(ty, format!("freeze {ty} {name}")),
            OnInteger::ToDouble => {
                giving("double", format!("{} {ty} {name} to double", if bits == 64 { "bitcast" } else { "sitofp" }))
            }
        }
    }

    fn on_pointer(&self, base: &str, step: &Step) -> Instruction {
        match &step.on_pointer {
            OnPointer::Gep { flags, source, indices, index_type } => {
                let typed = |ty, choice| format!("{ty} {}", self.pick(ty, choice));
                let indices = indices
                    .replace("$i", &typed(index_type, step.others[0]))
                    .replace("$j", &typed("i64", step.others[1]));
                giving("ptr", format!("getelementptr {flags}{source}, ptr {base}, {indices}"))
            }
            OnPointer::ToInteger(bits) => giving(format!("i{bits}"), format!("ptrtoint ptr {base} to i{bits}")),
            OnPointer::Load(bits) => giving(format!("i{bits}"), format!("load i{bits}, ptr {base}")),
            OnPointer::Compare { predicate, with_null } => {
                let other = if *with_null { "null" } else { self.pick("ptr", step.others[0]) };
                giving("i1", format!("icmp {predicate} ptr {base}, {other}"))
            }
        }
    }
}

/// A constant that `op` can take: a shift stays within the width, and a divisor is not zero.
fn constant(op: &str, bits: u32, Operands { constant, arbitrary, .. }: &Operands) -> String {
    let [max, min, arbitrary] = [i128::MAX, i128::MIN, *arbitrary].map(|value| value >> (128 - bits));
    let value = match bits {
        _ if op.contains("sh") => constant.index(bits as usize) as i128,
        1 => constant.index(2) as i128,
        _ => *constant.get(&[0, 1, 2, 3, 7, -1, -5, 100, max, min, arbitrary]),
    };
    let value = if value == 0 && ["div", "rem"].contains(&&op[1..]) { 1 } else { value };
    if bits == 1 { (value == 1).to_string() } else { value.to_string() }
}
