//! An engine's state, which one call at a time may use.

use std::sync::{Mutex, MutexGuard, TryLockError};

use crate::error::{Error, Result};
use crate::fork::PerProcess;

pub type Guard<'a, T> = MutexGuard<'a, PerProcess<T>>;

pub struct Exclusive<T> {
    /// What Python calls it.
    name: &'static str,
    value: Mutex<PerProcess<T>>,
}

impl<T> Exclusive<T> {
    pub fn new(name: &'static str, value: T) -> Self {
        Self { name, value: PerProcess::new(value).into() }
    }

    /// Fails rather than waits: the call that has it may be waiting for this one, its callback.
    pub fn get(&self) -> Result<Guard<'_, T>> {
        self.value.try_lock().map_err(|error| {
            let cause = match error {
                TryLockError::WouldBlock => "is busy with a call, in another thread or around this callback",
                TryLockError::Poisoned(_) => "was left in disorder by an earlier call: make a new one",
            };
            Error::new(format_args!("the {} {cause}", self.name), false)
        })
    }
}
