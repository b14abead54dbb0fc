//! The HTML report: its data, and what a reader sees in a real browser.

mod browser;
mod commands;
mod data;
mod listings;
mod sources;

use std::sync::LazyLock;

use crate::support::Folder;

/// `probe` has three copies. `keeps` holds the argument in a register, and `drops` never computes its two.
/// `twins` declares `twin` twice, far enough down that the second is below the first screen.
fn copies_source() -> String {
    let filler = "  sink = 0;\n".repeat(70);
    format!(
        "volatile int sink;
__attribute__((const)) int costly(int);
static inline __attribute__((always_inline)) void probe(int probed) {{
  sink = 1;
}}
int keeps(int kept) {{ probe(kept); return kept; }}
void drops(int seed) {{ probe(costly(seed)); sink = 2; probe(costly(sink)); }}
void twins(void) {{
  {{ int twin = sink; sink = 3; sink = twin; }}
{filler}  {{ int twin = sink;
    sink = 4; sink = twin; }}
}}
static inline __attribute__((always_inline)) void stores(void) {{ sink = 5; sink = 6; }}
static inline __attribute__((always_inline)) void wrapper(int passed) {{ stores(); }}
void wraps(int seed) {{ wrapper(costly(seed)); sink = 7; }}
"
    )
}

/// `early` gets a row for line 11, which is in `late`, as GCC leaves one of an inlined function that has no code left.
const STRAYS: &str = "volatile int sink;
int early(int kept) {
#line 11
  sink = 1;
#line 6
  return kept;
}

int late(int other) {
  sink = 2;
  sink = other;
  return 0;
}
";

/// Programs whose findings and losses lie below the first screen, and their pages.
fn add_findings(folder: &Folder) {
    let filler = "  sink = 0;\n".repeat(70);
    folder.write(
        "branches/a.c",
        format!(
            "extern volatile long sink; void log_it(long), log_too(long); int fetch(void);
int main(void) {{
{filler}  int result = fetch();
  if (sink) log_it(result); else log_too(result);
  return 0;
}}
"
        ),
    );
    folder.write("branches/c.c", "extern volatile long sink; void log_too(long v) { sink = sink * 5; sink = v; }\n");
    folder.write(
        "planted/a.c",
        format!(
            "volatile int sink;
void idle(int spare) {{
  sink = spare;
}}
int main(void) {{
{filler}  int a = PLANTED, b = PLANTED, c = PLANTED, d = PLANTED, e = PLANTED;
  sink = 5;
  sink = a + b + c + d + e;
  return 0;
}}
"
        ),
    );
    folder.write(
        "late/late.c",
        format!("volatile int sink;\nvoid use(void);\nvoid f(void) {{\n  int late = sink;\n{filler}  sink = late;\n  use();\n  sink = 1;\n}}\n"),
    );
    folder.write(
        "edited/a.c",
        "volatile int sink;\nint main(void) {\n  int kept = sink;\n  sink = kept;\n  return 0;\n}\n",
    );
    // Nothing uses `next`, so only salvage gives it a location.
    folder.write(
        "salvaged/a.c",
        "volatile int sink;\nint f(int a) {\n  int next = a + 1;\n  sink = 1;\n  return a;\n}\n",
    );
    folder.sh("(cd branches; clang -O2 -g a.c ../call/b.c c.c -o program)
        (cd call; clang -O0 -g a.c b.c -o old)
        (cd planted; gcc -O0 -g -DPLANTED=1 a.c -o old; gcc -O2 -g -DPLANTED=2 a.c -o new)
        (cd late; clang -O0 -g -c late.c -o old.o; clang -O2 -g -c late.c)
        clang -O0 -g src/*.c ./*.c -o clang-O0; (cd salvaged; clang -O2 -g -S -emit-llvm a.c)
        (cd edited; clang -O0 -g a.c -o old; clang -O2 -g a.c -o new; sed -i 's/sink = kept/sink = 7/' a.c)");
    for (command, status) in [
        ("audit branches/program -o branches.html", 0),
        ("verify planted/old planted/new -n 2 -o planted.html", 1),
        ("verify call/old call/program -o caller.html", 1),
        ("diff late/old.o late/late.o -o late.html", 0),
        ("simulate salvaged/a.ll -o simulate.html", 0),
        ("repair clang --reference clang-O0 -o repair.html", 0),
        ("edited/new -o edited-build.html", 0),
        ("audit edited/new -o edited-audit.html", 0),
        ("diff edited/old edited/new -o edited-diff.html", 0),
        ("verify edited/old edited/new -o edited-run.html", 0),
    ] {
        folder.run(command).exits(status);
    }
}

/// Programs that are hard to list or to lay out, and their pages.
fn add_odd_listings(folder: &Folder) {
    folder.write("strays.c", STRAYS);
    folder.write(
        "holders.c",
        "volatile int sink;
__attribute__((const)) int costly(int);
static inline __attribute__((always_inline)) void probe(int probed) { sink = 1; }
int keeps(int kept) { probe(kept); return kept; }
void with_variable(int seed) { probe(costly(seed)); }
void without_variables(void) { probe(costly(sink)); }
",
    );
    // Tables abridge a path in Rust's library.
    folder.write(
        "library.c",
        format!("#line 1 \"/rustc/{}/library/a.c\"\nint f(int x) {{ return x; }}\n", "0a".repeat(20)),
    );
    folder.sh("gcc -g -c library.c");
    let each = |line: &dyn Fn(u32) -> String| (0..60).map(line).collect::<String>();
    let declarations = each(&|number| format!("  int variable_{number} = sink;\n"));
    let uses = each(&|number| format!("  sink = variable_{number};\n"));
    let long_type = format!("a_{}type", "very_long_".repeat(30));
    folder.write(
        "crowded.cc",
        format!(
            "volatile int sink; struct {long_type} {{}};
void crowded() {{\n{declarations}{uses}}}
template <class T> int held(int {long_type}_argument) {{ return {long_type}_argument * sink; }}
template int held<{long_type}>(int);
"
        ),
    );
    folder.sh("gcc -g -c strays.c; clang -O2 -g -c holders.c crowded.cc; clang -O0 -g -c crowded.cc -o crowded-old.o");
    for command in [
        "strays.o -o strays.html",
        "strays.o --function early -o strays-early.html",
        "holders.o -o holders.html",
        "library.o --by function -o library.html",
        "diff crowded-old.o crowded.o -n 200 -o crowded.html",
    ] {
        folder.run(command).exits(0);
    }
}

/// Programs and their pages, made once.
fn pages() -> &'static Folder {
    static PAGES: LazyLock<Folder> = LazyLock::new(|| {
        let folder = Folder::shared("pages");
        folder
            .write("<img src=x onerror=alert(1)>.c", "int odd(int x) { return x; } /* </script><b>bold</b> <!-- */\n");
        folder.write("src/other.c", "int other(int y) {\n  return y;\n}\n");
        folder.write("copies.cc", copies_source());
        folder.write(
            "later/copies.cc",
            format!("int first(int a, int b) {{ return a; }}\n{}{}", "\n".repeat(70), copies_source()),
        );
        folder.write("long.cc", format!("int start_{}_end(int only) {{ return only; }}\n", "middle".repeat(80)));
        folder.write("call/a.c", "void log_it(long); int fetch(void);\nint main(void) {\n  int result = fetch();\n  log_it(result);\n  return 0;\n}\n");
        folder.write(
            "call/b.c",
            "volatile long sink; int fetch(void) { return 41; } void log_it(long v) { sink = sink * 3; sink = v; }\n",
        );
        folder.write("run/a.c", "volatile int sink;\nint main(void) {\n  int planted = PLANTED;\n  sink = 5;\n  sink = planted;\n  return 0;\n}\n");
        folder.sh("cp $corpora/programs/ledger.c src
            gcc -O0 -g src/*.c ./*.c -o old; gcc -O2 -g src/*.c ./*.c -o new
            clang -O2 -g src/*.c ./*.c -o clang
            clang -O2 -gline-tables-only -c src/ledger.c; clang -O2 -g ledger.o src/other.c ./*.c -o terse
            clang -O2 -g -c copies.cc long.cc; (cd later; clang -O2 -g -c copies.cc)
            (cd call; clang -O2 -g a.c b.c -o program)
            (cd run; gcc -O0 -g -DPLANTED=1 a.c -o old; gcc -O2 -g -DPLANTED=2 a.c -o new)");
        for (command, status) in [
            ("new -o build.html", 0),
            ("new --min-coverage 100 -o low.html", 1),
            ("diff old new -o diff.html", 0),
            ("diff clang terse --max-drop 1 -o terse.html", 1),
            ("diff old new clang --max-drop 1 -o trend.html", 1),
            ("copies.o --by variable -o copies.html", 0),
            ("later/copies.o -o later.html", 0),
            ("long.o --by function -o long.html", 0),
            ("audit call/program -o audit.html", 0),
            ("verify run/old run/new --max-wrong 0 -o run.html", 1),
        ] {
            folder.run(command).exits(status);
        }
        add_findings(&folder);
        add_odd_listings(&folder);
        folder
    });
    &PAGES
}
