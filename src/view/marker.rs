//! What a listing can say of a variable at a line. The terminal and the page share these symbols and words.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Marker {
    Blank,
    Available,
    #[serde(rename = "patchy")]
    InSomeCopies,
    Missing,
    Needed,
    Dead,
    Unassigned,
    Uncounted,
    Junk,
    Stale,
    Wrong,
}

impl Marker {
    /// In the order of their declaration, so that `marker as usize` is an index into this.
    pub const ALL: [Self; 11] = {
        use Marker::*;
        [Blank, Available, InSomeCopies, Missing, Needed, Dead, Unassigned, Uncounted, Junk, Stale, Wrong]
    };

    pub fn symbol(self) -> char {
        self.legend().0
    }

    pub fn meaning(self) -> &'static str {
        self.legend().1
    }

    fn legend(self) -> (char, &'static str) {
        match self {
            Self::Blank => (' ', "no code, or not in scope"),
            Self::Available => ('●', "available, if only in part or by entry value"),
            Self::InSomeCopies => ('◐', "available in only some copies of the function"),
            Self::Missing => ('○', "optimized out"),
            Self::Needed => ('✗', "optimized out while the program still uses it"),
            Self::Dead => ('◦', "optimized out after its last use"),
            Self::Unassigned => ('·', "not assigned yet"),
            Self::Uncounted => {
                ('-', "gone, but not counted as lost: removed, not judged, or not a statement in both builds")
            }
            Self::Junk => ('!', "has a location that shows junk or will not print"),
            Self::Stale => ('≈', "a debugger showed a stale value"),
            Self::Wrong => ('≠', "a debugger showed a wrong value"),
        }
    }
}
