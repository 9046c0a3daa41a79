//! What the fuzz targets share: seeds, scratch files, and the check that a refusal is cheap.

pub mod coalescence;
pub mod snn;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use peak_alloc::PeakAlloc;
use tempfile::TempDir;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

/// The most memory that may go to input which is then refused.
const MOST_WASTE: usize = 200 << 20;

/// Declares a target: a function that gives valid inputs to start from, and one that tries an input.
#[macro_export]
macro_rules! target {
    ($seeds:expr, $attempt:expr) => {
        libfuzzer_sys::fuzz_target!(init: $crate::start(env!("CARGO_BIN_NAME"), $seeds), |bytes: &[u8]| {
            let _: Option<()> = $attempt(bytes);
        });
    };
}

/// Puts the seeds into the target's corpus, and keeps the engines on this thread.
pub fn start(target: &str, seeds: fn() -> Vec<Vec<u8>>) {
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap();
    let corpus = in_repository(".fuzz/corpus").join(target);
    fs::create_dir_all(&corpus).unwrap();
    for (number, seed) in seeds().iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
    }
}

/// A path from the repository's root.
pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// A path in this process's scratch folder.
pub fn scratch(name: &str) -> PathBuf {
    static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());
    FOLDER.path().join(name)
}

/// A scratch file that holds `bytes`.
pub fn file(name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
    let path = scratch(name);
    fs::write(&path, bytes).unwrap();
    path
}

/// What `read` gives, unless it refuses. Panics if a refusal took much memory or says nothing.
pub fn accepted<T, E: ToString>(read: impl FnOnce() -> Result<T, E>) -> Option<T> {
    HEAP.reset_peak_usage();
    let before = HEAP.current_usage();
    read()
        .map_err(|error| {
            let (waste, message) = (HEAP.peak_usage().saturating_sub(before), error.to_string());
            assert!(waste <= MOST_WASTE && !message.is_empty(), "{waste} bytes went to refuse: {message}");
        })
        .ok()
}

/// For input of several parts: its first byte chooses one of `parts`, and the rest stands for that.
pub fn choose<'a, T>(parts: &'a [T], bytes: &'a [u8]) -> Option<(&'a T, &'a [u8])> {
    let (&choice, rest) = bytes.split_first()?;
    Some((parts.get(usize::from(choice))?, rest))
}

/// The inputs from which [`choose`] gives each of these contents in turn.
pub fn choices(contents: impl IntoIterator<Item = Vec<u8>>) -> Vec<Vec<u8>> {
    (0..).zip(contents).map(|(choice, content)| [vec![choice], content].concat()).collect()
}
