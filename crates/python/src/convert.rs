//! Plain Python data to and from the engines' types, through serde.

use numpy::{Element, IntoPyArray, PyArrayMethods};
use pyo3::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

pub type Object<'py> = Bound<'py, PyAny>;

/// Reads dictionaries, lists and numbers. An error starts with `name` and the path within it.
pub fn from_plain<T: DeserializeOwned>(name: &str, object: &Object) -> Result<T> {
    serde_path_to_error::deserialize(&mut pythonize::Depythonizer::from_object(object)).map_err(|error| {
        let path = if error.path().iter().len() == 0 { String::new() } else { format!(".{}", error.path()) };
        Error::value(format_args!("{name}{path}: {}", error.inner()))
    })
}

pub fn to_plain<'py>(py: Python<'py>, value: &impl Serialize) -> Result<Object<'py>> {
    Ok(pythonize::pythonize(py, value).map_err(PyErr::from)?)
}

/// An attribute, which an error names.
pub fn field<'py, T: FromPyObjectOwned<'py>>(object: &Object<'py>, name: &str) -> Result<T> {
    let named = |error: PyErr| Error::value(format_args!("{name}: {}", error.value(object.py())));
    object.getattr(name)?.extract().map_err(|error: T::Error| named(error.into()))
}

/// The option called `given`, in any letter case.
pub fn choice<T: Copy>(name: &str, given: &str, options: &[(&str, T)]) -> Result<T> {
    let found = options.iter().find(|option| option.0.eq_ignore_ascii_case(given));
    found.map(|option| option.1).ok_or_else(|| {
        let names: Vec<_> = options.iter().map(|option| option.0).collect();
        Error::value(format_args!("{name} is {given:?}, and not one of {names:?}"))
    })
}

/// Hands the values to NumPy without a copy.
pub fn array<'py, T: Element>(py: Python<'py>, values: Vec<T>) -> Object<'py> {
    values.into_pyarray(py).into_any()
}

pub fn shaped<'py, T: Element>(py: Python<'py>, values: Vec<T>, shape: &[usize]) -> Result<Object<'py>> {
    Ok(values.into_pyarray(py).reshape(shape)?.into_any())
}
