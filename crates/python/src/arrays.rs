//! Arrays that Python lends to a call: NumPy's on the host, and DLPack capsules on a GPU.
//!
//! `quadriga._arrays` has made them contiguous and of the right type.

use numpy::{PyArrayDyn, PyArrayMethods, PyReadonlyArrayDyn, PyReadwriteArrayDyn, PyUntypedArrayMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use quadriga_device::{Device, Gpu, View, ViewMut};

use crate::convert::{Object, field};
use crate::devices::{open, open_for_call};
use crate::dlpack::{Element, Foreign};
use crate::error::{Error, Result};
use crate::work::detached;

/// Where a call's arrays are and where it runs: a `quadriga._arrays.Space`.
pub struct Space<'py> {
    object: Object<'py>,
    place: Place,
}

enum Place {
    /// With the name of the device that is asked for.
    Host(String),
    /// With the stream on which the arrays' library has queued its work.
    Gpu(Gpu, usize),
}

pub enum Memory<H, D> {
    Host(H),
    Device(D),
}

pub struct Input<'py, T: Element>(Memory<PyReadonlyArrayDyn<'py, T>, (Foreign, Object<'py>)>);

pub struct Output<'py, T: Element> {
    /// What the caller gets.
    pub array: Object<'py>,
    memory: Memory<PyReadwriteArrayDyn<'py, T>, (Foreign, Object<'py>)>,
}

impl<'py> Space<'py> {
    pub fn new(object: &Object<'py>) -> Result<Self> {
        let name: String = field(object, "device")?;
        let place = match field(object, "stream")? {
            None => Place::Host(name),
            Some(stream) => match object.py().detach(|| open(&name))? {
                Device::Gpu(gpu) => Place::Gpu(gpu, stream),
                Device::Cpu => return Err(not_for_the_cpu()),
            },
        };
        Ok(Self { object: object.clone(), place })
    }

    /// A new array, from the library of the inputs.
    pub fn empty<T: Element>(&self, shape: &[usize]) -> Result<Output<'py, T>> {
        let (array, lent) = self.object.call_method1("empty", (shape, T::NAME))?.extract()?;
        Output::new(array, &lent)
    }

    /// Runs `job`, of roughly `core_seconds` on one core, once the arrays' library has done what it
    /// has queued on them. Every engine call waits for its own work, so any stream may use the outputs
    /// afterwards.
    pub fn run<T: Send>(
        &self,
        core_seconds: f64,
        job: impl FnOnce(&Device) -> Result<T> + Send,
    ) -> Result<T> {
        let ready = self.ready();
        detached(self.py(), || job(&ready(core_seconds)?))
    }

    /// What chooses the device and waits as [`Self::run`] does, for a job that is run in another way.
    pub fn ready<'a>(&'a self) -> impl FnOnce(f64) -> Result<Device> + Send + use<'a> {
        let place = &self.place;
        move |core_seconds| match place {
            Place::Host(name) => open_for_call(name, || core_seconds),
            Place::Gpu(gpu, stream) => {
                // SAFETY: it is the current stream of PyTorch or CuPy on this GPU, in the primary context.
                unsafe { gpu.borrow_stream(*stream) }.synchronize()?;
                Ok(Device::Gpu(gpu.clone()))
            }
        }
    }

    pub fn py(&self) -> Python<'py> {
        self.object.py()
    }

    pub fn is_on_gpu(&self) -> bool {
        matches!(self.place, Place::Gpu(..))
    }

    fn gpu(&self) -> Result<&Gpu> {
        match &self.place {
            Place::Gpu(gpu, _) => Ok(gpu),
            Place::Host(_) => Err(not_for_the_cpu()),
        }
    }
}

fn not_for_the_cpu() -> Error {
    Error::value("the array is on a GPU, but the job runs on the CPU")
}

fn wrong_type<T: Element>() -> Error {
    PyTypeError::new_err(format!("expected an array of {}", T::NAME)).into()
}

impl<'py, T: Element> Input<'py, T> {
    pub fn new(lent: &Object<'py>) -> Result<Self> {
        Self::if_typed(lent)?.ok_or_else(wrong_type::<T>)
    }

    /// `None` if its elements are not `T`.
    pub fn if_typed(lent: &Object<'py>) -> Result<Option<Self>> {
        if let Ok(capsule) = lent.cast::<PyCapsule>() {
            return Ok(
                Foreign::read::<T>(capsule)?.map(|foreign| Self(Memory::Device((foreign, lent.clone()))))
            );
        }
        let Ok(array) = lent.cast::<PyArrayDyn<T>>() else { return Ok(None) };
        Ok(Some(Self(Memory::Host(array.try_readonly().map_err(Error::value)?))))
    }

    pub fn shape(&self) -> &[usize] {
        match &self.0 {
            Memory::Host(array) => array.shape(),
            Memory::Device((foreign, _)) => &foreign.shape,
        }
    }

    pub fn memory<'a>(&'a self, space: &'a Space) -> Result<Memory<&'a [T], View<'a, T>>> {
        Ok(match &self.0 {
            Memory::Host(array) => Memory::Host(slice(array)?),
            Memory::Device((Foreign { address, shape }, _)) => {
                // SAFETY: the capsule keeps it allocated, and the job waits for its owner's writes.
                Memory::Device(unsafe { space.gpu()?.borrow(*address, shape.iter().product()) }?)
            }
        })
    }
}

impl<'py, T: Element> Output<'py, T> {
    pub fn new(array: Object<'py>, lent: &Object<'py>) -> Result<Self> {
        let memory = match lent.cast::<PyCapsule>() {
            Ok(capsule) => {
                Memory::Device((Foreign::read::<T>(capsule)?.ok_or_else(wrong_type::<T>)?, lent.clone()))
            }
            Err(_) => Memory::Host(lent.extract().map_err(|_| wrong_type::<T>())?),
        };
        Ok(Self { array, memory })
    }

    pub fn shape(&self) -> &[usize] {
        match &self.memory {
            Memory::Host(array) => array.shape(),
            Memory::Device((foreign, _)) => &foreign.shape,
        }
    }

    pub fn memory<'a>(&'a mut self, space: &'a Space) -> Result<Memory<&'a mut [T], ViewMut<'a, T>>> {
        Ok(match &mut self.memory {
            Memory::Host(array) => Memory::Host(array.as_slice_mut().map_err(Error::value)?),
            Memory::Device((Foreign { address, shape }, _)) => {
                // SAFETY: as for an input; and the array is new, so nobody else has it.
                Memory::Device(unsafe { space.gpu()?.borrow_mut(*address, shape.iter().product()) }?)
            }
        })
    }

    /// Its memory, which must be on a GPU.
    pub fn view<'a>(&'a mut self, space: &'a Space) -> Result<ViewMut<'a, T>> {
        match self.memory(space)? {
            Memory::Device(view) => Ok(view),
            Memory::Host(_) => Err(Error::value("the array is not on a GPU")),
        }
    }
}

/// The values in row-major order.
pub fn slice<'a, T: numpy::Element>(array: &'a PyReadonlyArrayDyn<T>) -> Result<&'a [T]> {
    let values = array.as_slice().ok().filter(|_| array.is_c_contiguous());
    values.ok_or_else(|| Error::value("the array is not contiguous and aligned"))
}
