//! Random programs with loops, calls and more live values than registers.
//!
//! They are written as an unoptimised compiler would, with a slot for each variable, so promotion turns
//! them into SSA form. The control flow is arbitrary, irreducible loops included.

use std::cell::Cell;
use std::fmt::Write;

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::json;

use crate::support::Folder;
use crate::support::random::{Text, for_each};

const VARIABLES: usize = 28;
const TYPES: [(&str, u32); 8] =
    [("i64", 64), ("i32", 32), ("i64", 64), ("ptr", 64), ("i32", 32), ("i8", 8), ("double", 64), ("i128", 128)];

#[derive(Clone, Debug)]
struct Function {
    blocks: Vec<Block>,
    /// The variables that are read at the end, which keeps them live.
    results: Vec<usize>,
}

/// It can always go on to the next block, so every one is reachable.
#[derive(Clone, Debug)]
struct Block {
    stores: Vec<Store>,
    /// One makes a branch, and more make a switch.
    other_targets: Vec<Index>,
    condition: Condition,
}

#[derive(Clone, Debug)]
struct Store {
    variable: usize,
    value: Expression,
    /// Where it goes, if not into the variable.
    elsewhere: Option<Address>,
}

/// It takes its type from its use. An [`Index`] picks a variable of the type that is needed.
#[derive(Clone, Debug)]
enum Expression {
    Read(Index),
    Constant(i8),
    Call(Vec<usize>),
    Load(Address),
    Select(Condition, [Index; 2]),
    Resize(&'static str, Box<Expression>),
    Binary(&'static str, Index, Box<Expression>),
}

#[derive(Clone, Debug)]
struct Condition {
    predicate: &'static str,
    ty: &'static str,
    operands: [Index; 2],
}

#[derive(Clone, Debug)]
struct Address {
    element: &'static str,
    base: Index,
    /// A variable, or else a constant.
    index: Result<Index, u8>,
}

fn condition() -> impl Strategy<Value = Condition> {
    (select(&["eq", "slt", "ult"]), select(&["i64", "i32", "ptr"]), any::<[Index; 2]>())
        .prop_map(|(predicate, ty, operands)| Condition { predicate, ty, operands })
}

fn address() -> impl Strategy<Value = Address> {
    (select(&["i8", "i32", "[3 x i64]"]), any::<Index>(), proptest::result::maybe_ok(any::<Index>(), 0..9u8))
        .prop_map(|(element, base, index)| Address { element, base, index })
}

fn expression() -> impl Strategy<Value = Expression> {
    let leaf = prop_oneof![
        2 => any::<Index>().prop_map(Expression::Read),
        3 => (-8..8i8).prop_map(Expression::Constant),
        1 => vec(0..VARIABLES, 0..10).prop_map(Expression::Call),
        1 => address().prop_map(Expression::Load),
        1 => (condition(), any::<[Index; 2]>()).prop_map(|(condition, arms)| Expression::Select(condition, arms)),
    ];
    let ops = &["add", "add", "sub", "mul", "xor", "and", "shl", "ashr", "udiv", "srem"];
    leaf.prop_recursive(3, 4, 1, move |inner| {
        prop_oneof![
            4 => (select(ops), any::<Index>(), inner.clone())
                .prop_map(|(op, left, right)| Expression::Binary(op, left, right.into())),
            1 => (select(&["zext", "sext"]), inner).prop_map(|(op, inner)| Expression::Resize(op, inner.into())),
        ]
    })
}

fn programs() -> impl Strategy<Value = Text> {
    let store = (0..VARIABLES, expression(), option::weighted(0.2, address()))
        .prop_map(|(variable, value, elsewhere)| Store { variable, value, elsewhere });
    let block = (vec(store, 0..7), vec(any::<Index>(), 0..3), condition())
        .prop_map(|(stores, other_targets, condition)| Block { stores, other_targets, condition });
    (vec(block, 1..14), vec(0..VARIABLES, 0..2 * VARIABLES))
        .prop_map(|(blocks, results)| Text(Writer::module(&Function { blocks, results })))
}

fn type_of(variable: usize) -> &'static str {
    TYPES[variable % TYPES.len()].0
}

#[derive(Default)]
struct Writer {
    text: String,
    temporaries: usize,
}

impl Writer {
    fn emit(&mut self, instruction: String) {
        writeln!(self.text, "  {instruction}, !dbg !3").unwrap();
    }

    fn compute(&mut self, instruction: String) -> String {
        self.temporaries += 1;
        let name = format!("%t{}", self.temporaries);
        self.emit(format!("{name} = {instruction}"));
        name
    }

    fn load(&mut self, variable: usize) -> String {
        self.compute(format!("load {}, ptr %v{variable}", type_of(variable)))
    }

    fn read(&mut self, ty: &str, choice: &Index) -> String {
        self.load(*choice.get(&Vec::from_iter((0..VARIABLES).filter(|&variable| type_of(variable) == ty))))
    }

    fn condition(&mut self, Condition { predicate, ty, operands }: &Condition) -> String {
        let [left, right] = operands.map(|operand| self.read(ty, &operand));
        self.compute(format!("icmp {predicate} {ty} {left}, {right}"))
    }

    fn address(&mut self, Address { element, base, index }: &Address) -> String {
        let index = index.map_or_else(|constant| constant.to_string(), |variable| self.read("i64", &variable));
        let base = self.read("ptr", base);
        self.compute(format!("getelementptr {element}, ptr {base}, i64 {index}"))
    }

    fn value(&mut self, ty: &str, expression: &Expression) -> String {
        let instruction = match (expression, ty) {
            (Expression::Read(variable), _) => return self.read(ty, variable),
            (Expression::Constant(_), "ptr") => return "null".into(),
            (Expression::Constant(constant), "double") => return format!("{constant}.0"),
            (Expression::Constant(constant), _) => return constant.to_string(),
            (Expression::Call(arguments), _) => {
                let arguments =
                    arguments.iter().map(|&variable| format!("{} {}", type_of(variable), self.load(variable)));
                format!("call {ty} (...) @opaque({})", Vec::from_iter(arguments).join(", "))
            }
            (Expression::Load(address), _) => format!("load {ty}, ptr {}", self.address(address)),
            (Expression::Select(condition, [one, other]), _) => {
                format!(
                    "select i1 {}, {ty} {}, {ty} {}",
                    self.condition(condition),
                    self.read(ty, one),
                    self.read(ty, other)
                )
            }
            (Expression::Resize(op, inner), "i64") => format!("{op} i32 {} to i64", self.value("i32", inner)),
            (Expression::Resize(_, inner), "i32" | "i8") => format!("trunc i64 {} to {ty}", self.value("i64", inner)),
            (Expression::Resize(_, inner), _) => return self.value(ty, inner),
            (Expression::Binary(_, base, index), "ptr") => {
                format!("getelementptr i32, ptr {}, i64 {}", self.read(ty, base), self.value("i64", index))
            }
            (Expression::Binary(op, left, right), _) => {
                let op = if ty == "double" { "fmul" } else { op };
                format!("{op} {ty} {}, {}", self.read(ty, left), self.value(ty, right))
            }
        };
        self.compute(instruction)
    }

    fn block(&mut self, number: usize, block: &Block, count: usize) {
        writeln!(self.text, "b{number}:").unwrap();
        for Store { variable, value, elsewhere } in &block.stores {
            let (ty, value) = (type_of(*variable), self.value(type_of(*variable), value));
            let to = elsewhere.as_ref().map_or(format!("%v{variable}"), |address| self.address(address));
            self.emit(format!("store {ty} {value}, ptr {to}"));
        }
        let next = number + 1;
        let terminator = match Vec::from_iter(block.other_targets.iter().map(|target| target.index(count + 1)))[..] {
            [] => format!("br label %b{next}"),
            [one] => format!("br i1 {}, label %b{next}, label %b{one}", self.condition(&block.condition)),
            [one, other, ..] => format!(
                "switch i32 {}, label %b{next} [ i32 1, label %b{one} i32 2, label %b{other} ]",
                self.read("i32", &block.condition.operands[0])
            ),
        };
        self.emit(terminator);
    }

    fn module(Function { blocks, results }: &Function) -> String {
        let mut writer = Self::default();
        let parameters: Vec<_> = (0..VARIABLES).map(|variable| format!("{} %a{variable}", type_of(variable))).collect();
        writeln!(writer.text, "define void @f({}) !dbg !2 {{", parameters.join(", ")).unwrap();
        let mut variables = String::new();
        for variable in 0..VARIABLES {
            let ((ty, bits), node) = (TYPES[variable % TYPES.len()], 10 + variable);
            writeln!(writer.text, "  %v{variable} = alloca {ty}\n  store {ty} %a{variable}, ptr %v{variable}").unwrap();
            writeln!(writer.text, "  #dbg_declare(ptr %v{variable}, !{node}, !DIExpression(), !3)").unwrap();
            let fields = format!("arg: {}, scope: !2, type: !DIBasicType(name: \"t\", size: {bits})", variable + 1);
            writeln!(variables, "!{node} = !DILocalVariable(name: \"v{variable}\", {fields})").unwrap();
        }
        writer.emit("br label %b0".into());
        blocks.iter().enumerate().for_each(|(number, block)| writer.block(number, block, blocks.len()));
        writeln!(writer.text, "b{}:", blocks.len()).unwrap();
        for &variable in results {
            let value = writer.load(variable);
            writer.emit(format!("store volatile {} {value}, ptr %a3", type_of(variable)));
        }
        writer.emit("ret void".into());
        let rest = r#"}
declare i64 @opaque(...)
!0 = !DIFile(filename: "random.c", directory: "/")
!1 = distinct !DICompileUnit(language: DW_LANG_C11, file: !0, emissionKind: FullDebug)
!2 = distinct !DISubprogram(name: "f", file: !0, line: 1, type: !4, unit: !1, spFlags: DISPFlagDefinition)
!3 = !DILocation(line: 2, scope: !2)
!4 = !DISubroutineType(types: !{null})
"#;
        writer.text + rest + &variables
    }
}

#[test]
fn no_tracker_gives_a_wrong_value() {
    let (folder, checked, reloads) = (Folder::new(), Cell::new(0), Cell::new(0));
    for_each(16, programs(), |program| {
        folder.write("in.ll", program);
        for (before, after) in
            [("tracker=none", "tracker=instr-ref"), ("max-slots=3", "isel-salvage=variadic,direct=on")]
        {
            let report = folder.json(&format!("simulate in.ll --check --before exact,{before} --after exact,{after}"));
            assert_eq!((&report["check"]["wrong"], &report["check"]["unreadable"]), (&json!(0), &json!(0)));
            checked.update(|sum| sum + report["check"]["checked"].as_u64().unwrap());
        }
        reloads.update(|sum| sum + folder.run("simulate in.ll --trace f").exits(0).stdout.matches("= reload").count());
    });
    assert!(checked.get() > 2000, "only {} records were checked", checked.get());
    assert!(reloads.get() > 200, "the programs do not run short of registers");
}
