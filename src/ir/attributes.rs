//! The function attributes that decide whether an unused call can be deleted.

/// What a call's attributes guarantee. The default guarantees nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Effects {
    pub never_writes: bool,
    pub will_return: bool,
    pub never_unwinds: bool,
    /// `allockind("alloc")`: the result is new memory.
    pub allocates: bool,
    pub builtin: bool,
    pub no_builtin: bool,
}

/// The common intrinsics that only compute. LLVM knows as much from their names, whatever a file declares.
const PURE_INTRINSICS: &str = "abs smax smin umax umin scmp ucmp bswap bitreverse ctpop ctlz cttz fshl fshr \
    sadd uadd ssub usub smul umul sshl ushl fabs copysign sqrt fma fmuladd floor ceil trunc rint nearbyint round \
    roundeven lround llround lrint llrint minnum maxnum minimum maximum sin cos pow powi exp exp2 log log2 log10 \
    fptosi fptoui is expect objectsize ptrmask vector";

impl Effects {
    /// What LLVM knows from the name of a callee alone.
    pub fn of_intrinsic(name: &str) -> Self {
        let family = name.strip_prefix("llvm.").and_then(|rest| rest.split('.').next());
        let is_pure = family.is_some_and(|family| PURE_INTRINSICS.split(' ').any(|pure| pure == family));
        Self { never_writes: is_pure, will_return: is_pure, never_unwinds: is_pure, ..Self::default() }
    }

    pub fn union(self, other: Self) -> Self {
        Self {
            never_writes: self.never_writes || other.never_writes,
            will_return: self.will_return || other.will_return,
            never_unwinds: self.never_unwinds || other.never_unwinds,
            allocates: self.allocates || other.allocates,
            builtin: self.builtin || other.builtin,
            no_builtin: self.no_builtin || other.no_builtin,
        }
    }

    pub fn only_computes_a_result(self) -> bool {
        self.never_writes && self.will_return && self.never_unwinds
    }

    /// Whether a call of `callee` with these attributes does nothing but allocate.
    pub fn only_allocates(self, callee: Option<&str>) -> bool {
        self.allocates || ((self.builtin || !self.no_builtin) && callee.is_some_and(is_known_allocator))
    }
}

/// The allocators that LLVM knows by name. It knows `malloc` and its kin by their `allockind`.
fn is_known_allocator(name: &str) -> bool {
    let new = ["_Znwm", "_Znam", "_Znwj", "_Znaj"].iter().find_map(|operator| name.strip_prefix(operator));
    matches!(name, "strdup" | "strndup" | "__strdup" | "__strndup")
        || matches!(new, Some("" | "RKSt9nothrow_t" | "St11align_val_t" | "St11align_val_tRKSt9nothrow_t"))
}

/// Attributes written in place, and the `#N` group that holds the rest.
#[derive(Clone, Copy, Debug, Default)]
pub struct Attributes {
    pub effects: Effects,
    pub group: Option<u32>,
}
