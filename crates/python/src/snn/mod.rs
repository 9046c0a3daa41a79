//! Spiking networks.

mod network;
mod placed;
mod simulation;

use numpy::PyReadonlyArrayDyn;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use quadriga_snn::network::{Field, Input, ModelInfo, Params, TextForm};
use quadriga_snn::{Column, Rule, Values};

use crate::add_functions;
use crate::arrays::slice;
use crate::convert::{Object, array, from_plain, to_plain};
use crate::error::{Error, Result};

pub fn add_to(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<network::SnnNetwork>()?;
    module.add_class::<simulation::SnnSimulation>()?;
    module.add_class::<simulation::SnnRecording>()?;
    add_functions!(module: snn_models, snn_rule_fields, snn_parse_spikes, network::snn_generated_digits);
    Ok(())
}

macro_rules! columns {
    ($($tag:ident),*) => {
        fn from_column(py: Python<'_>, column: Column) -> Object<'_> {
            match column { $(Column::$tag(values) => array(py, values),)* }
        }

        /// The values of a field: a NumPy array, or what a network file would have.
        fn values(name: &str, object: &Object) -> Result<Values> {
            $(if let Ok(values) = object.extract::<PyReadonlyArrayDyn<_>>() {
                return Ok(Column::$tag(slice(&values)?.to_vec()).into());
            })*
            from_plain(name, object)
        }
    };
}
columns!(F64, F32, I64, Bool, I16, U16, I32, U32, U64);

fn params(fields: &Bound<'_, PyDict>) -> Result<Params> {
    let entry = |(name, object): (Object, Object)| {
        let name: String = name.extract()?;
        Ok((name.clone(), values(&name, &object)?))
    };
    fields.iter().map(entry).collect()
}

/// An input as in a network file, but with its images' pixels apart.
fn input(plain: &Object, pixels: Option<PyReadonlyArrayDyn<f32>>) -> Result<Input> {
    let mut input: Input = from_plain("input", plain)?;
    if let (Some(images), Some(pixels)) = (&mut input.images, pixels) {
        images.pixels = slice(&pixels)?.to_vec();
    }
    Ok(input)
}

/// Each one's name, type, default, and whether it is state.
fn describe<'py>(py: Python<'py>, fields: &[Field]) -> Result<Object<'py>> {
    let row = |field: &Field| (field.name, format!("{:?}", field.ty), field.default, field.is_state);
    to_plain(py, &fields.iter().map(row).collect::<Vec<_>>())
}

#[pyfunction]
fn snn_models(py: Python<'_>) -> Result<Vec<(&'static str, Object<'_>)>> {
    ModelInfo::all().iter().map(|model| Ok((model.name, describe(py, &model.fields)?))).collect()
}

#[pyfunction]
fn snn_rule_fields<'py>(rule: &Object<'py>) -> Result<Object<'py>> {
    describe(rule.py(), from_plain::<Rule>("rule", rule)?.fields())
}

#[pyfunction]
fn snn_parse_spikes(text: &str, size: u32, above: Option<f64>) -> Result<Vec<Vec<u32>>> {
    let mut input = Input::new("spikes", size);
    input.parse(text, above.map_or(TextForm::Indices, TextForm::ValuesAbove))?;
    Ok(input.spikes)
}

fn unknown(name: &str, what: &str) -> Error {
    Error::value(format_args!("{name:?}: no {what} has this name"))
}
