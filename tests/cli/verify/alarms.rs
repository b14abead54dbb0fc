//! Values that differ between the builds through no fault of the debug info.

use super::*;

#[test]
fn the_clock_process_ids_and_randomness_are_not_judged() {
    let source = "
        #include <sys/random.h>
        int main(void) {
          int planted = PLANTED;
          long now = time(0), process = getpid();
          int parity = getpid() & 1;
          unsigned char bytes[4];
          getrandom(bytes, 4, 0);
          int coin = bytes[0] & 1, die = bytes[1] % 6;
          srand(getpid());
          int seeded = rand() % 3;
          struct timespec start, end;
          clock_gettime(CLOCK_MONOTONIC, &start);
          for (int turn = 0; turn < 3000; turn++)
            use(turn);
          clock_gettime(CLOCK_MONOTONIC, &end);
          int is_slow = (end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec > 20000000;
          use(now); use(process); use(parity); use(coin); use(die); use(seeded); use(is_slow);
          return use(0);
        }";
    let folder = pair("gcc", source);
    // Chance has to be given a few tries.
    for _ in 0..4 {
        assert!(finds_only_the_planted(&folder)["not_judged"]["varies"].as_u64().unwrap() >= 4);
    }
}

#[test]
#[ignore = "needs clang-22"]
fn addresses_and_what_is_made_from_them_are_not_judged() {
    let source = "
        char first[PLANTED * 17] = {1}, second[3] = {1};
        __attribute__((noinline)) unsigned hash(const void *pointer) {
          return (uintptr_t)pointer % 4093 % 64;
        }
        __attribute__((noinline)) int to_boundary(const char *pointer) {
          int steps = 0;
          while ((uintptr_t)pointer++ & 63)
            steps += use(1);
          return steps;
        }
        int main(void) {
          int planted = PLANTED;
          uintptr_t heap = (uintptr_t)malloc(8), code = (uintptr_t)main;
          unsigned low = (uintptr_t)second & 0xfff, page = (uintptr_t)main & 0xfff;
          unsigned bucket = hash(main);
          to_boundary(second);
          use(heap); use(code); use(low); use(page); use(bucket);
          return use(0);
        }";
    for compiler in ["gcc", "gcc -no-pie -fno-pie", "clang", "clang -no-pie -fno-pie"] {
        finds_only_the_planted(&pair(compiler, source));
    }
}

#[test]
fn a_call_that_depends_on_an_address_is_not_judged() {
    let source = "
        char aligned[64] __attribute__((aligned(64)));
        __attribute__((noinline)) void note(int way) { use(way); }
        __attribute__((noinline)) void choose(const char *pointer) {
          if ((uintptr_t)pointer & 1)
            note(10);
          else
            note(20);
        }
        int main(void) {
          int planted = PLANTED;
          choose(aligned + PLANTED);
          return use(0);
        }";
    finds_only_the_planted(&pair("gcc -fno-ipa-cp", source));
}

#[test]
#[ignore = "needs clang-22"]
fn code_that_the_reference_takes_from_a_library_is_not_judged() {
    let source = "
        #include <algorithm>
        #include <string>
        int main(int argc, char **) {
          int planted = PLANTED;
          use(std::char_traits<char>::length(\"two words\" + argc) + std::min<size_t>(argc, 5));
          std::string text(20 + argc, 'a');
          text.append(\"tail\" + argc).insert(3, \"inserted\" + argc);
          use(text.compare(\"other\" + argc) + text.find(\"ail\" + argc));
          return use(0);
        }";
    for compiler in ["g++", "clang++"] {
        let report = report(&pair(compiler, source), "old new");
        let in_first_frames = rows(&report).iter().filter(|row| row["frame"] == "first");
        assert_eq!(in_first_frames.map(|row| text(row, "variable")).collect::<Vec<_>>(), ["planted"], "{report:#}");
    }
}

#[test]
#[ignore = "needs clang-22"]
fn junk_before_the_first_store_is_unassigned() {
    let source = "
        __attribute__((noinline)) void dirty(void) { volatile long junk[32]; for (int i = 0; i < 32; i++) junk[i] = 77 * i; }
        __attribute__((noinline)) void fill(long *out, long value) { *out = use(value); }
        __attribute__((noinline)) void work(void) {
          long late;
          use(1);
          fill(&late, 3);
          for (int turn = 0; turn < 3; turn++) {
            long inner;
            if (turn == 2)
              use(2);
            fill(&inner, turn);
          }
          { long other; fill(&other, 99); }
        }
        int main(void) {
          int planted = PLANTED;
          dirty();
          work();
          return use(0);
        }";
    for compiler in ["gcc", "clang"] {
        assert!(count(&finds_only_the_planted(&pair(compiler, source)), "unassigned") > 0);
    }
}

/// gcc starts the assignment on its second line and comes to the first after `fill`. Clang starts on the first.
#[test]
#[ignore = "needs clang-22"]
fn junk_is_unassigned_on_any_line_of_the_statement_that_first_stores() {
    let source = "
        void dirty(void) { volatile int junk[32]; for (int i = 0; i < 32; i++) junk[i] = 99; }
        int fill(int *out) { return *out = 7; }
        void parse(int mode, int *result) {
          int end;
          *result = mode == 'x' ? use(fill(&end))
                                : fill(&end);
          use(end);
        }
        int main(void) {
          int planted = PLANTED, result = 0;
          dirty();
          parse(0, &result);
          return use(0);
        }";
    let folder = pair("gcc", source);
    folder.sh("clang -O0 -DPLANTED=2 -g -w a.c use.c -o new");
    finds_only_the_planted(&folder);
}

/// Unless `counted` is volatile, gcc drops its first store, and its slot holds whatever the loader left there.
#[test]
fn values_within_one_line_and_within_a_callee_are_known() {
    let source = "
        #define STEPS(x) do { int step = x; use(step); step *= 3; use(step); step += 4; use(step); } while (0)
        __attribute__((noinline)) void count(volatile int *out) {
          *out = 50;
          use(0);
          *out = 60;
        }
        int main(void) {
          int planted = PLANTED;
          volatile int counted = 0;
          STEPS(5);
          count(&counted);
          counted = 8, use(counted), counted = 9, exit(0);
        }";
    assert_eq!(finds_only_the_planted(&pair("gcc", source))["not_judged"]["in_callee"], 1);
}

#[test]
fn floats_that_differ_by_rounding_are_not_judged() {
    let source =
        "int main(void) {\n  int planted = PLANTED;\n  double near = 1 + PLANTED * 1e-15;\n  return use(0);\n}";
    assert!(finds_only_the_planted(&pair("gcc", source))["not_judged"]["rounded"].as_u64().unwrap() > 0);
}

#[test]
#[ignore = "needs clang-22"]
fn exceptions_leave_no_false_finding() {
    let source = "
        struct Guard { int id; ~Guard() { use(id); } };
        __attribute__((noinline)) int descend(int depth) {
          Guard guard{depth};
          int mark = depth * 2; if (depth == 3) throw mark;
          return descend(depth + 1) + mark;
        }
        int main() {
          int planted = PLANTED, total = 0;
          for (int start = 0; start < 3; start++) {
            try {
              total += descend(start);
            } catch (int thrown) {
              total += use(thrown);
            }
          }
          return use(total) != 18;
        }";
    for compiler in ["g++", "clang++"] {
        assert!(count(&finds_only_the_planted(&pair(compiler, source)), "right") > 10);
    }
}

#[test]
fn a_variable_that_longjmp_may_restore_is_not_judged() {
    let source = "
        static jmp_buf place;
        __attribute__((noinline)) void leave(int depth) {
          if (depth == 2)
            longjmp(place, 1);
          leave(depth + 1);
          use(depth);
        }
        __attribute__((noinline)) void attempt(void) {
          int changed = use(1);
          if (setjmp(place)) {
            use(0);
            return;
          }
          changed = 5;
          leave(0);
        }
        int main(void) {
          int planted = PLANTED;
          attempt();
          attempt();
          return use(0);
        }";
    finds_only_the_planted(&pair("gcc", source));
}

#[test]
#[ignore = "needs lld"]
fn functions_that_share_their_code_are_not_judged() {
    let source = "
        __attribute__((noinline)) int one(int a) {
          return use(a) * 3;
        }
        __attribute__((noinline)) int other(int b) {
          return use(b) * 3;
        }
        int main(void) {
          int planted = PLANTED;
          one(1);
          other(2);
          return use(0);
        }";
    let folder = pair("clang", source);
    folder.sh("clang -O2 -g -DPLANTED=2 -ffunction-sections -fuse-ld=lld -Wl,--icf=all a.c use.c -o new");
    assert!(finds_only_the_planted(&folder)["not_judged"]["shared_code"].as_u64().unwrap() > 0);
}

#[test]
fn builds_that_behave_differently_are_reported_first_and_not_judged() {
    for (statement, words) in [("printf(\"%d\", planted)", "standard output"), ("exit(planted)", "exit status")] {
        let folder = pair("gcc", &format!("int main(void) {{\n int planted = PLANTED;\n use(0);\n {statement};\n}}"));
        let printed = folder.run("verify old new").exits(1).stdout;
        assert!(printed.lines().next().unwrap().contains(words), "{printed}");
        assert!(printed.contains("new: not judged") && !printed.contains("no wrong"), "{printed}");
        assert!(folder.run("verify old new --details").exits(1).stdout.contains("not measured"));
        assert!(folder.run("verify old new --max-wrong 50").exits(1).stderr.contains("could not be judged"));
    }
}

#[test]
fn output_that_always_varies_hides_no_finding() {
    let source = "int main(void) {\n int planted = PLANTED;\n printf(\"%d\", getpid());\n return use(0);\n}";
    assert!(finds_only_the_planted(&pair("gcc", source))["warnings"][0].as_str().unwrap().contains("so do two runs"));
}

#[test]
fn a_jump_table_into_the_middle_of_a_line_is_followed() {
    let source = "
        volatile int v;
        void choose(int k) {
          switch (k) {
            case 0: v = 0; case 1: v = 1; case 2: v = 2; case 3: v = 3; case 4: v = 4; case 5: v = 5;
          }
          use(k);
        }
        int main(int count, char **words) { choose(count - 1), choose(count + 2); return 0; }";
    let report = super::report(&pair("gcc", source), "old old");
    assert!(super::rows(&report).is_empty() && super::count(&report, "right") > 5, "{report:#}");
}

#[test]
fn a_run_that_shows_no_value_fails_and_says_why() {
    let folder = pair("gcc", "void unreached(int never) { use(never); }\nint main(void) { return 0; }");
    assert!(folder.run("verify old new").exits(1).stdout.starts_with("Nothing was judged: the run showed no"));
}

#[test]
#[ignore = "needs clang-22"]
fn the_size_of_a_comparison_and_the_programs_own_path_are_not_judged() {
    let source = "
        __attribute__((noinline)) int order_of(void) {
          char left[] = \"apple pie\", right[] = \"grape pie\";
          int order = memcmp(left, right, 5);
          use(order < 0);
          return order;
        }
        int main(void) {
          int planted = PLANTED;
          int passed_on = order_of();
          static char path[4096];
          long length = readlink(\"/proc/self/exe\", path, sizeof path);
          int last = path[length - 1], resolved = strlen(realpath(\"/proc/self/exe\", 0));
          use(passed_on < 0); use(length); use(last); use(resolved);
          return use(0);
        }";
    for compiler in ["gcc", "clang"] {
        let folder = pair(compiler, source);
        folder.sh("mv old reference");
        let report = report(&folder, "reference new");
        assert_eq!(Vec::from_iter(found(&report)), ["planted"], "{report:#}");
    }
}

/// 0.1 * 10 - 1 is 0 if the product is rounded, and 2^-54 if it is not.
#[test]
fn what_is_made_from_a_fused_multiply_add_is_not_judged() {
    let source = "
        volatile double in[3] = {0.1, 10.0, -1.0}, out;
        __attribute__((noipa)) void keep(double passed) {\n out = passed;\n}
        int main(void) {
          int planted = PLANTED;
          double product = in[0] * in[1];
          double rest = product + in[2];
          int is_positive = rest > 0;
          keep(rest);
          use(is_positive);
          return use(0);
        }";
    let report = finds_only_the_planted(&pair("gcc -mfma", source));
    assert!(report["not_judged"]["unspecified"].as_u64().unwrap() > 0, "{report:#}");
}

/// gcc evaluates arguments from the right, and clang from the left.
#[test]
#[ignore = "needs clang-22"]
fn arguments_that_two_compilers_evaluate_in_other_orders_are_not_judged() {
    let source = "
        int counter;
        int next(void) { return ++counter; }
        int take(int first, int second) {
          int difference = first - second;
          return use(difference);
        }
        int main(void) {
          int planted = PLANTED;
          take(next(), next());
          return use(0);
        }";
    for (one, other) in [("gcc", "clang"), ("clang", "gcc")] {
        let folder = pair(one, source);
        folder.sh(&format!("{other} -O0 -DPLANTED=2 -g -w a.c use.c -o new"));
        assert!(finds_only_the_planted(&folder)["not_judged"]["unspecified"].as_u64().unwrap() > 0);
    }
}

/// The freed block that `malloc` hands out again holds something else in each build.
#[test]
fn a_member_that_was_never_set_on_the_heap_is_not_judged() {
    let source = "
        struct Record { long set, also, never; };
        __attribute__((noipa)) struct Record *make(void) {
          volatile long *earlier = malloc(sizeof(struct Record));
          earlier[2] = PLANTED;
          free((void *)earlier);
          struct Record *made = malloc(sizeof *made);
          made->set = made->also = 1;
          return made;
        }
        int main(void) {
          int planted = PLANTED;
          struct Record copy = *make();
          use((long)&copy);
          return use(0);
        }";
    finds_only_the_planted(&pair("gcc", source));
}

#[test]
fn functions_that_gcc_has_merged_are_not_judged() {
    let source = "
        static __attribute__((noinline)) int one(int a) {
          return use(a) * use(a + 3);
        }
        static __attribute__((noinline)) int other(int b) {
          return use(b) * use(b + 3);
        }
        int main(int count, char **words) {
          int planted = PLANTED;
          use(one(count));
          use(other(count + 7));
          return use(0);
        }";
    let folder = pair("gcc", source);
    folder.sh("strip -N other new");
    assert!(finds_only_the_planted(&folder)["not_judged"]["shared_code"].as_u64().unwrap() > 0);
}

#[test]
fn a_member_that_a_callee_never_set_is_not_judged() {
    let source = "
        struct Record { long never, set, also, last; };
        __attribute__((noipa)) void dirty(void) { volatile long junk[64]; for (int i = 0; i < 64; i++) junk[i] = PLANTED; }
        __attribute__((noipa)) void fill(struct Record *out) {
          struct Record made;
          made.set = made.also = made.last = 1;
          *out = made;
        }
        int main(void) {
          int planted = PLANTED;
          struct Record copy;
          dirty();
          fill(&copy);
          use(0);
          return use(0);
        }";
    let report = report(&pair("gcc", source), "old new --function main");
    assert_eq!(Vec::from_iter(found(&report)), ["planted"], "{report:#}");
    assert!(report["not_judged"]["varies"].as_u64().unwrap() > 0, "{report:#}");
}

#[test]
fn a_statics_address_is_followed_through_the_heap() {
    let source = "
        char padding[PLANTED * 50] = {1}, table[100];
        struct Box { void *pointer; uintptr_t number; unsigned hash; struct Box *next; };
        __attribute__((noipa)) void unpack(struct Box *box) {
          unsigned of_pointer = (uintptr_t)box->pointer & 0xfff;
          unsigned of_number = box->next->number % 256;
          unsigned hash = box->hash;
          use(of_pointer); use(of_number);
          use(hash);
        }
        int main(void) {
          int planted = PLANTED;
          struct Box *box = malloc(sizeof *box);
          box->pointer = table;
          box->number = (uintptr_t)table;
          box->hash = (uintptr_t)table & 0xfff;
          box->next = box;
          unpack(box);
          return use(0);
        }";
    assert!(finds_only_the_planted(&pair("gcc", source))["not_judged"]["varies"].as_u64().unwrap() >= 3);
}
