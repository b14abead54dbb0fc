//! `dbgstats explain` for someone who is looking at a backtrace, and gdb's `why`.

use serde_json::Value;

use crate::support::Folder;

const PROGRAM: &str = "int use(long); int get(void);
__attribute__((noinline)) int run(int n) {
  int first = get();
  use(first);
  use(n);
  int late = get();
  return use(late) + late;
}";
const STUBS: &str = "volatile long seen; int use(long v) { seen = v; return 1; } int get(void) { return 41; }";

fn program(flags: &str) -> Folder {
    let folder = Folder::new();
    folder.write("a.c", PROGRAM);
    folder.write("stubs.c", STUBS);
    folder.write("main.c", "int run(int); int main(void) { return run(3) != 42; }");
    folder.sh(&format!("gcc -O2 -g {flags} a.c stubs.c main.c -o program"));
    folder
}

fn state(folder: &Folder, question: &str) -> Value {
    folder.json(&format!("explain program {question}"))["frames"][0]["variables"][0].clone()
}

#[test]
fn a_return_address_is_looked_up_inside_its_call() {
    let folder = program("");
    // objdump heads the line after each call with its address and `<run+0x…>`.
    let listing =
        folder.sh("objdump -d --prefix-addresses --disassemble=run program | grep -A1 'call.*<get>' | sed -n 2p");
    let [address, symbol] = [0, 1].map(|field| listing.split(' ').nth(field).unwrap());
    for place in [&format!("0x{address}"), symbol, symbol.trim_matches(['<', '>'])] {
        let as_caller = folder.json(&format!("explain program {place} --caller"));
        assert_eq!(as_caller["frames"][0]["line"], 3);
        assert!(as_caller["follows_call"].is_null());
        assert_eq!(folder.json(&format!("explain program {place}"))["frames"][0]["line"], 4);
        assert!(folder.run(&format!("explain program {place}")).stdout.contains("add --caller"));
    }
    assert!(!folder.run("explain program run+0").exits(0).stdout.contains("--caller"));
    folder.run("explain program rum+4").refused(&["no symbol or section rum", "run"]);
    folder.run("explain program a.c:4 --caller").refused(&["needs an address"]);
}

#[test]
fn a_gap_has_its_reason_and_a_next_step() {
    let folder = program("");
    let overwritten = state(&folder, "a.c:5 first");
    assert_eq!(overwritten["reason"], "overwritten");
    assert_eq!(overwritten["evidence"], "its last location (rax) is overwritten by the call to use at a.c:4");
    assert_eq!(state(&folder, "a.c:4 late")["reason"], "not_yet_located");

    // The list is cut short by hand, at the first call, while `n` is safe in a saved register.
    folder.sh("gcc -O2 -g -dA -S a.c
               label=$(grep -A1 -m1 'call.*get' a.s | tail -1 | tr -d :)
               awk -v label=$label '/^.LLST0:/ { inside = 1 } inside && /list end address/ && ++count == 2 { sub(/[.]LVL[0-9]+/, label) } { print }' a.s > cut.s
               gcc cut.s stubs.c main.c -o program");
    assert_eq!(state(&folder, "a.c:5 n")["reason"], "range_ended");
    assert!(folder.run("explain program a.c:5 n").stdout.contains("dbgstats blame --function run --variable n"));
}

#[test]
#[ignore = "needs gdb"]
fn why_answers_in_any_frame_of_a_process_or_a_core() {
    let folder = program("");
    folder.sh("mkdir 'my libs'; gcc -O2 -g -shared -fPIC a.c -o 'my libs/librun.so'
               gcc -O2 -g stubs.c main.c -L'my libs' -lrun -Wl,-rpath,\"$PWD/my libs\" -o shared");
    folder.write("why.gdb", folder.run("gdb").exits(0).stdout);
    let gdb = |commands: &str| {
        folder.sh(&format!("gdb -nx -batch -iex 'set debuginfod enabled off' -x why.gdb {commands} 2>&1 || true"))
    };
    for file in ["program", "shared"] {
        let live = gdb(&format!(
            "-ex 'break use' -ex run -ex continue -ex 'why v' -ex up -ex 'why first' -ex 'gcore core' {file}"
        ));
        let dead = gdb(&format!("-ex 'why v' -ex up -ex 'why first' {file} core"));
        for printed in [live, dead].map(|wrapped| Vec::from_iter(wrapped.split_whitespace()).join(" ")) {
            assert!(printed.contains("available: rdi") && printed.contains("a.c:5: use(n);"), "{printed}");
            assert!(printed.contains("is overwritten by the call to use at a.c:4"), "{printed}");
        }
    }
    assert!(gdb("-ex why program").contains("There is no frame"));
    folder.run("core").refused(&["core", "dbgstats gdb"]);
    folder.run("explain core main").refused(&["core dump"]);
}

#[test]
#[ignore = "needs debuginfod"]
fn a_debug_file_comes_from_debuginfod() {
    let folder = program("-Wl,--build-id");
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let dbgstats = env!("CARGO_BIN_EXE_dbgstats");
    let printed = folder.sh(&format!(
        "mkdir served; objcopy --only-keep-debug program served/program.debug; strip program -o stripped
         gcc -Wl,--build-id a.c stubs.c main.c -o unknown
         env -u DEBUGINFOD_URLS debuginfod -F -p {port} -d index served > log 2>&1 & trap 'kill $!' EXIT
         export DEBUGINFOD_URLS=http://127.0.0.1:{port} DEBUGINFOD_CACHE_PATH=$PWD/cache no_proxy=127.0.0.1
         for attempt in $(seq 300); do
           rm -rf cache; {dbgstats} audit stripped --format json > served.json 2> errors && break; sleep 0.2
         done
         {dbgstats} unknown 2>&1 || true"
    ));
    let served: Value = serde_json::from_str(&folder.read("served.json")).unwrap();
    assert_eq!(served["totals"], folder.json("audit program")["totals"]);
    assert!(printed.contains("unknown: has no debug info") && printed.contains("debuginfod-find says"), "{printed}");
    folder.run("stripped").refused(&["has no debug info"]);
}
