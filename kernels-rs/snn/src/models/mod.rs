//! The neuron models. A new one is a file here and a line in `register!`.

pub mod altai;
pub mod blifat;
pub mod izhikevich;
pub mod lif;
pub mod lif_conductance;
pub mod lif_current;
pub mod lif_delta;
pub mod poisson;
pub mod resource;

use crate::model::Model;

/// Something to do with a model that is chosen at run time.
pub trait Visitor {
    /// What comes of it.
    type Output;

    /// Does it with `M`.
    fn visit<M: Model>(self) -> Self::Output;
}

macro_rules! register {
    ($($model:ty,)*) => {
        /// The number of models.
        pub const COUNT: u32 = [$(<$model>::NAME),*].len() as u32;

        /// Calls `visitor` with model number `id`, if there is one.
        #[inline(always)]
        #[allow(unused_assignments)]
        pub fn dispatch<V: Visitor>(id: u32, visitor: V) -> Option<V::Output> {
            let mut next = 0;
            $(
                if id == next {
                    return Some(visitor.visit::<$model>());
                }
                next += 1;
            )*
            None
        }
    };
}

register! {
    lif_current::LifCurrent,
    lif_conductance::LifConductance,
    lif_delta::LifDelta,
    blifat::Blifat,
    altai::AltAi,
    lif::Lif,
    resource::Resource<blifat::Blifat>,
    resource::Resource<altai::AltAi>,
    poisson::Poisson,
    izhikevich::Izhikevich,
}
