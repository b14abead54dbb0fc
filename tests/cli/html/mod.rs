//! The HTML report: its data, and what a reader sees in a real browser.

mod browser;
mod data;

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
        folder
    });
    &PAGES
}
