//! psrdada's shared-memory rings, read and written without its library. They exist on Linux only;
//! elsewhere every call gives an error that says so.
//!
//! A ring at key K is two queues of blocks: data at K and headers at K + 1. An *observation* is one
//! header and the data up to an end mark.
//!
//! ```no_run
//! use quadriga_spectrometer::ring::{self, Next, Reader, Shape, Stop, Writer};
//!
//! let key = "dada".parse()?;
//! ring::create(key, Shape::default())?;
//! let mut writer = Writer::open(key, Stop::default())?;
//! writer.begin(b"HDR_SIZE 4096\n")?;
//! writer.write(&[1, 2, 3])?;
//! writer.finish()?;
//!
//! let mut reader = Reader::open(key, Stop::default())?;
//! assert!(reader.header()?.starts_with(b"HDR_SIZE"));
//! while let Next::Block(block) = reader.next_block()? {
//!     assert_eq!(block, [1, 2, 3]);
//! }
//! ring::destroy(key)?;
//! # Ok::<(), ring::Error>(())
//! ```

mod control;
mod manage;
mod queue;
mod reader;
#[cfg_attr(not(target_os = "linux"), path = "unsupported.rs")]
mod system;
#[cfg(all(test, target_os = "linux"))]
mod tests;
mod writer;

use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;
use std::{fmt, io};

pub use manage::{ReaderStatus, Shape, Status, create, destroy, status};
pub use reader::{End, Next, Reader};
pub use writer::Writer;

/// Set it, from any thread or a signal handler, to end the waits of a reader or a writer.
pub type Stop = Arc<AtomicBool>;

/// How often a wait looks at the stop flag and at the other side.
const POLL: Duration = Duration::from_millis(50);
/// How long a process that is about to free a place or a block is given to do so.
const GRACE: Duration = Duration::from_secs(1);

/// Names a ring. As text it is hexadecimal, such as `dada`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(pub u32);

impl Key {
    fn offset(self, by: i32) -> Self {
        Self(self.0.wrapping_add_signed(by))
    }
}

impl FromStr for Key {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let digits = text.trim().to_ascii_lowercase();
        match u32::from_str_radix(digits.strip_prefix("0x").unwrap_or(&digits), 16) {
            Ok(key @ 1..) => Ok(Self(key)),
            _ => Err(Error::BadKey(text.into())),
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}", self.0)
    }
}

/// A result with a ring's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// Why a ring could not be made, opened, read or written.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    /// The text is no key.
    #[error("{0:?} is no ring key: give 1 to 8 hexadecimal digits, not all 0, such as dada")]
    BadKey(String),
    /// Nothing has this key.
    #[error("there is no ring at key {0}: create it first")]
    Absent(Key),
    /// Something else has this key.
    #[error("the shared memory at key {key} is not a ring of psrdada 1.0's layout: {reason}")]
    Layout { key: Key, reason: String },
    /// The ring cannot do what was asked.
    #[error("ring {key}: {reason}")]
    Refused { key: Key, reason: String },
    /// The stop flag was set during a wait that did not end.
    #[error("ring {key}: interrupted while waiting for {awaited}")]
    Stopped { key: Key, awaited: &'static str },
    /// Another process destroyed the ring.
    #[error("ring {0} was destroyed while in use")]
    Destroyed(Key),
    /// The operating system refused.
    #[error("ring {key}: cannot {action}: {cause}")]
    System { key: Key, action: &'static str, cause: io::Error },
}

impl Error {
    /// Whether the user's input is at fault, as opposed to a failure while running.
    pub fn is_bad_input(&self) -> bool {
        matches!(self, Self::BadKey(_) | Self::Absent(_) | Self::Layout { .. } | Self::Refused { .. })
    }

    fn refused(key: Key, reason: impl Into<String>) -> Self {
        Self::Refused { key, reason: reason.into() }
    }

    fn system(key: Key, action: &'static str) -> impl Fn(io::Error) -> Self + Copy {
        move |cause| Self::System { key, action, cause }
    }
}
