//! Numbers that are made from the low bits of a static's address, which are steady in each build and differ between
//! the two.

use super::*;

/// `table` starts `PLANTED` bytes into a page, as if the linker had put it elsewhere in each build.
const TABLE: &str = "
    #define STRING(x) #x
    #define SKIP(bytes) \".skip \" STRING(bytes) \"\\n\"
    __asm__(\".pushsection .data\\n.balign 4096\\n\" SKIP(PLANTED) \"table: .skip 64\\n.popsection\");
    extern char table[] __attribute__((visibility(\"hidden\")));\n";

const MAIN: &str = "\nint main(int count) {\n int planted = PLANTED;\n use(0);\n pack(count);\n return use(0);\n}";

/// `pack` hands the address on, and each variable in `unpack` is made from it.
#[track_caller]
fn spares_all_but_the_planted(source: &str) {
    for compiler in ["gcc", "clang", "gcc -no-pie -fno-pie"] {
        let report = finds_only_the_planted(&pair(compiler, &format!("{TABLE}{source}{MAIN}")));
        assert!(report["not_judged"]["varies"].as_u64().unwrap() >= 3, "{report:#}");
    }
}

#[test]
#[ignore = "needs clang-22"]
fn a_statics_address_is_followed_through_arrays() {
    spares_all_but_the_planted(
        "
        void *pointers[20] = {0, table};
        unsigned truncated[20];
        __attribute__((noinline)) void unpack(int index, short *masked) {
          unsigned of_pointer = (uintptr_t)pointers[index] & 0xfff;
          unsigned of_number = truncated[index] % 256;
          int as_stored = masked[index];
          use(of_pointer); use(of_number);
          use(as_stored);
          use(0);
        }
        __attribute__((noinline)) void choose(int index) {
          int way = use(10);
          if ((uintptr_t)pointers[index] & 1)
            way = use(20);
          use(way);
          use(0);
        }
        __attribute__((noinline)) void pack(int index) {
          short masked[20];
          truncated[index] = (uintptr_t)table;
          masked[index] = (uintptr_t)table & 0xff;
          unpack(index, masked);
          choose(index);
        }",
    );
}

#[test]
#[ignore = "needs clang-22"]
fn a_statics_address_is_followed_through_unions() {
    spares_all_but_the_planted(
        "
        union Cell { void *pointer; uintptr_t number; unsigned half; unsigned char bytes[8]; } fixed;
        struct Box { int tag; union Cell cell; };
        __attribute__((noinline)) void unpack(struct Box *box) {
          unsigned of_number = box->cell.number & 0xfff;
          unsigned of_half = box->cell.half % 64;
          int first_byte = box->cell.bytes[0];
          int of_static = fixed.bytes[0];
          use(of_number); use(of_half); use(first_byte);
          use(of_static);
          use(0);
        }
        __attribute__((noinline)) void pack(int unused) {
          struct Box *box = malloc(sizeof *box);
          box->cell.pointer = fixed.pointer = table;
          unpack(box);
        }",
    );
}

#[test]
fn a_statics_address_is_followed_through_other_modules() {
    let folder = Folder::new();
    folder.write("plain.c", "unsigned low_byte(void *pointer) { return (unsigned long)pointer & 0xff; }");
    let library = "
        unsigned unpack(uintptr_t number, unsigned masked) {
          unsigned of_number = number & 0xfff;
          use(of_number); use(masked);
          use(0);
          return of_number;
        }";
    let program = "
        unsigned unpack(uintptr_t, unsigned), low_byte(void *);
        __attribute__((noinline)) void pack(int unused) {
          unsigned returned = unpack((uintptr_t)table, (uintptr_t)table % 16);
          unsigned from_unwatched = low_byte(table);
          use(returned); use(from_unwatched);
          use(0);
        }";
    folder.write("work.c", format!("{PRELUDE}{library}"));
    folder.write("app.c", format!("{PRELUDE}{TABLE}{program}{MAIN}"));
    folder.write("use.c", "int use(long value) { return value; }");
    folder.sh("gcc -O2 -shared -fPIC plain.c -o libplain.so");
    for (flags, name) in [("-O0 -DPLANTED=1", "old"), ("-O2 -DPLANTED=2", "new")] {
        folder.sh(&format!(
            "mkdir {name}; gcc -g -w {flags} -shared -fPIC work.c use.c -o {name}/libwork.so
            gcc -g -w {flags} app.c -L. -L{name} -lwork -lplain -Wl,-rpath,'$ORIGIN:$ORIGIN/..' -o {name}/app"
        ));
    }
    let report = report(&folder, "old/app new/app");
    assert_eq!(Vec::from_iter(found(&report)), ["planted"], "{report:#}");
    assert!(report["not_judged"]["varies"].as_u64().unwrap() >= 4, "{report:#}");
}
