//! The keys that stand for a configuration.

use super::Config;
use super::keys::{AugmentationKeys, Keys};
use crate::layer::{Dynamics, Layer};
use crate::network::{Learning, Stage};
use crate::train::{Augmentation, Loss};
use crate::window::Window;

impl Keys {
    pub fn new(config: &Config) -> Self {
        let settings = &config.settings;
        let augmentation = settings.augmentation.unwrap_or(Augmentation::CROP);
        let mut keys = Self {
            data_path: config
                .data_path
                .as_ref()
                .and_then(|path| std::path::absolute(path).ok())
                .unwrap_or_default(),
            data_mode: match config.architecture.stages.first() {
                Some(Stage::Layer(Layer { channels: 3, .. }, _)) => "CIFAR10",
                _ if augmentation == Augmentation::CROP => "MNIST",
                _ => "MNIST_FASHION",
            }
            .to_owned(),
            augmentation: AugmentationKeys {
                crop_width_in_pixel: config.architecture.crop,
                ..augmentation.into()
            },
            batch_size: settings.batch_size,
            epoch_id_max: config.epochs,
            ..Self::default()
        };
        config.architecture.stages.iter().for_each(|stage| keys.push(stage));

        keys.split_step_size(&config.architecture.stages);

        let learning = &mut keys.learning_parameters;
        learning.number_of_batches_for_one_update = settings.batches_per_update;
        learning.learning_rate_gamma_w = settings.learning_rate;
        learning.learning_rate_threshold_w = settings.weight_threshold;
        learning.disable_scale_grade = !settings.scale_gradients;
        learning.weight_noise_range = config.weight_range.into();
        match settings.loss {
            Loss::Mixed { squared, divergence } => {
                (learning.loss_coeffs_mse, learning.loss_coeffs_kldiv) = (squared, divergence);
            }
            Loss::CrossEntropy => learning.loss_mode = 1,
        }
        if let Some(plateau) = settings.plateau {
            learning.lr_scheduler_factor_w = plateau.factor;
            learning.lr_scheduler_patience_w = plateau.patience.cast_signed();
            learning.lr_scheduler_use_performance = plateau.on_errors;
            learning.lr_scheduler_use_last_update = plateau.last_update_only;
            learning.adapt_learning_rate_after_minibatch = plateau.each_update;
        } else {
            learning.lr_schedule_name = "None".to_owned();
        }
        keys
    }

    /// NNMF layers take `epsilon_0` as it is, and spiking ones its product with `eps_xy_intitial`.
    fn split_step_size(&mut self, stages: &[Stage]) {
        let (mut plain, mut product) = (None, None);
        for stage in stages {
            match stage {
                Stage::Layer(Layer { dynamics: Dynamics::Nnmf { epsilon, .. }, .. }, _) => {
                    plain = Some(*epsilon)
                }
                Stage::Layer(Layer { dynamics: Dynamics::Spiking(spiking), .. }, _) => {
                    product = Some(spiking.epsilon_0)
                }
                _ => {}
            }
        }
        self.epsilon_0 = plain.or(product).unwrap_or(1.0);
        if let Some(product) = product {
            let near = product / self.epsilon_0;
            let exact = [near, near.next_up(), near.next_down()]
                .into_iter()
                .find(|factor| self.epsilon_0 * factor == product);
            self.learning_parameters.eps_xy_intitial = exact.unwrap_or(1.0);
        }
    }

    fn push(&mut self, stage: &Stage) {
        let (mut sizes, mut count, mut whole_layer) = (Vec::new(), 0, false);
        let (name, window) = match *stage {
            Stage::AveragePooling(window) => ("Average POOLING".to_owned(), window),
            Stage::MaxPooling(window) => ("MAX POOLING".to_owned(), window),
            Stage::OnOff => ("ONOFF".to_owned(), Window::square(1, 1)),
            Stage::Layer(layer, learning) => {
                sizes = vec![layer.channels, layer.neurons];
                self.network_structure.number_of_output_neurons = layer.neurons;
                let kind = match layer.dynamics {
                    Dynamics::Nnmf { rounds, .. } => {
                        count = rounds;
                        "BP SbS NNMF"
                    }
                    Dynamics::Spiking(spiking) => {
                        (count, whole_layer) = (spiking.spikes, spiking.whole_layer);
                        self.forgetting_offset = spiking.forgetting;
                        if let Some(cooldown) = spiking.cooldown {
                            self.cooldown_after_number_of_spikes = cooldown.after as i64;
                            self.reduction_cooldown = cooldown.reduction;
                        }
                        "SbS"
                    }
                };
                let ending = match learning {
                    Learning::Local => " LOCAL",
                    Learning::Pooling => " POOLING",
                    Learning::Backprop | Learning::Frozen => "",
                };
                (format!("{kind}{ending}"), layer.window)
            }
        };
        let structure = &mut self.network_structure;
        structure.layer_type.push(name);
        structure.forward_neuron_numbers.push(sizes);
        structure.forward_kernel_size.push(window.kernel.into());
        structure.strides.push(window.stride.into());
        structure.dilation.push(window.dilation.into());
        structure.padding.push(window.padding.into());
        self.number_of_spikes.push(count);
        self.spike_full_layer_input_distribution.push(whole_layer);
        self.learning_parameters.w_trainable.push(stage.learns());
    }
}
