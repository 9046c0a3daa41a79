//! Spike-by-Spike networks.

mod files;
mod network;
mod operations;
mod tensors;

use numpy::PyReadonlyArrayDyn;
use pyo3::prelude::*;

use crate::add_functions;

type Floats<'py> = PyReadonlyArrayDyn<'py, f32>;
type Labels<'py> = PyReadonlyArrayDyn<'py, u32>;

pub fn add_to(module: &Bound<'_, PyModule>) -> PyResult<()> {
    use files::*;
    use network::*;
    use operations::*;
    module.add_class::<SbsLayer>()?;
    module.add_class::<SbsNetwork>()?;
    module.add_class::<SbsClassifier>()?;
    module.add_class::<SbsTrainer>()?;
    add_functions!(module: sbs_update, sbs_forward, sbs_backward, sbs_unfold, sbs_draw_spikes);
    add_functions!(module: sbs_spikes_from_uniforms, sbs_weights, sbs_classes, sbs_score, sbs_patterns);
    add_functions!(module: sbs_read_images, sbs_read_labels, sbs_find_split, sbs_write_split);
    add_functions!(module: sbs_read_config, sbs_write_config, sbs_preset);
    Ok(())
}
