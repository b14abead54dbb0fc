//! Random LLVM 22 modules full of dead instructions. Each instruction has a variable of its own.

use std::fmt::Write;

const WIDTHS: [u32; 5] = [1, 8, 32, 64, 128];
const BINARY: [&str; 13] =
    ["add", "sub", "mul", "sdiv", "udiv", "srem", "urem", "and", "or", "xor", "shl", "lshr", "ashr"];
const PREDICATES: [&str; 10] = ["eq", "ne", "ugt", "uge", "ult", "ule", "sgt", "sge", "slt", "sle"];

/// xorshift64*, so that a seed means the same module everywhere.
pub struct Random(u64);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1)
    }

    pub fn bits(&mut self) -> u64 {
        self.0 ^= self.0 >> 12;
        self.0 ^= self.0 << 25;
        self.0 ^= self.0 >> 27;
        self.0.wrapping_mul(0x2545_f491_4f6c_dd1d)
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.bits() >> 32) as usize % bound
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }
}

/// A type and a name.
type Value = (String, String);

fn width(ty: &str) -> u32 {
    ty[1..].parse().unwrap_or(64)
}

struct Generator {
    random: Random,
    text: String,
    metadata: Vec<String>,
    values: Vec<Value>,
    /// The current function's subprogram, and a location in it.
    scope: usize,
    location: usize,
}

pub fn module(seed: u64, functions: usize) -> String {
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
    let (random, metadata) = (Random::new(seed), metadata.map(String::from).into());
    let mut generator = Generator { random, text: text.into(), metadata, values: Vec::new(), scope: 0, location: 0 };
    (0..functions).for_each(|index| generator.function(index));
    for (number, node) in generator.metadata.iter().enumerate() {
        writeln!(generator.text, "!{number} = {node}").unwrap();
    }
    generator.text
}

impl Generator {
    fn node(&mut self, text: String) -> usize {
        self.metadata.push(text);
        self.metadata.len() - 1
    }

    fn function(&mut self, index: usize) {
        let fields = "file: !0, line: 1, type: !2, unit: !1, spFlags: DISPFlagDefinition";
        self.scope = self.node(format!(r#"distinct !DISubprogram(name: "f{index}", {fields})"#));
        self.location = self.node(format!("!DILocation(line: 1, scope: !{})", self.scope));
        let integers =
            WIDTHS.iter().flat_map(|bits| ["a", "b"].map(|name| (format!("i{bits}"), format!("%{name}{bits}"))));
        let others = [("ptr", "%p"), ("ptr", "%q"), ("double", "%d")].map(|(ty, name)| (ty.into(), name.into()));
        self.values = integers.chain(others).collect();
        let parameters = self.values.clone();
        let list: Vec<_> = parameters.iter().map(|(ty, name)| format!("{ty} {name}")).collect();
        writeln!(self.text, "define void @f{index}({}) !dbg !{} {{\nentry:", list.join(", "), self.scope).unwrap();
        if index % 25 == 24 {
            self.pass_a_limit();
        } else {
            for _ in 0..2 + self.random.below(4) {
                let from = if self.random.below(10) < 3 { &self.values } else { &parameters };
                let mut value = self.random.pick(from);
                for _ in 0..1 + self.random.below(5) {
                    value = self.step(value);
                }
            }
        }
        writeln!(self.text, "  ret void, !dbg !{}\n}}", self.location).unwrap();
    }

    /// Goes past 16 operands, or past 128 elements.
    fn pass_a_limit(&mut self) {
        let (mut value, variadic) = ("%a64".to_owned(), self.random.below(2) == 0);
        for step in 0..if variadic { 18 } else { 45 } {
            let text = match variadic {
                true => format!("xor i64 {value}, %b64"),
                false => format!("{} i64 {value}, {}", ["mul", "xor"][step % 2], step + 3),
            };
            value = self.emit("i64".into(), text, "plain").1;
        }
    }

    fn emit(&mut self, ty: String, text: String, record: &str) -> Value {
        let (name, mut bits) = (format!("v{}", self.values.len()), width(&ty).max(8));
        let (kind, expression) = match record {
            "fragment" => {
                let fragment = format!("DW_OP_LLVM_fragment, {}, {bits}", self.random.pick(&[0, bits]));
                bits *= 2;
                ("value", fragment)
            }
            "declare" if ty == "ptr" => ("declare", String::new()),
            "deref" if ty == "ptr" => ("value", "DW_OP_deref".into()),
            _ => ("value", String::new()),
        };
        let base = format!(r#"!DIBasicType(name: "u{bits}", size: {bits}, encoding: DW_ATE_unsigned)"#);
        let variable = self.node(format!(r#"!DILocalVariable(name: "{name}", scope: !{}, type: {base})"#, self.scope));
        let at = self.location;
        writeln!(self.text, "  %{name} = {text}, !dbg !{at}").unwrap();
        writeln!(self.text, "    #dbg_{kind}({ty} %{name}, !{variable}, !DIExpression({expression}), !{at})").unwrap();
        self.values.push((ty, format!("%{name}")));
        self.values[self.values.len() - 1].clone()
    }

    fn any(&mut self, ty: &str) -> String {
        let candidates: Vec<_> = self.values.iter().filter(|value| value.0 == ty).collect();
        self.random.pick(&candidates).1.clone()
    }

    fn constant(&mut self, bits: u32) -> String {
        if bits == 1 {
            return self.random.pick(&["true", "false"]).into();
        }
        let random = (i128::from(self.random.bits()) << 64 | i128::from(self.random.bits())) >> (128 - bits);
        let (max, min) = (i128::MAX >> (128 - bits), i128::MIN >> (128 - bits));
        self.random.pick(&[0, 1, 2, 3, 7, -1, -5, 100, max, min, random]).to_string()
    }

    fn operands(&mut self, (ty, value): &Value, constant: &str) -> String {
        let other = self.any(ty);
        let mut pairs = vec![[value, constant]; 3];
        pairs.extend([[constant, value], [value, &other], [&other, value], [value, value]]);
        format!("{ty} {}", self.random.pick(&pairs).join(", "))
    }

    fn step(&mut self, value: Value) -> Value {
        let (ty, text) = match value.0.as_str() {
            "ptr" => self.pointer_step(&value.1),
            "double" if self.random.below(2) == 0 => ("double".into(), format!("fadd double {}, 1.0", value.1)),
            "double" => ("i64".into(), format!("bitcast double {} to i64", value.1)),
            _ => self.integer_step(&value),
        };
        let record = ["fragment", "declare", "deref"].get(self.random.below(10)).unwrap_or(&"plain");
        self.emit(ty, text, record)
    }

    /// The result's type, and the instruction.
    fn integer_step(&mut self, value: &Value) -> (String, String) {
        let ((ty, name), bits) = (value, width(&value.0));
        let mut constant = self.constant(bits);
        match self.random.below(20) {
            0..12 => {
                let op = self.random.pick(&BINARY);
                if op.contains("sh") {
                    constant = self.random.below(bits as usize).to_string();
                } else if ["div", "rem"].contains(&&op[1..]) && ["0", "false"].contains(&constant.as_str()) {
                    constant = "1".into();
                }
                let can_wrap = ["add", "sub", "mul", "shl"].contains(&op);
                let flag = if can_wrap { self.random.pick(&["", "", "nsw ", "nuw "]) } else { "" };
                (ty.clone(), format!("{op} {flag}{}", self.operands(value, &constant)))
            }
            12..16 => {
                let to = self.random.pick(&WIDTHS.into_iter().filter(|&other| other != bits).collect::<Vec<_>>());
                let op = if to < bits { "trunc" } else { self.random.pick(&["zext", "sext"]) };
                (format!("i{to}"), format!("{op} {ty} {name} to i{to}"))
            }
            16..18 => {
                ("i1".into(), format!("icmp {} {}", self.random.pick(&PREDICATES), self.operands(value, &constant)))
            }
            18 => ("ptr".into(), format!("inttoptr {ty} {name} to ptr")),
            _ => match self.random.below(3) {
                0 => (ty.clone(), format!("select i1 {}, {ty} {name}, {ty} {}", self.any("i1"), self.any(ty))),
                1 => (ty.clone(), format!("freeze {ty} {name}")),
                _ => (
                    "double".into(),
                    format!("{} {ty} {name} to double", if bits == 64 { "bitcast" } else { "sitofp" }),
                ),
            },
        }
    }

    fn pointer_step(&mut self, base: &str) -> (String, String) {
        let index_type = self.random.pick(&["i64", "i64", "i32", "i8"]);
        let (i, j) = (format!("{index_type} {}", self.any(index_type)), self.any("i64"));
        let (integer, small) = (format!("i{}", self.random.pick(&WIDTHS)), self.random.below(80) as i64 - 40);
        let (source, indices) = match self.random.below(10) {
            0 => ("i8", format!("i64 {small}")),
            1 => ("%S", format!("i64 {}, i32 {}", small % 3, self.random.below(5))),
            2 => ("%P", format!("i32 0, i32 {}", self.random.below(3))),
            3 => ("[4 x [3 x i32]]", format!("i64 0, i64 {}, i64 2", self.random.below(4))),
            4 => (self.random.pick(&["i8", "i32", "%S"]), i),
            5 => ("%S", format!("i64 {j}, i32 2, {i}")),
            6 => ("[4 x i32]", format!("{i}, {i}")),
            7 => return (integer.clone(), format!("ptrtoint ptr {base} to {integer}")),
            8 => return (integer.clone(), format!("load {integer}, ptr {base}")),
            _ => {
                let others = ["null".to_owned(), self.any("ptr")];
                let (predicate, other) = (self.random.pick(&PREDICATES), self.random.pick(&others));
                return ("i1".into(), format!("icmp {predicate} ptr {base}, {other}"));
            }
        };
        let flags = self.random.pick(&["", "inbounds ", "inbounds nuw "]);
        ("ptr".into(), format!("getelementptr {flags}{source}, ptr {base}, {indices}"))
    }
}
