//! A device with its scratch space.

use quadriga_device::{Device, Stream};
use quadriga_sbs_kernels::map::layout::Check;
use quadriga_sbs_kernels::memory::Fault;
use simt::{Ptr, PtrMut};

use crate::backend::{Array, Backend, pieces};
use crate::cuda::LAUNCH_WORK;
use crate::error::{Error, Result};
use crate::layer::{MatrixScratch, SamplerScratch};
use crate::update::UpdateScratch;

/// Runs single operations on borrowed tensors: [`update`](Self::update),
/// [`forward`](Self::forward), [`backward`](Self::backward) and the making of spikes.
///
/// It keeps its scratch space between calls, so keep the engine. Each call returns once its work
/// has finished, and waits for no other stream unless it has to allocate.
pub struct Engine {
    pub(crate) backend: Backend,
    pub(crate) update: UpdateScratch,
    pub(crate) sampler: SamplerScratch,
    pub(crate) matrices: MatrixScratch,
    /// What a launch may ask of a multiprocessor.
    pub(crate) launch_work: usize,
    pub(crate) status: Array<u64>,
}

const NO_FAULTS: [u64; Fault::ALL.len()] = [u64::MAX; Fault::ALL.len()];

impl Engine {
    /// An engine on `device`, with a stream of its own if that is a GPU.
    pub fn new(device: &Device) -> Result<Self> {
        match device {
            Device::Cpu => Self::with_backend(Backend::Cpu),
            Device::Gpu(gpu) => Self::on_stream(gpu.stream()?),
        }
    }

    /// An engine whose work runs on `stream`, which may be another library's.
    pub fn on_stream(stream: Stream) -> Result<Self> {
        Self::with_backend(Backend::Gpu(stream))
    }

    fn with_backend(backend: Backend) -> Result<Self> {
        let mut status = Array::default();
        status.write(&backend, &NO_FAULTS)?;
        let (update, sampler, matrices) = Default::default();
        Ok(Self { backend, update, sampler, matrices, launch_work: LAUNCH_WORK, status })
    }

    pub(crate) fn status(&mut self) -> PtrMut<u64> {
        self.status.ptr_mut()
    }

    /// Queues a search of `len` values for one that is negative or not finite.
    ///
    /// # Safety
    /// They are on this device.
    pub(crate) unsafe fn check(&mut self, fault: Fault, values: Ptr<f32>, len: usize) -> Result<()> {
        for (first, count) in pieces(len, 1 << 30) {
            let check = Check {
                values: values.add(first),
                status: self.status(),
                first: first as u64,
                fault: fault as u32,
            };
            // SAFETY: the piece is within the values.
            unsafe { self.backend.map(check, count, 1) }?;
        }
        Ok(())
    }

    /// Queues `work` and finishes it. If queueing fails half way, nothing is left running on the
    /// caller's tensors, and no fault is left for the next call.
    pub(crate) fn run(
        &mut self,
        shapes: &[(Fault, &[usize])],
        work: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let queued = work(self);
        queued.and(self.finish(shapes))
    }

    /// Waits for the queued work, and names the first bad element that it met, by the shapes given.
    pub(crate) fn finish(&mut self, shapes: &[(Fault, &[usize])]) -> Result<()> {
        let status = self.status.read(&self.backend, NO_FAULTS.len())?;
        let Some((fault, flat)) = Fault::ALL.into_iter().zip(status).find(|&(_, flat)| flat != u64::MAX)
        else {
            return Ok(());
        };
        self.status.write(&self.backend, &NO_FAULTS)?;
        let shape = |fault| shapes.iter().find(|entry| entry.0 == fault).map_or(&[][..], |entry| entry.1);
        let weights =
            |axis: usize| shape(Fault::Weights).get(axis).map_or(String::new(), |len| format!(" = {len}"));
        let not_an_amount = || "is negative or not finite".to_owned();
        let (tensor, cause) = match fault {
            Fault::Weights => ("weights", not_an_amount()),
            Fault::EpsT => ("eps_t", not_an_amount()),
            Fault::EpsXy => ("eps_xy", not_an_amount()),
            Fault::HInit => ("h_init", not_an_amount()),
            Fault::H => ("h", not_an_amount()),
            Fault::Input => ("input", not_an_amount()),
            Fault::Scale => ("scale", "is outside 1 to 1e10".to_owned()),
            Fault::Uniform => ("uniform", "is outside [0, 1)".to_owned()),
            Fault::Spikes => ("spikes", format!("is not below the number of input neurons, S{}", weights(0))),
            Fault::Labels => ("labels", format!("is not below the number of neurons, H{}", weights(1))),
        };
        Err(Error::element(tensor, shape(fault), flat as usize, cause))
    }
}
