//! Why a value that a debugger shows in the build under test is called neither right nor wrong.
//!
//! Values are judged by comparing them with those of the *reference*, an unoptimised build of the same source.

/// Why there is nothing sound to compare a value with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NotJudgedReason {
    /// The reference has no such variable.
    Unpaired,
    /// The reference does not keep the variable in a stack slot.
    NoSlot,
    /// The reference may run that code optimised, or in a shared library.
    Unwatched,
    /// It is a member of a union, and may not be the one that was last stored.
    InactiveMember,
    /// It is in an array that the build keeps in memory. The location is right, but the compiler moves and drops the
    /// stores to it.
    ArrayInMemory,
    /// The reference never ran that line, or has no code for it.
    LineNotRun,
    /// The value depends on an address, the clock, a process id, random numbers or scheduling.
    Varies,
    /// The language or the library allows more than one value.
    Unspecified,
    /// The reference did not get as far, or met the limit on stops.
    CutShort,
    /// The two builds behave differently.
    RunsDiffer,
    /// A signal handler ran at a point that depends on the program's speed.
    AsynchronousSignal,
    /// After a `longjmp`, C lets a variable that has changed since the `setjmp` have either value.
    CallsSetjmp,
    /// The frame is a caller's, and its callee may have changed the variable through a pointer.
    InCallee,
    /// The value differs from one of the reference's only by rounding.
    Rounded,
    /// The linker or the compiler has merged the code of several functions.
    SharedCode,
    /// The location has an operation that is not evaluated here.
    Unsupported,
}
