//! Long work on many files: shared among threads, and shown as it goes.

use super::look::Folders;
use std::panic::resume_unwind;
use std::thread;

/// With fewer files than this for each, more threads aren't worth starting.
const FILES_PER_THREAD: usize = 500;
const MAX_THREADS: usize = 4;

pub trait Progress: Sync {
    /// A stage of `total` steps begins, and the one before it is over.
    fn begin(&self, stage: &'static str, total: usize);
    fn step(&self);
    fn end(&self);
}

/// Does `work` for each item, and returns the results in order.
pub(super) fn map<T: Sync, R: Send>(
    progress: &dyn Progress,
    stage: &'static str,
    items: &[T],
    work: impl Fn(&mut Folders, &T) -> R + Sync,
) -> Vec<R> {
    let work_through = |items: &[T]| -> Vec<R> {
        let mut folders = Folders::default();
        items.iter().map(|item| work(&mut folders, item)).inspect(|_| progress.step()).collect()
    };
    progress.begin(stage, items.len());
    let mut threads = (items.len() / FILES_PER_THREAD).clamp(1, MAX_THREADS);
    if threads > 1 {
        threads = threads.min(thread::available_parallelism().map_or(1, usize::from));
    }
    let mut shares = items.chunks(items.len().div_ceil(threads).max(1));
    let results = thread::scope(|scope| {
        let own = shares.next().unwrap_or_default();
        let spawn = |share| thread::Builder::new().spawn_scoped(scope, move || work_through(share));
        let others: Vec<_> = shares.map(|share| (share, spawn(share))).collect();
        let mut results = work_through(own);
        for (share, spawned) in others {
            results.extend(match spawned {
                Ok(thread) => thread.join().unwrap_or_else(|panic| resume_unwind(panic)),
                // The user may be at the limit of processes.
                Err(_) => work_through(share),
            });
        }
        results
    });
    progress.end();
    results
}
