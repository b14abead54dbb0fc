//! Random programs with loops, calls and more live values than registers.
//!
//! They are written as an unoptimised compiler would, with a slot for each variable, so promotion turns
//! them into SSA form. The control flow is arbitrary, irreducible loops included.

use std::fmt::Write;

use serde_json::json;

use crate::salvage::generator::Random;
use crate::support::Folder;

const VARIABLES: usize = 28;
const TYPES: [(&str, u32); 8] =
    [("i64", 64), ("i32", 32), ("i64", 64), ("ptr", 64), ("i32", 32), ("i8", 8), ("double", 64), ("i128", 128)];

struct Program {
    random: Random,
    text: String,
    temporaries: usize,
    location: usize,
}

fn type_of(variable: usize) -> &'static str {
    TYPES[variable % TYPES.len()].0
}

impl Program {
    fn emit(&mut self, instruction: String) {
        writeln!(self.text, "  {instruction}, !dbg !{}", self.location).unwrap();
    }

    fn compute(&mut self, instruction: String) -> String {
        self.temporaries += 1;
        let name = format!("%t{}", self.temporaries);
        self.emit(format!("{name} = {instruction}"));
        name
    }

    fn read(&mut self, ty: &str) -> String {
        let variable =
            self.random.pick(&(0..VARIABLES).filter(|&variable| type_of(variable) == ty).collect::<Vec<_>>());
        self.compute(format!("load {ty}, ptr %v{variable}"))
    }

    fn condition(&mut self) -> String {
        let ty = self.random.pick(&["i64", "i32", "ptr"]);
        let (predicate, left, right) = (self.random.pick(&["eq", "slt", "ult"]), self.read(ty), self.read(ty));
        self.compute(format!("icmp {predicate} {ty} {left}, {right}"))
    }

    fn address(&mut self) -> String {
        let index = if self.random.below(2) == 0 { self.read("i64") } else { self.random.below(9).to_string() };
        let (element, base) = (self.random.pick(&["i8", "i32", "[3 x i64]"]), self.read("ptr"));
        self.compute(format!("getelementptr {element}, ptr {base}, i64 {index}"))
    }

    fn value(&mut self, ty: &str) -> String {
        let instruction = match (self.random.below(10), ty) {
            (0, _) => return self.read(ty),
            (1, _) => {
                let types: Vec<_> = (0..self.random.below(10)).map(|_| self.random.pick(&TYPES).0).collect();
                let arguments: Vec<_> = types.iter().map(|ty| format!("{ty} {}", self.read(ty))).collect();
                format!("call {ty} (...) @opaque({})", arguments.join(", "))
            }
            (2, _) => format!("load {ty}, ptr {}", self.address()),
            (3, _) => format!("select i1 {}, {ty} {}, {ty} {}", self.condition(), self.read(ty), self.read(ty)),
            (_, "ptr") => return self.address(),
            (_, "double") => format!("fmul double {}, {}", self.read(ty), self.read(ty)),
            (4, _) => return (self.random.below(200) as i64 - 100).to_string(),
            (5, "i64") => format!("{} i32 {} to i64", self.random.pick(&["zext", "sext"]), self.value("i32")),
            (5, "i32" | "i8") => format!("trunc i64 {} to {ty}", self.read("i64")),
            _ => {
                let op = self.random.pick(&["add", "add", "sub", "mul", "xor", "and", "shl", "ashr", "udiv", "srem"]);
                let right =
                    if self.random.below(2) == 0 { self.value(ty) } else { (1 + self.random.below(7)).to_string() };
                format!("{op} {ty} {}, {right}", self.read(ty))
            }
        };
        self.compute(instruction)
    }

    fn block(&mut self, number: usize, count: usize) {
        writeln!(self.text, "b{number}:").unwrap();
        for _ in 0..self.random.below(7) {
            let variable = self.random.below(VARIABLES);
            let (ty, value) = (type_of(variable), self.value(type_of(variable)));
            let to = if self.random.below(5) == 0 { self.address() } else { format!("%v{variable}") };
            self.emit(format!("store {ty} {value}, ptr {to}"));
        }
        let [next, one, other] = [number + 1, self.random.below(count + 1), self.random.below(count + 1)];
        let terminator = match self.random.below(5) {
            0 => format!("br label %b{next}"),
            1 => format!(
                "switch i32 {}, label %b{next} [ i32 1, label %b{one} i32 2, label %b{other} ]",
                self.read("i32")
            ),
            _ => format!("br i1 {}, label %b{next}, label %b{one}", self.condition()),
        };
        self.emit(terminator);
    }

    /// Its metadata is numbered from `first`.
    fn function(&mut self, first: usize) {
        self.location = first + 1;
        let parameters: Vec<_> = (0..VARIABLES).map(|variable| format!("{} %a{variable}", type_of(variable))).collect();
        writeln!(self.text, "define void @f{first}({}) !dbg !{first} {{", parameters.join(", ")).unwrap();
        for variable in 0..VARIABLES {
            let (ty, node) = (type_of(variable), first + 2 + variable);
            writeln!(self.text, "  %v{variable} = alloca {ty}\n  store {ty} %a{variable}, ptr %v{variable}").unwrap();
            writeln!(self.text, "  #dbg_declare(ptr %v{variable}, !{node}, !DIExpression(), !{})", self.location)
                .unwrap();
        }
        self.emit("br label %b0".into());
        let count = 2 + self.random.below(12);
        (0..count).for_each(|number| self.block(number, count));
        writeln!(self.text, "b{count}:").unwrap();
        for _ in 0..self.random.below(2 * VARIABLES) {
            let ty = self.random.pick(&TYPES).0;
            let value = self.read(ty);
            self.emit(format!("store volatile {ty} {value}, ptr %a3"));
        }
        self.emit("ret void".into());
        let fields =
            "file: !0, line: 1, type: !DISubroutineType(types: !{null}), unit: !1, spFlags: DISPFlagDefinition";
        writeln!(self.text, "}}\n!{first} = distinct !DISubprogram(name: \"f{first}\", {fields})").unwrap();
        writeln!(self.text, "!{} = !DILocation(line: 2, scope: !{first})", self.location).unwrap();
        for variable in 0..VARIABLES {
            let (node, bits) = (first + 2 + variable, TYPES[variable % TYPES.len()].1);
            let fields =
                format!("arg: {}, scope: !{first}, type: !DIBasicType(name: \"t\", size: {bits})", variable + 1);
            writeln!(self.text, "!{node} = !DILocalVariable(name: \"v{variable}\", {fields})").unwrap();
        }
    }
}

fn program(seed: u64, functions: usize) -> String {
    let text = r#"declare i64 @opaque(...)
!0 = !DIFile(filename: "random.c", directory: "/")
!1 = distinct !DICompileUnit(language: DW_LANG_C11, file: !0, emissionKind: FullDebug)
"#;
    let mut program = Program { random: Random::new(seed), text: text.into(), temporaries: 0, location: 0 };
    (1..=functions).for_each(|function| program.function(100 * function));
    program.text
}

#[test]
fn no_tracker_gives_a_wrong_value() {
    let folder = Folder::new();
    let seeds = std::env::var("DBGSTATS_SEEDS").map_or(2, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        folder.write("in.ll", program(seed, 6));
        for (before, after) in [("tracker=none", "tracker=varloc"), ("max-slots=3", "isel-salvage=variadic,direct=on")]
        {
            let report = folder.json(&format!("simulate in.ll --check --before exact,{before} --after exact,{after}"));
            assert_eq!((&report["check"]["wrong"], &report["check"]["unreadable"]), (&json!(0), &json!(0)));
            assert!(report["check"]["checked"].as_u64().unwrap() > 500);
        }
    }
    let trace = folder.run("simulate in.ll --trace f*").exits(0).stdout;
    assert!(trace.matches("= reload").count() > 100, "the programs do not run short of registers");
}
