//! What the keys mean.

use std::path::PathBuf;

use super::Config;
use super::keys::Keys;
use crate::error::{Error, Result, in_range};
use crate::layer::{Cooldown, Dynamics, Layer, Spiking, check_weight_range};
use crate::network::{Architecture, Learning, MOST_STAGES, Stage};
use crate::train::{Augmentation, Loss, Plateau, Settings};
use crate::window::Window;

const LAYER_TYPES: &str = "SbS, NNMF, BP SbS NNMF, Average POOLING, MAX POOLING and ONOFF";

/// A layer's entry in a list. A list of one entry gives it to all.
fn entry<T: Copy>(list: &[T], number: usize) -> Option<T> {
    list.get(if list.len() == 1 { 0 } else { number }).copied()
}

fn pair(name: &str, list: &[Vec<usize>], number: usize) -> Result<Option<[usize; 2]>> {
    match list.get(number).map(Vec::as_slice) {
        None | Some([]) => Ok(None),
        Some(&[rows, columns]) => Ok(Some([rows, columns])),
        Some(other) => Err(Error::setting(name, format!("{other:?} is not a pair"))),
    }
}

fn unsupported(name: &str, value: impl std::fmt::Debug, supported: &str) -> Error {
    Error::setting(name, format!("{value:?} is not supported; there are {supported}"))
}

impl Keys {
    pub fn config(&self, data_path: Option<PathBuf>) -> Result<Config> {
        let structure = &self.network_structure;
        if structure.layer_type.is_empty() {
            return Err(Error::setting("network_structure.layer_type", "it is missing or empty"));
        }
        in_range("the number of layers", structure.layer_type.len(), 1..=MOST_STAGES)?;
        let stages =
            (0..structure.layer_type.len()).map(|n| self.stage(n).map_err(|error| error.in_layer(n)));
        let crop = self.augmentation.crop_width_in_pixel;
        let architecture = Architecture { crop, stages: stages.collect::<Result<_>>()? };
        architecture.check()?;
        if let (Some(Stage::Layer(last, _)), classes @ 1..) =
            (architecture.stages.last(), structure.number_of_output_neurons)
            && last.neurons != classes
        {
            let cause = format!("it is {classes}, but the last layer has {}", last.neurons);
            return Err(Error::setting("number_of_output_neurons", cause));
        }
        let weight_range = match self.learning_parameters.weight_noise_range[..] {
            [] => Config::default().weight_range,
            [low, high] => [low, high],
            ref other => {
                return Err(Error::setting("weight_noise_range", format!("{other:?} is not a pair")));
            }
        };
        check_weight_range(weight_range)?;
        Ok(Config {
            architecture,
            settings: self.settings()?,
            epochs: self.epoch_id_max,
            weight_range,
            data_path,
        })
    }

    fn stage(&self, number: usize) -> Result<Stage> {
        let (structure, learning) = (&self.network_structure, &self.learning_parameters);
        let window = Window {
            kernel: pair("forward_kernel_size", &structure.forward_kernel_size, number)?.unwrap_or([1; 2]),
            stride: pair("strides", &structure.strides, number)?.unwrap_or([1; 2]),
            dilation: pair("dilation", &structure.dilation, number)?.unwrap_or([1; 2]),
            padding: pair("padding", &structure.padding, number)?.unwrap_or([0; 2]),
        };
        let name = structure.layer_type[number].trim().to_uppercase();
        let missing = |key| Error::setting(key, "it has no entry for this layer");
        let count = || entry(&self.number_of_spikes, number).ok_or_else(|| missing("number_of_spikes"));
        let dynamics = match &name {
            name if name.starts_with("AVERAGE POOLING") => return Ok(Stage::AveragePooling(window)),
            name if name.starts_with("MAX POOLING") => return Ok(Stage::MaxPooling(window)),
            name if name.starts_with("ONOFF") => return Ok(Stage::OnOff),
            name if name.starts_with("NNMF") || name.starts_with("BP SBS NNMF") => {
                Dynamics::Nnmf { rounds: count()?, epsilon: self.epsilon_0.max(0.0) }
            }
            name if name.starts_with("SBS") => Dynamics::Spiking(Spiking {
                spikes: count()?,
                epsilon_0: self.epsilon_0 * learning.eps_xy_intitial,
                cooldown: usize::try_from(self.cooldown_after_number_of_spikes)
                    .ok()
                    .map(|after| Cooldown { after, reduction: self.reduction_cooldown }),
                forgetting: self.forgetting_offset.max(0.0),
                whole_layer: self.spike_full_layer_input_distribution.get(number) == Some(&true),
            }),
            _ => return Err(unsupported("layer_type", &structure.layer_type[number], LAYER_TYPES)),
        };
        let sizes = pair("forward_neuron_numbers", &structure.forward_neuron_numbers, number)?;
        let [channels, neurons] = sizes.ok_or_else(|| missing("forward_neuron_numbers"))?;

        // A layer that skips its gradient also leaves none for the layers below.
        let is_cut_off = (number..structure.layer_type.len())
            .any(|above| entry(&learning.sbs_skip_gradient_calculation, above) == Some(true));
        let learning = match entry(&learning.w_trainable, number) == Some(true)
            && learning.learning_active
            && !is_cut_off
        {
            _ if name.contains("POOLING") => Learning::Pooling,
            false => Learning::Frozen,
            true if name.contains("LOCAL") => Learning::Local,
            true => Learning::Backprop,
        };
        Ok(Stage::Layer(Layer { channels, neurons, window, dynamics }, learning))
    }

    fn settings(&self) -> Result<Settings> {
        let keys = &self.learning_parameters;
        if !keys.optimizer_name.trim().eq_ignore_ascii_case("Adam") {
            return Err(Error::setting(
                "optimizer_name",
                format!("{:?} is not supported; there is Adam", keys.optimizer_name),
            ));
        }
        if !keys.kepp_last_grad_scale && !keys.disable_scale_grade {
            return Err(Error::setting(
                "kepp_last_grad_scale",
                "false is not supported; there is disable_scale_grade",
            ));
        }
        let mut plateau = Plateau {
            on_errors: keys.lr_scheduler_use_performance,
            last_update_only: keys.lr_scheduler_use_last_update,
            each_update: keys.adapt_learning_rate_after_minibatch,
            ..Plateau::default()
        };
        if keys.lr_scheduler_factor_w > 0.0 && keys.lr_scheduler_patience_w > 0 {
            (plateau.factor, plateau.patience) =
                (keys.lr_scheduler_factor_w, keys.lr_scheduler_patience_w.cast_unsigned());
        }
        let settings = Settings {
            seed: 0,
            batch_size: self.batch_size,
            batches_per_update: keys.number_of_batches_for_one_update,
            learning_rate: if keys.learning_rate_gamma_w > 0.0 { keys.learning_rate_gamma_w } else { 0.001 },
            weight_threshold: keys.learning_rate_threshold_w,
            loss: match keys.loss_mode {
                0 => Loss::Mixed { squared: keys.loss_coeffs_mse, divergence: keys.loss_coeffs_kldiv },
                1 => Loss::CrossEntropy,
                other => return Err(unsupported("loss_mode", other, "0 and 1")),
            },
            scale_gradients: !keys.disable_scale_grade,
            plateau: match &*keys.lr_schedule_name.trim().to_lowercase() {
                "reducelronplateau" => Some(plateau),
                "none" => None,
                _ => {
                    return Err(unsupported(
                        "lr_schedule_name",
                        &keys.lr_schedule_name,
                        "ReduceLROnPlateau and None",
                    ));
                }
            },
            augmentation: Some(match &*self.data_mode.trim().to_uppercase() {
                "" | "MNIST" => Augmentation::CROP,
                "MNIST_FASHION" | "CIFAR10" => (&self.augmentation).into(),
                _ => {
                    return Err(unsupported(
                        "data_mode",
                        &self.data_mode,
                        "MNIST, MNIST_FASHION and CIFAR10",
                    ));
                }
            }),
        };
        settings.check().map(|()| settings)
    }
}
