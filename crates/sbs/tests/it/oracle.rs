//! A slow, plain model in f64. It shares only its descriptions of layers with the engine.

use quadriga_sbs::{Spiking, Window};

const ETA: f64 = 1e-20;

/// `[B, C, X, Y]`.
#[derive(Clone, Debug)]
pub struct Map {
    pub shape: [usize; 4],
    pub values: Vec<f64>,
}

impl Map {
    pub fn new(shape: [usize; 4], values: &[f32]) -> Self {
        Self { shape, values: values.iter().copied().map(f64::from).collect() }
    }

    pub fn zeros(shape: [usize; 4]) -> Self {
        Self { shape, values: vec![0.0; shape.iter().product()] }
    }

    pub fn at(&self, b: usize, c: usize, xy: usize) -> usize {
        (b * self.shape[1] + c) * self.shape[2] * self.shape[3] + xy
    }

    /// Each image and position.
    pub fn sites(&self) -> Vec<(usize, usize)> {
        (0..self.shape[0]).flat_map(|b| (0..self.shape[2] * self.shape[3]).map(move |xy| (b, xy))).collect()
    }

    pub fn column(&self, (b, xy): (usize, usize)) -> Vec<f64> {
        (0..self.shape[1]).map(|c| self.values[self.at(b, c, xy)]).collect()
    }

    pub fn set_column(&mut self, (b, xy): (usize, usize), column: &[f64]) {
        for (c, &value) in column.iter().enumerate() {
            let at = self.at(b, c, xy);
            self.values[at] = value;
        }
    }

    /// A map with the same sites and `channels`, made a column at a time.
    pub fn with_columns(&self, channels: usize, mut column: impl FnMut((usize, usize)) -> Vec<f64>) -> Self {
        let mut map = Self::zeros([self.shape[0], channels, self.shape[2], self.shape[3]]);
        self.sites().into_iter().for_each(|site| map.set_column(site, &column(site)));
        map
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn normalised(values: Vec<f64>) -> Vec<f64> {
    let sum = values.iter().sum::<f64>() + ETA;
    values.into_iter().map(|value| value / sum).collect()
}

pub struct Update<'a> {
    pub weights: &'a [f64],
    pub h_init: Vec<f64>,
    pub eps_t: Vec<f64>,
    pub eps_xy: Option<&'a [f64]>,
    pub forgetting: f64,
    pub negative_ends: bool,
}

impl<'a> Update<'a> {
    pub fn of_layer(spiking: &Spiking, weights: &'a [f64], neurons: usize) -> Self {
        let eps = |t: usize| {
            let cooled = spiking
                .cooldown
                .filter(|cooldown| t >= cooldown.after)
                .map_or(1.0, |cooldown| cooldown.reduction);
            f64::from(spiking.epsilon_0) / (t as f64 + 1.0).sqrt() / f64::from(cooled)
        };
        let (h_init, eps_t) = (vec![1.0 / neurons as f64; neurons], (0..spiking.spikes).map(eps).collect());
        Self {
            weights,
            h_init,
            eps_t,
            eps_xy: None,
            forgetting: spiking.forgetting.into(),
            negative_ends: false,
        }
    }

    /// In the normalised form, for spikes of `shape`.
    pub fn run(&self, spikes: &[i64], shape: [usize; 4]) -> Map {
        let spikes = Map { shape, values: spikes.iter().map(|&s| s as f64).collect() };
        let (neurons, f) = (self.h_init.len(), self.forgetting.max(0.0));
        spikes.with_columns(neurons, |site| {
            let (mut h, mut sigma) = (self.h_init.clone(), 1.0);
            for (t, s) in spikes.column(site).into_iter().enumerate() {
                sigma = if sigma > 1e10 { 1.0 } else { sigma };
                match s < 0.0 {
                    true if self.negative_ends => break,
                    true => continue,
                    false => {}
                }
                let row = &self.weights[s as usize * neurons..][..neurons];
                let eps = self.eps_t[t]
                    * self.eps_xy.map_or(1.0, |eps| eps[s as usize * shape[2] * shape[3] + site.1]);
                let (r, growth) = (dot(&h, row), 1.0 + eps * (1.0 + f));
                if sigma * r > 1e-10 {
                    h = h
                        .iter()
                        .zip(row)
                        .map(|(h, w)| (h + eps * h * w / r + eps * f / neurons as f64) / growth)
                        .collect();
                    sigma *= growth;
                }
            }
            h
        })
    }
}

/// The shape of an input's patches, and for each of their elements where in the input it lies.
pub fn sources(
    window: &Window,
    [images, channels, rows, columns]: [usize; 4],
) -> ([usize; 4], Vec<Option<usize>>) {
    let Window { kernel: [kx, ky], stride: [sx, sy], dilation: [dx, dy], padding: [px, py] } = *window;
    let (across, down) =
        ((columns + 2 * py - dy * (ky - 1) - 1) / sy + 1, (rows + 2 * px - dx * (kx - 1) - 1) / sx + 1);
    let mut sources = Vec::new();
    for plane in 0..images * channels {
        for (a, e) in (0..kx).flat_map(|a| (0..ky).map(move |e| (a, e))) {
            for (x, y) in (0..down).flat_map(|x| (0..across).map(move |y| (x, y))) {
                let row = (x * sx + a * dx).checked_sub(px).filter(|&row| row < rows);
                let column = (y * sy + e * dy).checked_sub(py).filter(|&column| column < columns);
                sources.push(row.zip(column).map(|(row, column)| (plane * rows + row) * columns + column));
            }
        }
    }
    ([images, channels * kx * ky, down, across], sources)
}

pub fn unfold(window: &Window, input: &Map, padding: f64) -> Map {
    let (shape, sources) = sources(window, input.shape);
    Map { shape, values: sources.into_iter().map(|at| at.map_or(padding, |at| input.values[at])).collect() }
}

pub fn fold(window: &Window, patches: &Map, shape: [usize; 4]) -> Map {
    let mut input = Map::zeros(shape);
    for (at, value) in sources(window, shape).1.into_iter().zip(&patches.values) {
        at.into_iter().for_each(|at| input.values[at] += value);
    }
    input
}

/// The pooled map, and the derivative of each of its values by each tap.
pub fn pool(window: &Window, input: &Map, maximum: bool) -> (Map, Map) {
    let (patches, taps) = (unfold(window, input, if maximum { -1.0 } else { 0.0 }), window.taps());
    let shares = patches.with_columns(patches.shape[1], |site| {
        let of_channel = |values: &[f64]| -> Vec<f64> {
            let best = values.iter().position(|value| values.iter().all(|other| other <= value));
            (0..taps)
                .map(|tap| if maximum { f64::from(Some(tap) == best) } else { 1.0 / taps as f64 })
                .collect()
        };
        patches.column(site).chunks(taps).flat_map(of_channel).collect()
    });
    let pooled = patches.with_columns(input.shape[1], |site| {
        let (values, shares) = (patches.column(site), shares.column(site));
        values
            .chunks(taps)
            .zip(shares.chunks(taps))
            .map(|(values, shares)| dot(values, shares).max(0.0))
            .collect()
    });
    (pooled, shares)
}

pub fn on_off(input: &Map) -> Map {
    input.with_columns(2 * input.shape[1], |site| {
        [1.0, -1.0]
            .iter()
            .flat_map(|sign| input.column(site).into_iter().map(move |x| (sign * (x - 0.5)).max(0.0)))
            .collect()
    })
}

pub fn nnmf(patches: &Map, weights: &[f64], rounds: usize, epsilon: f64) -> Map {
    let neurons = weights.len() / patches.shape[1];
    patches.with_columns(neurons, |site| {
        let (p, mut h) = (normalised(patches.column(site)), vec![1.0 / neurons as f64; neurons]);
        for _ in 0..rounds {
            let ratios: Vec<f64> =
                weights.chunks(neurons).zip(&p).map(|(row, p)| p / (dot(row, &h) + ETA)).collect();
            let support = |i: usize| {
                weights.chunks(neurons).zip(&ratios).map(|(row, ratio)| row[i] * ratio).sum::<f64>()
            };
            let factor = |i| if epsilon > 0.0 { 1.0 + epsilon * support(i) } else { support(i) };
            h = normalised((0..neurons).map(|i| h[i] * factor(i)).collect());
        }
        h
    })
}

#[derive(Clone, Copy)]
pub enum Rule<'a> {
    Backprop,
    Local(Option<&'a [u32]>),
}

/// The gradients of the patches and of the weights.
pub fn backward(patches: &Map, weights: &[f64], h: &Map, delta: &Map, rule: Rule) -> (Map, Vec<f64>) {
    let (neurons, mut grad_weights) = (h.shape[1], vec![0.0; weights.len()]);
    let grad_patches = patches.with_columns(patches.shape[1], |site| {
        let (p, h, delta) = (normalised(patches.column(site)), h.column(site), delta.column(site));
        let of_row = |(s, row): (usize, &[f64])| {
            let (r, q) = (dot(row, &h), (0..neurons).map(|i| row[i] * h[i] * delta[i]).sum::<f64>());
            for i in 0..neurons {
                grad_weights[s * neurons + i] += match rule {
                    Rule::Backprop => h[i] * p[s] * (r * delta[i] - q) / (r * r + ETA),
                    Rule::Local(None) => -2.0 * (p[s] - r) * h[i],
                    Rule::Local(Some(labels)) => -2.0 * (p[s] - r) * f64::from(labels[site.0] as usize == i),
                };
            }
            q / (r + ETA)
        };
        weights.chunks(neurons).enumerate().map(of_row).collect()
    });
    (grad_patches, grad_weights)
}
