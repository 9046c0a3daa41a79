//! Stands for `system` where there are no rings: nothing can be created or found.

use std::io;
use std::ptr::NonNull;
use std::time::Duration;

use super::Key;

fn unsupported<T>() -> io::Result<T> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "psrdada rings need Linux"))
}

pub fn is_removed(_: &io::Error) -> bool {
    false
}

#[derive(Clone, Copy)]
pub enum Segment {}

impl Segment {
    pub fn create(_: Key, _: usize) -> io::Result<Self> {
        unsupported()
    }

    pub fn find(_: Key) -> io::Result<Self> {
        unsupported()
    }

    pub fn map(self) -> io::Result<Mapping> {
        match self {}
    }

    pub fn remove(self) -> io::Result<()> {
        match self {}
    }
}

pub struct Mapping(Segment);

impl Mapping {
    pub fn memory(&self) -> NonNull<[u8]> {
        match self.0 {}
    }
}

#[derive(Clone, Copy)]
pub enum Semaphores {}

impl Semaphores {
    pub fn create(_: Key, _: usize) -> io::Result<Self> {
        unsupported()
    }

    pub fn find(_: Key, _: usize) -> io::Result<Self> {
        unsupported()
    }

    pub fn add<const N: usize>(self, _: [(u16, i16); N], _: bool, _: Duration) -> io::Result<bool> {
        match self {}
    }

    pub fn value(self, _: u16) -> io::Result<usize> {
        match self {}
    }

    pub fn last_user_is_gone(self, _: u16) -> io::Result<bool> {
        match self {}
    }

    pub fn remove(self) -> io::Result<()> {
        match self {}
    }
}
