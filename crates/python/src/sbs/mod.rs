//! Spike-by-Spike networks.

mod files;
mod network;
mod operations;

use numpy::PyReadonlyArrayDyn;
use pyo3::prelude::*;
use quadriga_sbs::{Spikes, Tensor, TensorMut};

use crate::add_functions;
use crate::arrays::{Input, Memory, Output, Space};
use crate::convert::Object;
use crate::dlpack::Element;
use crate::error::Result;

type Floats<'py> = PyReadonlyArrayDyn<'py, f32>;
type Labels<'py> = PyReadonlyArrayDyn<'py, u32>;

pub fn add_to(module: &Bound<'_, PyModule>) -> PyResult<()> {
    use files::*;
    use network::*;
    use operations::*;
    module.add_class::<SbsLayer>()?;
    module.add_class::<SbsNetwork>()?;
    module.add_class::<SbsClassifier>()?;
    module.add_class::<SbsTrainer>()?;
    add_functions!(module: sbs_update, sbs_forward, sbs_backward, sbs_unfold, sbs_draw_spikes);
    add_functions!(module: sbs_spikes_from_uniforms, sbs_weights, sbs_classes, sbs_score, sbs_patterns);
    add_functions!(module: sbs_read_images, sbs_read_labels, sbs_find_split, sbs_write_split);
    add_functions!(module: sbs_read_config, sbs_write_config, sbs_preset);
    Ok(())
}

impl<T: Element> Input<'_, T> {
    fn tensor<'a>(&'a self, space: &'a Space) -> Result<Tensor<'a, T>> {
        Ok(match self.memory(space)? {
            Memory::Host(values) => Tensor::host(values, self.shape()),
            Memory::Device(values) => Tensor::device(values, self.shape()),
        })
    }
}

impl<T: Element> Output<'_, T> {
    fn tensor<'a>(&'a mut self, space: &'a Space) -> Result<TensorMut<'a, T>> {
        let shape = self.shape().to_vec();
        Ok(match self.memory(space)? {
            Memory::Host(values) => TensorMut::host(values, &shape),
            Memory::Device(values) => TensorMut::device(values, &shape),
        })
    }
}

enum SpikesInput<'py> {
    I64(Input<'py, i64>),
    I32(Input<'py, i32>),
    U16(Input<'py, u16>),
    U8(Input<'py, u8>),
}

impl<'py> SpikesInput<'py> {
    fn new(lent: &Object<'py>) -> Result<Self> {
        Ok(if let Some(input) = Input::if_typed(lent)? {
            Self::I64(input)
        } else if let Some(input) = Input::if_typed(lent)? {
            Self::I32(input)
        } else if let Some(input) = Input::if_typed(lent)? {
            Self::U16(input)
        } else {
            Self::U8(Input::new(lent)?)
        })
    }

    fn spikes<'a>(&'a self, space: &'a Space) -> Result<Spikes<'a>> {
        Ok(match self {
            Self::I64(input) => Spikes::I64(input.tensor(space)?),
            Self::I32(input) => Spikes::I32(input.tensor(space)?),
            Self::U16(input) => Spikes::U16(input.tensor(space)?),
            Self::U8(input) => Spikes::U8(input.tensor(space)?),
        })
    }
}
