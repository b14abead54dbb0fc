//! Inputs that several tests share, each built once per run.

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex, OnceLock};

use serde_json::Value;

use super::{Folder, sources};

/// The columns of `corpora/cases/expected.tsv`.
pub const FIGURES: [&str; 8] = [
    "functions",
    "function_bytes",
    "variables",
    "variables_with_location",
    "omitted_variables",
    "scope_bytes",
    "covered_bytes",
    "entry_value_bytes",
];

pub fn figures(report: &Value) -> [u64; 8] {
    FIGURES.map(|name| report["totals"][name].as_u64().unwrap())
}

/// Everything that `corpora/cases/build` makes.
pub fn cases() -> &'static Folder {
    static CASES: LazyLock<Folder> = LazyLock::new(|| {
        let folder = Folder::shared("cases");
        folder.sh("$corpora/cases/build .");
        folder
    });
    &CASES
}

/// Copies Lua's sources and our `main` into a folder.
///
/// Lua hashes strings by an address and the time. The copy has a fixed seed, so that `verify` can use the same builds
/// as every other test.
pub fn copy_lua(folder: &Folder) {
    folder.sh(&format!("cp {}/*.[ch] $corpora/lua-main.c .", sources("lua").display()));
    folder.sh("echo '#define luai_makeseed(L) 7' >> luaconf.h");
}

/// A folder with Lua's sources, its objects, and the program `lua`, built by a command such as `gcc -O2 -g`.
///
/// Builds are shared by their exact command, so write clang as `clang-22`. Tests may add files of their own, but must
/// leave these as they are.
pub fn lua(compiler: &str) -> &'static Folder {
    static BUILDS: Mutex<BTreeMap<String, &OnceLock<Folder>>> = Mutex::new(BTreeMap::new());
    // The lock is released before building, so that different builds can be made at once.
    let build: &OnceLock<Folder> =
        BUILDS.lock().unwrap().entry(compiler.to_owned()).or_insert_with(|| Box::leak(Box::default()));
    build.get_or_init(|| {
        let folder = Folder::shared(&format!("lua-{}", compiler.replace([' ', '='], "")));
        copy_lua(&folder);
        folder.sh(&format!("ls *.c | xargs -P2 -n6 {compiler} -w -c && {compiler} *.o -lm -o lua"));
        folder
    })
}

/// A folder with `stubs.c`, whose functions the optimiser cannot see into, and `a.c`.
pub fn with_source(source: &str) -> Folder {
    let folder = Folder::new();
    folder.write(
        "stubs.c",
        "volatile long seen = 1; int use(long v) { seen = v; return v; } int get(void) { return seen; }",
    );
    folder.write("a.c", format!("int use(long), get(void);\n{source}"));
    folder
}
