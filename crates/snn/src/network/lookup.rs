//! Finding the parts of a network by name, without searching its lists each time.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

/// Where names were last seen in one list. The list is public and may have changed since, so each
/// answer is checked against it.
#[derive(Default)]
struct Positions(Mutex<HashMap<String, usize>>);

/// A memory of names for each list. It is no part of a network's value.
#[derive(Default)]
pub(super) struct Lookup([Positions; 4]);

/// Which list.
#[derive(Clone, Copy)]
pub(super) enum List {
    Inputs,
    Populations,
    Handlers,
    Projections,
}

impl Lookup {
    /// The position of `name` among `items`, if it has been seen there and still is.
    fn known<T>(&self, list: List, items: &[T], name_of: fn(&T) -> &String, name: &str) -> Option<usize> {
        let positions = self.0[list as usize].0.lock().unwrap_or_else(PoisonError::into_inner);
        positions.get(name).copied().filter(|&i| items.get(i).is_some_and(|item| name_of(item) == name))
    }

    /// The position of `name` among `items`.
    pub fn find<T>(&self, list: List, items: &[T], name_of: fn(&T) -> &String, name: &str) -> Option<usize> {
        self.known(list, items, name_of, name).or_else(|| {
            let position = items.iter().position(|item| name_of(item) == name)?;
            let all = items.iter().enumerate().rev().map(|(i, item)| (name_of(item).clone(), i)).collect();
            *self.0[list as usize].0.lock().unwrap_or_else(PoisonError::into_inner) = all;
            Some(position)
        })
    }

    /// [`Self::find`] if it may `search`, or else what it remembers, with the list that it is in.
    pub fn ask<T>(
        &self,
        search: bool,
        list: List,
        items: &[T],
        name_of: fn(&T) -> &String,
        name: &str,
    ) -> Option<(List, usize)> {
        let position = if search { Self::find } else { Self::known };
        Some((list, position(self, list, items, name_of, name)?))
    }
}

impl Clone for Lookup {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl PartialEq for Lookup {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl std::fmt::Debug for Lookup {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("..")
    }
}
