//! Jobs that can fail, run side by side with the same outcome at any thread count.

use rayon::prelude::*;

use crate::error::Result;

/// Runs every job. If several fail, the error is that of the earliest in the list, not of the first to finish.
pub fn in_parallel<T: Send, U: Send>(jobs: Vec<T>, run: impl Fn(T) -> Result<U> + Send + Sync) -> Result<Vec<U>> {
    jobs.into_par_iter().with_max_len(1).map(run).collect::<Vec<_>>().into_iter().collect()
}

/// Runs `run(0)` and `run(1)` in parallel: one job for each of the two policies that are compared.
pub fn both<T: Send>(run: impl Fn(usize) -> Result<T> + Sync) -> Result<[T; 2]> {
    let (before, after) = rayon::join(|| run(0), || run(1));
    Ok([before?, after?])
}
