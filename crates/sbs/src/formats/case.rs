//! The inputs of one h-update, as an `.npz` file.

use std::path::Path;

use quadriga_common::npy::{Data, Npz};

use crate::error::{Error, Result};
use crate::tensor::{Spikes, Tensor};
use crate::update::{Start, Update};

/// A shape and its values.
type Values = (Vec<usize>, Vec<f32>);

/// The arrays `weights`, `spikes` and `eps_t`, and if they are there `eps_xy`, `h_init` and
/// `forgetting_offset`. Others are ignored.
#[derive(Clone, Debug)]
pub struct Case {
    weights: Values,
    spikes_shape: Vec<usize>,
    spikes: Train,
    eps_t: Values,
    eps_xy: Option<Values>,
    h_init: Option<Values>,
    forgetting: f32,
}

#[derive(Clone, Debug)]
enum Train {
    I64(Vec<i64>),
    I32(Vec<i32>),
    U16(Vec<u16>),
    U8(Vec<u8>),
}

impl Case {
    /// Reads the file and checks its shapes. Arrays may have any numeric type and either order.
    pub fn read(path: &Path) -> Result<Self> {
        Self::from_file(&mut Npz::open(path)?).map_err(|error| error.in_file(path))
    }

    fn from_file(file: &mut Npz) -> Result<Self> {
        let array = file.array("spikes")?;
        let spikes_shape = array.shape.clone();
        let spikes = match array.data {
            Data::I32(values) => Train::I32(values),
            Data::U16(values) => Train::U16(values),
            Data::U8(values) => Train::U8(values),
            _ => Train::I64(array.into_vec().map_err(|error| Error::setting("spikes", error))?),
        };
        let (weights, eps_t) = (file.values("weights")?, file.values("eps_t")?);
        let mut optional = |name| file.contains(name).then(|| file.values::<f32>(name)).transpose();
        let (eps_xy, h_init) = (optional("eps_xy")?, optional("h_init")?);
        let forgetting = match optional("forgetting_offset")? {
            None => 0.0,
            Some((_, values)) if values.len() == 1 => values[0],
            Some((shape, _)) => return Err(Error::shape("forgetting_offset", "[]".to_owned(), &shape)),
        };
        let case = Self { weights, spikes_shape, spikes, eps_t, eps_xy, h_init, forgetting };
        case.update().output_shape()?;
        Ok(case)
    }

    /// The update, which skips negative spikes.
    pub fn update(&self) -> Update<'_> {
        fn tensor((shape, values): &Values) -> Tensor<'_> {
            Tensor::host(values, shape)
        }
        let spikes = match &self.spikes {
            Train::I64(values) => Spikes::I64(Tensor::host(values, &self.spikes_shape)),
            Train::I32(values) => Spikes::I32(Tensor::host(values, &self.spikes_shape)),
            Train::U16(values) => Spikes::U16(Tensor::host(values, &self.spikes_shape)),
            Train::U8(values) => Spikes::U8(Tensor::host(values, &self.spikes_shape)),
        };
        Update {
            eps_xy: self.eps_xy.as_ref().map(tensor),
            start: self.h_init.as_ref().map_or(Start::Uniform, |h_init| Start::From(tensor(h_init))),
            forgetting: self.forgetting,
            ..Update::new(tensor(&self.weights), spikes, tensor(&self.eps_t))
        }
    }
}
