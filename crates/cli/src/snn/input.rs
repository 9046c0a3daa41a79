//! `snn run --input`: spikes for a network that has none, such as one from a SONATA folder.

use std::path::Path;

use quadriga_common::read_text;
use quadriga_snn::Network;
use quadriga_snn::network::{Input, MAX_SOURCES, MAX_TEXT, TextForm};

use crate::{Failure, Result};

/// Replaces an input's spikes with those of `[NAME=]FILE`, and gives the steps that they span.
/// `may_grow` is for inputs whose true size is unknown.
pub fn feed(network: &mut Network, argument: &str, may_grow: bool) -> Result<u64> {
    let file_for = |input: &Input| argument.strip_prefix(input.name.as_str())?.strip_prefix('=');
    let named = network.inputs.iter().enumerate().find_map(|(index, input)| Some((index, file_for(input)?)));
    let Some((index, file)) = named.or((network.inputs.len() == 1).then_some((0, argument))) else {
        let names: Vec<_> = network.inputs.iter().map(|input| &input.name).collect();
        let cause =
            format!("--input {argument}: give NAME=FILE, with one of the network's inputs: {names:?}");
        return Err(Failure::bad_input(cause));
    };
    let (input, file) = (&mut network.inputs[index], Path::new(file));
    let mut fed = Input::new(&input.name, if may_grow { MAX_SOURCES } else { input.size });
    fed.parse(&read_text(file, MAX_TEXT)?, TextForm::Indices)
        .map_err(|error| Failure::from(error).in_file(file))?;
    fed.size = fed.spikes.iter().flatten().map(|index| index + 1).fold(input.size, u32::max);
    *input = fed;
    Ok(input.spikes.len() as u64)
}
