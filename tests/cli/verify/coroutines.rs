//! The locals that C++ coroutines and Rust `async` functions keep outside their stack frames.

use super::*;

/// `late` is in scope before it is written, and the freed block that becomes the state has other junk in each build.
const COROUTINE: &str = "
    #include <coroutine>
    struct Task {
      struct promise_type {
        Task get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
        START initial_suspend() { return {}; }
        std::suspend_always final_suspend() noexcept { return {}; }
        void return_void() {}
        void unhandled_exception() {}
        static void *operator new(size_t size) { return memset(malloc(size), 70 + JUNK, size); }
      };
      std::coroutine_handle<promise_type> handle;
    };
    __attribute__((noinline)) Task count(int limit) {
      int planted = use(0) + PLANTED;
      int late;
      co_await std::suspend_always{};
      late = use(limit);
      for (int turn = 0; turn < limit; turn++) {
        co_await std::suspend_always{};
        late += use(turn);
      }
      seen_outside = planted + late;
    }
    int main() {
      for (int round = 2; round < 4; round++) {
        Task task = count(round);
        while (!task.handle.done()) task.handle.resume();
      }
      return 0;
    }";

#[test]
#[ignore = "needs clang-22 and gdb"]
fn the_locals_of_a_cpp_coroutine_are_judged() {
    // With optimisation, clang gives `planted` no location.
    for (compiler, level, start) in
        [("g++", "-O2", "suspend_always"), ("clang++", "-O0", "suspend_always"), ("clang++", "-O0", "suspend_never")]
    {
        let folder = Folder::new();
        folder.write("a.cpp", format!("{PRELUDE}volatile int seen_outside;{COROUTINE}"));
        folder.write("use.c", "int use(long value) { return value; }");
        folder.sh(&format!(
            "gcc -c use.c; compile='{compiler} -std=c++20 -DSTART=std::{start} -g -w a.cpp use.o'
            $compile -DPLANTED=1 -DJUNK=1 -o old
            $compile -DPLANTED=1 -DJUNK=2 -fstack-protector-all -o same
            $compile -DPLANTED=2 -DJUNK=2 {level} -o new"
        ));
        let planted = report(&folder, "old new --function count");
        assert_eq!(Vec::from_iter(found(&planted)), ["planted"], "{planted:#}");
        confirm_in_gdb(&folder, &planted);

        let same = report(&folder, "old same --function count");
        assert!(rows(&same).is_empty() && count(&same, "right") > 20 && count(&same, "unassigned") > 0, "{same:#}");
    }
}

#[test]
#[ignore = "needs gdb"]
fn the_locals_of_an_async_function_are_judged() {
    let folder = Folder::new();
    let source = "
        use std::hint::black_box;
        use std::task::{Context, Poll, Waker};
        const PLANTED: u32 = if cfg!(planted) { 2 } else { 1 };
        async fn pause() {
            let mut is_ready = false;
            std::future::poll_fn(|_| if std::mem::replace(&mut is_ready, true) { Poll::Ready(()) } else { Poll::Pending }).await
        }
        async fn count(limit: u32) -> u32 {
            let planted = black_box(PLANTED);
            let late;
            pause().await;
            late = black_box(limit);
            pause().await;
            black_box(&planted);
            black_box(late)
        }
        fn main() {
            let mut future: std::pin::Pin<Box<dyn Future<Output = u32>>> = black_box(Box::pin(count(3)));
            while future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {}
        }";
    folder.write("a.rs", source);
    folder.sh(
        "rustc='rustc --edition 2024 -g a.rs'; $rustc -Awarnings -o old; $rustc -Awarnings -Cmetadata=other -o same
        $rustc -Awarnings --cfg planted -o new",
    );
    let planted = report(&folder, "old new --include a.rs");
    assert_eq!(Vec::from_iter(found(&planted)), ["planted"], "{planted:#}");
    confirm_in_gdb(&folder, &planted);
    let same = report(&folder, "old same --include a.rs");
    assert!(rows(&same).is_empty() && count(&same, "right") > 20, "{same:#}");
}
