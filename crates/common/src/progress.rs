//! How a long job tells its caller how far it is, and learns that it should stop.

use std::ops::ControlFlow;

/// How far a job is.
#[derive(Clone, Copy, Debug)]
pub struct Update<'a> {
    /// What is being counted, such as `steps`.
    pub stage: &'a str,
    /// How many are done.
    pub done: u64,
    /// How many there are in all, or 0 if that is not known.
    pub total: u64,
}

/// The caller asked the job to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("interrupted")]
pub struct Cancelled;

type Callback<'a> = dyn Fn(Update) -> ControlFlow<()> + Sync + 'a;

/// A callback for updates, or none. It cancels the job by returning `Break`.
#[derive(Clone, Copy, Default)]
pub struct Progress<'a>(Option<&'a Callback<'a>>);

impl<'a> Progress<'a> {
    /// Reports to nobody and never cancels.
    pub const NONE: Self = Self(None);

    /// Reports to `callback`.
    pub fn new(callback: &'a (impl Fn(Update) -> ControlFlow<()> + Sync)) -> Self {
        Self(Some(callback))
    }

    /// Tells the callback. A job should call this every few tenths of a second at least.
    pub fn report(self, stage: &str, done: u64, total: u64) -> Result<(), Cancelled> {
        let stop = self.0.is_some_and(|callback| callback(Update { stage, done, total }).is_break());
        if stop { Err(Cancelled) } else { Ok(()) }
    }
}
