//! Single operations on borrowed tensors.

use pyo3::prelude::*;
use quadriga_sbs::{
    Backward, Device, Draw, Dynamics, Engine, Layer, Negative, Rule, Start, State, Tensor, Update, Window,
};

use super::Labels;
use super::tensors::{Piece, SpikesInput};
use crate::arrays::{Input, Output, Space, slice};
use crate::convert::{Object, choice, from_plain, shaped};
use crate::devices::Idle;
use crate::error::{Error, Result};
use crate::work::detached;

/// How long a piece of a large batch keeps the CPU, and so Ctrl-C waiting.
const PIECE_SECONDS: f64 = 0.25;
/// What a GPU saves on host arrays that take as long to copy as to make.
const COPYING: f64 = 0.0;

/// A layer that has been parsed, which takes longer than a small pass.
#[pyclass(module = "quadriga._native", frozen)]
pub struct SbsLayer(Layer);

#[pymethods]
impl SbsLayer {
    #[new]
    fn new(plain: &Object) -> Result<Self> {
        from_plain("layer", plain).map(Self)
    }
}

/// The seed, the epoch, the layer's number and the first image's index.
type Key = (u64, u32, u32, u32);

fn draw((seed, epoch, layer, first_image): Key) -> Draw {
    Draw { seed, epoch, layer, first_image }
}

fn run(
    space: &Space,
    core_seconds: f64,
    job: impl FnOnce(&mut Engine) -> quadriga_sbs::Result<()> + Send,
) -> Result<()> {
    static ENGINES: Idle<Engine> = Idle::new();
    space.run(core_seconds, |device| {
        ENGINES.with(device, || Ok(Engine::new(device)?), |engine| Ok(job(engine)?))
    })
}

/// Calls `job` for the whole batch or, if the CPU would take long, for piece after piece with a look
/// at Python's signals in between. `job` passes the seconds that it is given on to [`run`].
fn in_pieces(
    space: &Space,
    batch: usize,
    core_seconds: f64,
    mut job: impl FnMut(Option<&Piece>, f64) -> Result<()>,
) -> Result<()> {
    if space.is_on_gpu() || core_seconds < PIECE_SECONDS {
        return job(None, core_seconds);
    }
    let threads_of = |device: &Device| Ok(matches!(device, Device::Cpu).then(rayon::current_num_threads));
    let Some(threads) = space.run(core_seconds, threads_of)? else { return job(None, core_seconds) };
    let len = ((batch * threads) as f64 * PIECE_SECONDS / core_seconds).ceil().max(1.0) as usize;
    for start in (0..batch).step_by(len) {
        space.py().check_signals()?;
        let piece = Piece { images: start..batch.min(start + len), batch };
        // The error of the whole batch has the true index of a bad element.
        job(Some(&piece), 0.0).or_else(|error| job(None, 0.0).and(Err(error)))?;
    }
    Ok(())
}

fn four_axes(name: &str, input: &Input<f32>) -> Result<[usize; 4]> {
    let shape = input.shape();
    shape
        .try_into()
        .map_err(|_| Error::value(format_args!("{name} has the shape {shape:?}, but needs four axes")))
}

fn optional<'py>(lent: Option<Object<'py>>) -> Result<Option<Input<'py, f32>>> {
    lent.as_ref().map(Input::new).transpose()
}

/// `h` and `scale` are fresh copies of a carried state, each as the array and what lends it.
#[pyfunction]
#[allow(clippy::too_many_arguments)]
pub fn sbs_update<'py>(
    space: &Object<'py>,
    weights: &Object<'py>,
    spikes: &Object<'py>,
    eps_t: &Object<'py>,
    eps_xy: Option<Object<'py>>,
    h_init: Option<Object<'py>>,
    h: Option<(Object<'py>, Object<'py>)>,
    scale: Option<(Object<'py>, Object<'py>)>,
    options: (f32, String, bool),
) -> Result<(Object<'py>, Option<Object<'py>>)> {
    let (space, (forgetting, negative, wants_scale)) = (&Space::new(space)?, options);
    let (weights, spikes, eps_t) = (Input::new(weights)?, SpikesInput::new(spikes)?, Input::new(eps_t)?);
    let (eps_xy, h_init) = (optional(eps_xy)?, optional(h_init)?);
    let negative = choice("negative", &negative, &[("skip", Negative::Skip), ("end", Negative::End)])?;
    let is_carried = h.is_some();
    let update = |piece: Option<&Piece>| {
        Ok::<_, Error>(Update {
            eps_xy: eps_xy.as_ref().map(|input| input.tensor(space)).transpose()?,
            forgetting,
            negative,
            start: match &h_init {
                _ if is_carried => Start::Carried,
                Some(h_init) => Start::From(h_init.tensor(space)?),
                None => Start::Uniform,
            },
            ..Update::new(weights.tensor(space)?, spikes.piece(space, piece)?, eps_t.tensor(space)?)
        })
    };
    let whole = update(None)?;
    let shape @ [images, _, rows, columns] = whole.output_shape()?;
    let output = |given: Option<(Object<'py>, Object<'py>)>, shape: &[usize]| match given {
        Some((array, lent)) => Output::new(array, &lent),
        None => space.empty(shape),
    };
    let mut h = output(h, &shape)?;
    let mut scale = wants_scale.then(|| output(scale, &[images, rows, columns])).transpose()?;
    in_pieces(space, images, whole.core_seconds()?, |piece, seconds| {
        let part = piece.map(|_| update(piece)).transpose()?;
        let scale = scale.as_mut().map(|scale| scale.piece(space, piece)).transpose()?;
        let (update, state) = (part.as_ref().unwrap_or(&whole), State { h: h.piece(space, piece)?, scale });
        run(space, seconds, |engine| engine.update(update, state))
    })?;
    Ok((h.array, scale.map(|scale| scale.array)))
}

#[pyfunction]
pub fn sbs_forward<'py>(
    space: &Object<'py>,
    layer: &SbsLayer,
    input: &Object<'py>,
    weights: &Object<'py>,
    key: Key,
) -> Result<Object<'py>> {
    let (space, layer) = (&Space::new(space)?, layer.0);
    let (input, weights) = (Input::new(input)?, Input::new(weights)?);
    let (shape, weights) = (four_axes("input", &input)?, weights.tensor(space)?);
    let mut h = space.empty(&layer.output_shape(shape)?)?;
    in_pieces(space, shape[0], layer.core_seconds(shape)?, |piece, seconds| {
        let (input, target, mut draw) = (input.piece(space, piece)?, h.piece(space, piece)?, draw(key));
        draw.first_image =
            draw.first_image.saturating_add(piece.map_or(0, |piece| piece.images.start as u32));
        run(space, seconds, |engine| engine.forward(&layer, &input, &weights, draw, target))
    })?;
    Ok(h.array)
}

/// `tensors` are the input, the weights, `h` and its gradient. Gives those `wanted` of the first two's gradients.
#[pyfunction]
pub fn sbs_backward<'py>(
    space: &Object<'py>,
    layer: &SbsLayer,
    tensors: [Object<'py>; 4],
    is_local: bool,
    labels: Option<Labels<'py>>,
    wanted: [bool; 2],
) -> Result<[Option<Object<'py>>; 2]> {
    let (space, layer) = (&Space::new(space)?, layer.0);
    let [input, weights, h, grad_h] = tensors.each_ref().map(Input::<f32>::new);
    let (input, weights, h, grad_h) = (input?, weights?, h?, grad_h?);
    let pass = Backward {
        input: input.tensor(space)?,
        weights: weights.tensor(space)?,
        h: h.tensor(space)?,
        grad_h: grad_h.tensor(space)?,
        rule: match (is_local, labels.as_ref().map(slice).transpose()?) {
            (false, _) => Rule::Backprop,
            (true, None) => Rule::Local,
            (true, Some(labels)) => Rule::LocalWithLabels(Tensor::host(labels, &[labels.len()])),
        },
    };
    let mut of_input = wanted[0].then(|| space.empty(input.shape())).transpose()?;
    let mut of_weights = wanted[1].then(|| space.empty(weights.shape())).transpose()?;
    let first = of_input.as_mut().map(|output| output.tensor(space)).transpose()?;
    let second = of_weights.as_mut().map(|output| output.tensor(space)).transpose()?;
    // It costs about as much as a round of NNMF.
    let round = Layer { dynamics: Dynamics::Nnmf { rounds: 1, epsilon: 0.0 }, ..layer };
    let seconds = round.core_seconds(four_axes("input", &input)?)?;
    run(space, seconds, |engine| engine.backward(&layer, &pass, first, second))?;
    Ok([of_input, of_weights].map(|output| output.map(|output| output.array)))
}

#[pyfunction]
pub fn sbs_unfold<'py>(
    space: &Object<'py>,
    window: &Object<'py>,
    input: &Object<'py>,
) -> Result<Object<'py>> {
    let (space, window): (_, Window) = (&Space::new(space)?, from_plain("window", window)?);
    let input = Input::new(input)?;
    let [images, channels, rows, columns] = four_axes("input", &input)?;
    let [rows, columns] = window.output_size([rows, columns])?;
    let mut patches = space.empty(&[images, channels.saturating_mul(window.taps()), rows, columns])?;
    let (input, target) = (input.tensor(space)?, patches.tensor(space)?);
    run(space, COPYING, |engine| engine.unfold(&window, &input, target))?;
    Ok(patches.array)
}

#[pyfunction]
pub fn sbs_draw_spikes<'py>(
    space: &Object<'py>,
    layer: &SbsLayer,
    input: &Object<'py>,
    key: Key,
) -> Result<Object<'py>> {
    let (space, layer) = (&Space::new(space)?, layer.0);
    let Dynamics::Spiking(spiking) = layer.dynamics else {
        return Err(Error::value("the layer has no spikes"));
    };
    let input = Input::new(input)?;
    let [images, _, rows, columns] = layer.output_shape(four_axes("input", &input)?)?;
    let mut spikes = space.empty(&[images, spiking.spikes, rows, columns])?;
    let (input, target) = (input.tensor(space)?, spikes.tensor(space)?);
    run(space, COPYING, |engine| engine.draw_spikes(&layer, &input, draw(key), target))?;
    Ok(spikes.array)
}

#[pyfunction]
pub fn sbs_spikes_from_uniforms<'py>(
    space: &Object<'py>,
    patches: &Object<'py>,
    uniform: &Object<'py>,
) -> Result<Object<'py>> {
    let (space, patches, uniform) = (&Space::new(space)?, Input::new(patches)?, Input::new(uniform)?);
    let mut spikes = space.empty(uniform.shape())?;
    let (patches, uniform, target) = (patches.tensor(space)?, uniform.tensor(space)?, spikes.tensor(space)?);
    run(space, COPYING, |engine| engine.spikes_from_uniforms(&patches, &uniform, target))?;
    Ok(spikes.array)
}

/// Random weights from a range and a seed, or else those of SbS pooling.
#[pyfunction]
pub fn sbs_weights<'py>(
    py: Python<'py>,
    layer: &SbsLayer,
    random: Option<([f32; 2], u64)>,
) -> Result<Object<'py>> {
    let layer = layer.0;
    let weights = detached(py, || match random {
        Some((range, seed)) => layer.random_weights(range, seed, 0),
        None => layer.pooling_weights(),
    })?;
    shaped(py, weights, &layer.weights_shape())
}
