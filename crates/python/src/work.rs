//! Running a job without the GIL: its threads, its progress, and Ctrl-C.

use std::num::NonZeroU16;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use pyo3::types::PyBool;
use quadriga_common::{Progress, Update};
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::{Error, Result};

/// Between two looks at Python's signals. Each takes the GIL, for which another thread can make it wait 5 ms.
const POLL: Duration = Duration::from_millis(100);

/// Whose threads jobs run on. It is only locked with the GIL held, so never during a fork.
static THREADS: Mutex<Threads> = Mutex::new(Threads { is_started: false, count: 0, own: None });

struct Threads {
    /// Whether rayon's global pool may exist.
    is_started: bool,
    /// 0 for rayon's choice.
    count: usize,
    /// The pool, started on demand, that replaces a global one that has another size or was lost in a fork.
    own: Option<Option<Arc<ThreadPool>>>,
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A Python class must be `Sync`, so it holds an engine in a mutex. PyO3 guards `&mut self` itself.
pub fn exclusive<T>(mutex: &mut Mutex<T>) -> &mut T {
    mutex.get_mut().unwrap_or_else(PoisonError::into_inner)
}

#[pyfunction]
pub fn set_threads(count: NonZeroU16) {
    let mut threads = lock(&THREADS);
    threads.count = count.get().into();
    if threads.is_started || ThreadPoolBuilder::new().num_threads(threads.count).build_global().is_err() {
        threads.own = Some(None);
    }
    threads.is_started = true;
}

/// A forked child has its parent's pools without their threads, and would wait for them for ever.
#[pyfunction]
pub fn after_fork() {
    let mut threads = lock(&THREADS);
    if threads.is_started {
        std::mem::forget(threads.own.replace(None));
    }
}

fn own_pool(_: Python<'_>) -> Result<Option<Arc<ThreadPool>>> {
    let threads = &mut *lock(&THREADS);
    threads.is_started = true;
    if let Some(pool @ None) = &mut threads.own {
        let built = ThreadPoolBuilder::new().num_threads(threads.count).build();
        *pool = Some(Arc::new(built.map_err(|error| Error::new(error, false))?));
    }
    Ok(threads.own.clone().flatten())
}

/// Runs a job that cannot be interrupted.
pub fn detached<T: Send, E: Send + Into<Error>>(
    py: Python<'_>,
    job: impl FnOnce() -> std::result::Result<T, E> + Send,
) -> Result<T> {
    let pool = own_pool(py)?;
    py.detach(|| if let Some(pool) = pool { pool.install(job) } else { job() }).map_err(Into::into)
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
    /// Set once there is an exception.
    pub stop: Arc<AtomicBool>,
}

impl Watch {
    pub fn new(progress: &Bound<'_, PyAny>) -> Result<Self> {
        let is_flag = progress.is_none() || progress.is_instance_of::<PyBool>();
        let is_own_line = is_flag && progress.is_truthy()?;
        let callback = match is_own_line {
            true => Some(progress.py().import("quadriga._progress")?.call_method0("Line")?.unbind()),
            false => (!is_flag).then(|| progress.clone().unbind()),
        };
        let reported = Mutex::new(Instant::now());
        Ok(Self { callback, is_own_line, reported, raised: Mutex::default(), stop: Arc::default() })
    }

    /// Runs Python code from within the job, unless that has been stopped.
    pub fn call(&self, code: impl FnOnce(Python<'_>) -> PyResult<()>) {
        if !self.stop.load(Ordering::Relaxed)
            && let Err(error) = Python::attach(code)
        {
            lock(&self.raised).get_or_insert(error);
            self.stop.store(true, Ordering::Relaxed);
        }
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
    /// reports from another pool, it gets a thread of its own while this one looks out for them.
    pub fn run<T: Send, E: Send + Into<Error>>(
        &self,
        py: Python<'_>,
        blocks: bool,
        job: impl FnOnce(Progress) -> std::result::Result<T, E> + Send,
    ) -> Result<T> {
        let job = || job(Progress::new(&|update| self.report(update)));
        let result = match own_pool(py)? {
            Some(pool) => py.detach(|| self.beside(|| pool.install(job))),
            None if blocks => py.detach(|| self.beside(job)),
            None => py.detach(job),
        };
        if let Some(line) = self.callback.as_ref().filter(|_| self.is_own_line) {
            line.call_method0(py, "clear")?;
        }
        lock(&self.raised).take().map_or(result.map_err(Into::into), |error| Err(error.into()))
    }

    fn beside<T: Send>(&self, job: impl FnOnce() -> T + Send) -> T {
        let (running, ended) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            let worker = scope.spawn(move || {
                let _running = running;
                job()
            });
            while ended.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
                self.call(|py| py.check_signals());
            }
            worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}
