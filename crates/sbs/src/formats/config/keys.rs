//! The keys of pytorch-sbs's JSON files that we use, with its defaults. Others are ignored.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::train::Augmentation;

#[derive(Serialize, Deserialize)]
#[serde(default, expecting = "an object")]
pub struct Keys {
    pub data_path: PathBuf,
    pub data_mode: String,
    pub network_structure: Structure,
    pub learning_parameters: LearningKeys,
    pub augmentation: AugmentationKeys,
    pub batch_size: usize,
    pub epoch_id_max: u32,
    pub number_of_spikes: Vec<usize>,
    pub epsilon_0: f32,
    pub forgetting_offset: f32,
    pub cooldown_after_number_of_spikes: i64,
    pub reduction_cooldown: f32,
    pub spike_full_layer_input_distribution: Vec<bool>,
}

impl Default for Keys {
    fn default() -> Self {
        Self {
            data_path: PathBuf::new(),
            data_mode: String::new(),
            network_structure: Structure::default(),
            learning_parameters: LearningKeys::default(),
            augmentation: Augmentation::FULL.into(),
            batch_size: 500,
            epoch_id_max: 10_000,
            number_of_spikes: Vec::new(),
            epsilon_0: 1.0,
            forgetting_offset: -1.0,
            cooldown_after_number_of_spikes: -1,
            reduction_cooldown: 25.0,
            spike_full_layer_input_distribution: Vec::new(),
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, expecting = "an object")]
pub struct Structure {
    pub number_of_output_neurons: usize,
    pub layer_type: Vec<String>,
    pub forward_neuron_numbers: Vec<Vec<usize>>,
    pub forward_kernel_size: Vec<Vec<usize>>,
    pub strides: Vec<Vec<usize>>,
    pub dilation: Vec<Vec<usize>>,
    pub padding: Vec<Vec<usize>>,
}

#[derive(Serialize, Deserialize)]
#[serde(default, expecting = "an object")]
pub struct LearningKeys {
    pub learning_active: bool,
    pub kepp_last_grad_scale: bool,
    pub loss_mode: i64,
    pub loss_coeffs_mse: f32,
    pub loss_coeffs_kldiv: f32,
    pub optimizer_name: String,
    pub learning_rate_gamma_w: f64,
    pub learning_rate_threshold_w: f32,
    pub lr_schedule_name: String,
    pub lr_scheduler_use_performance: bool,
    /// Ours alone.
    pub lr_scheduler_use_last_update: bool,
    pub lr_scheduler_factor_w: f64,
    pub lr_scheduler_patience_w: i32,
    pub adapt_learning_rate_after_minibatch: bool,
    pub number_of_batches_for_one_update: usize,
    pub weight_noise_range: Vec<f32>,
    pub eps_xy_intitial: f32,
    pub disable_scale_grade: bool,
    pub sbs_skip_gradient_calculation: Vec<bool>,
    pub w_trainable: Vec<bool>,
}

impl Default for LearningKeys {
    fn default() -> Self {
        Self {
            learning_active: true,
            kepp_last_grad_scale: true,
            loss_mode: 0,
            loss_coeffs_mse: 0.5,
            loss_coeffs_kldiv: 1.0,
            optimizer_name: "Adam".to_owned(),
            learning_rate_gamma_w: -1.0,
            learning_rate_threshold_w: 1e-5,
            lr_schedule_name: "ReduceLROnPlateau".to_owned(),
            lr_scheduler_use_performance: false,
            lr_scheduler_use_last_update: false,
            lr_scheduler_factor_w: 0.75,
            lr_scheduler_patience_w: -1,
            adapt_learning_rate_after_minibatch: false,
            number_of_batches_for_one_update: 1,
            weight_noise_range: Vec::new(),
            eps_xy_intitial: 1.0,
            disable_scale_grade: false,
            sbs_skip_gradient_calculation: Vec::new(),
            w_trainable: Vec::new(),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(default, expecting = "an object")]
pub struct AugmentationKeys {
    pub crop_width_in_pixel: usize,
    pub flip_p: f32,
    pub jitter_brightness: f32,
    pub jitter_contrast: f32,
    pub jitter_saturation: f32,
    pub jitter_hue: f32,
}

impl Default for AugmentationKeys {
    fn default() -> Self {
        Augmentation::FULL.into()
    }
}

impl From<Augmentation> for AugmentationKeys {
    fn from(Augmentation { flip, brightness, contrast, saturation, hue }: Augmentation) -> Self {
        Self {
            crop_width_in_pixel: 2,
            flip_p: flip,
            jitter_brightness: brightness,
            jitter_contrast: contrast,
            jitter_saturation: saturation,
            jitter_hue: hue,
        }
    }
}

impl From<&AugmentationKeys> for Augmentation {
    fn from(keys: &AugmentationKeys) -> Self {
        Self {
            flip: keys.flip_p,
            brightness: keys.jitter_brightness,
            contrast: keys.jitter_contrast,
            saturation: keys.jitter_saturation,
            hue: keys.jitter_hue,
        }
    }
}
