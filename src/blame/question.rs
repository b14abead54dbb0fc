//! What the user asks about a variable, and how hard to look.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Effort {
    /// Bisect the passes, or with GCC the flags.
    #[default]
    Bisect,
    /// Try every pass on the function, or with GCC every flag.
    EveryPass,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Question {
    /// Set if the user asks only why the variable is missing at this one line.
    pub at: Option<u32>,
    /// The coverage, in percent, below which the variable counts as lost.
    pub threshold: Option<f64>,
    pub effort: Effort,
}
