//! Running a job without the GIL: its progress, its callbacks, and Ctrl-C.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use quadriga_common::{Progress, Update};
use rayon::ThreadPool;

use crate::error::{Error, Result};
use crate::threads::own_pool;

/// Between two looks at Python's signals. Each takes the GIL, for which another thread can make it wait 5 ms.
const POLL: Duration = Duration::from_millis(100);

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs a job that cannot be interrupted.
pub fn detached<T: Send, E: Send + Into<Error>>(
    py: Python<'_>,
    job: impl FnOnce() -> std::result::Result<T, E> + Send,
) -> Result<T> {
    let own = own_pool(py)?;
    let pool: Option<&ThreadPool> = own.as_ref().map(|own| &***own);
    py.detach(|| if let Some(pool) = pool { pool.install(job) } else { job() }).map_err(Into::into)
}

/// As [`detached`], for a job that cannot fail.
pub fn computed<T: Send>(py: Python<'_>, job: impl FnOnce() -> T + Send) -> Result<T> {
    detached(py, || Ok::<_, Error>(job()))
}

/// Runs a job that reports its progress, to `progress` as the Python API defines it.
pub fn watched<T: Send, E: Send + Into<Error>>(
    progress: &Bound<'_, PyAny>,
    job: impl FnOnce(Progress) -> std::result::Result<T, E> + Send,
) -> Result<T> {
    Watch::new(progress)?.run(progress.py(), false, job)
}

/// Stops a job when Python raises an exception, in a signal handler or a callback.
pub struct Watch {
    callback: Option<Py<PyAny>>,
    is_own_line: bool,
    reported: Mutex<Instant>,
    raised: Mutex<Option<PyErr>>,
    /// Set once there is an exception, or no interpreter.
    pub stop: Arc<AtomicBool>,
}

impl Watch {
    pub fn new(progress: &Bound<'_, PyAny>) -> Result<Self> {
        let is_own_line = !progress.is_callable() && progress.is_truthy()?;
        let callback = match is_own_line {
            true => Some(progress.py().import("quadriga._progress")?.call_method0("Line")?.unbind()),
            false => progress.is_callable().then(|| progress.clone().unbind()),
        };
        Ok(Self { callback, is_own_line, ..Self::silent() })
    }

    /// One that only looks out for signals.
    pub fn silent() -> Self {
        let (reported, raised, stop) = (Instant::now().into(), Mutex::default(), Arc::default());
        Self { callback: None, is_own_line: false, reported, raised, stop }
    }

    /// Runs Python code from within the job, unless that has been stopped.
    pub fn call(&self, code: impl FnOnce(Python<'_>) -> PyResult<()>) {
        if self.stop.load(Ordering::Relaxed) {
            return;
        }
        match Python::try_attach(code) {
            Some(Ok(())) => return,
            Some(Err(error)) => _ = lock(&self.raised).get_or_insert(error),
            // The job is a daemon thread's, and the interpreter is shutting down.
            None => {}
        }
        self.stop.store(true, Ordering::Relaxed);
    }

    fn report(&self, Update { stage, done, total }: Update) -> ControlFlow<()> {
        let is_last = self.callback.is_some() && total > 0 && done == total;
        if is_last || lock(&self.reported).elapsed() >= POLL {
            self.call(|py| {
                py.check_signals()?;
                self.callback.iter().try_for_each(|call| call.call1(py, (stage, done, total)).map(drop))
            });
            *lock(&self.reported) = Instant::now();
        }
        if self.stop.load(Ordering::Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    /// Python handles signals on its main thread alone. So if the job `blocks` without reporting, or
    /// runs in another pool, this thread looks out for them meanwhile.
    pub fn run<T: Send, E: Send + Into<Error>>(
        &self,
        py: Python<'_>,
        blocks: bool,
        job: impl FnOnce(Progress) -> std::result::Result<T, E> + Send,
    ) -> Result<T> {
        let job = || job(Progress::new(&|update| self.report(update)));
        let own = own_pool(py)?;
        let result = match own.as_ref().map(|own| &***own) {
            None if !blocks => py.detach(job),
            pool => py.detach(|| self.beside(pool, job)),
        };
        let raised = lock(&self.raised).take();
        if let Some(line) = self.callback.as_ref().filter(|_| self.is_own_line) {
            line.call_method0(py, "clear")?;
        }
        raised.map_or(result.map_err(Into::into), |error| Err(error.into()))
    }

    /// Runs `job` in `pool`, or else on a new thread.
    fn beside<T: Send>(&self, pool: Option<&ThreadPool>, job: impl FnOnce() -> T + Send) -> T {
        let (sender, receiver) = mpsc::sync_channel(1);
        let work = move || _ = sender.send(job());
        let wait = || loop {
            match receiver.recv_timeout(POLL) {
                Err(RecvTimeoutError::Timeout) => self.call(|py| py.check_signals()),
                ended => return ended.ok(),
            }
        };
        let result = match pool {
            Some(pool) => pool.in_place_scope(|scope| {
                scope.spawn(|_| work());
                wait()
            }),
            None => std::thread::scope(|scope| {
                scope.spawn(work);
                wait()
            }),
        };
        result.expect("a scope passes on its job's panic")
    }
}
