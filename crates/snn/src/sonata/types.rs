//! KNP's neuron and synapse types, and where their fields are stored.

use crate::Rule;
use crate::network::{Field, MAX_SOURCES, ModelInfo};

/// What a population's or a projection's elements are.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Neuron(&'static str),
    Synapse(Rule),
}

pub struct Type {
    pub id: i32,
    pub knp_name: &'static str,
    pub kind: Kind,
    /// The fields under `dynamics_params`, in one or more lists.
    dynamic: &'static [&'static [&'static str]],
    /// The fields that KNP does not save.
    lost: &'static [&'static str],
}

/// The group with the fields, and its subgroup.
pub const FIELDS: &str = "0";
pub const DYNAMIC_FIELDS: &str = "0/dynamics_params";

const BLIFAT_DYNAMIC: &[&str] = &[
    "dynamic_threshold",
    "potential",
    "pre_impact_potential",
    "bursting_phase",
    "total_blocking_period",
    "dopamine_value",
    "random_number_generator_state",
];

pub const NEURONS: &[Type] = &[
    Type {
        id: 100,
        knp_name: "knp:BasicBlifatNeuron",
        kind: Kind::Neuron("blifat"),
        dynamic: &[BLIFAT_DYNAMIC],
        lost: &["additional_threshold"],
    },
    Type {
        id: 101,
        knp_name: "knp:SynapticResourceRuleBlifatNeuron",
        kind: Kind::Neuron("resource_blifat"),
        dynamic: &[BLIFAT_DYNAMIC, &["additional_threshold"]],
        lost: &["synapse_sum_threshold_coefficient"],
    },
    Type {
        id: 102,
        knp_name: "knp:AltAILIF",
        kind: Kind::Neuron("altai"),
        dynamic: &[&["potential"]],
        lost: &["activity_time", "pre_impact_potential", "additional_threshold", "dopamine_value"],
    },
    Type {
        id: 103,
        knp_name: "knp:SynapticResourceRuleAltAILIFNeuron",
        kind: Kind::Neuron("resource_altai"),
        dynamic: &[&["dopamine_value", "additional_threshold"]],
        lost: &["activity_time", "pre_impact_potential", "potential", "synapse_sum_threshold_coefficient"],
    },
    Type {
        id: 104,
        knp_name: "knp:LIFNeuron",
        kind: Kind::Neuron("lif"),
        dynamic: &[&["potential", "refract_counter"]],
        lost: &["potential_reset_value"],
    },
];

pub const SYNAPSES: &[Type] = &[
    Type {
        id: 100,
        knp_name: "knp:DeltaSynapse",
        kind: Kind::Synapse(Rule::Static),
        dynamic: &[],
        lost: &[],
    },
    Type {
        id: 102,
        knp_name: "knp:StdpResourceDeltaSynapse",
        kind: Kind::Synapse(Rule::Resource),
        dynamic: &[],
        lost: &["transmitted_at_zero"],
    },
];

impl Type {
    pub fn fields(&self) -> &'static [Field] {
        match self.kind {
            Kind::Neuron(model) => &ModelInfo::named(model).expect("KNP's models are registered").fields,
            Kind::Synapse(rule) => rule.fields(),
        }
    }

    /// The name of a field's dataset.
    pub fn dataset(&self, field: &str) -> String {
        match (self.kind, field) {
            (Kind::Synapse(_), "weight") => "syn_weight".into(),
            (Kind::Synapse(_), "delay") => "delay".into(),
            (Kind::Synapse(_), "output_type") | (Kind::Neuron(_), _) => format!("{field}_"),
            (Kind::Synapse(_), _) => format!("rule_{field}_"),
        }
    }

    /// The group in which KNP saves a field, if it does.
    pub fn group(&self, field: &str) -> Option<&'static str> {
        let is_dynamic = self.dynamic.iter().any(|fields| fields.contains(&field));
        (!self.lost.contains(&field)).then_some(if is_dynamic { DYNAMIC_FIELDS } else { FIELDS })
    }
}

/// Populations or projections: their files, and the names in those.
pub struct Side {
    pub types: &'static [Type],
    pub file: &'static str,
    pub types_file: &'static str,
    /// `node` or `edge`, with which the names of groups and datasets start.
    pub element: &'static str,
    /// The most of them in one group.
    pub most: u32,
}

pub const NODES: Side = Side {
    types: NEURONS,
    file: "populations.h5",
    types_file: "neurons.csv",
    element: "node",
    most: MAX_SOURCES,
};
pub const EDGES: Side = Side {
    types: SYNAPSES,
    file: "projections.h5",
    types_file: "synapses.csv",
    element: "edge",
    most: u32::MAX,
};

impl Side {
    /// The group that has a group for each population or projection.
    pub fn root(&self) -> String {
        format!("/{}s", self.element)
    }

    /// The text of its types file, for these types.
    pub fn types_table(&self, is_used: impl Fn(&Type) -> bool) -> String {
        let (head, model_type) = match self.element {
            "node" => ("node_type_id model_type model_template model_name\n", " point_neuron"),
            _ => ("edge_type_id dynamics_params model_template\n", ""),
        };
        let rows = self.types.iter().filter(|ty| is_used(ty));
        rows.fold(head.into(), |text, ty| format!("{text}{}{model_type}  {}\n", ty.id, ty.knp_name))
    }
}
