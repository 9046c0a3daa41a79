//! A slow, plain model of a network in `f64`, which shares no arithmetic with the engine.
//!
//! It takes from the description only the lists of pairs and values. Every field is an `f64` by
//! name; impacts wait in a list for each step, and are applied one by one.

use std::collections::{BTreeMap, HashMap};

use quadriga_snn::{Network, Rule, Semantics};

pub type Fields = BTreeMap<&'static str, f64>;

/// Stands for `u64::MAX` and `i64::MAX`, and for the result of an unsigned subtraction that wrapped.
const HUGE: f64 = 1e18;

pub struct Synapse {
    source: usize,
    target: usize,
    transmitted: bool,
    pub fields: Fields,
}

struct Impact {
    projection: usize,
    synapse: usize,
    weight: f64,
}

pub struct Oracle<'a> {
    network: &'a Network,
    knp: bool,
    pub neurons: Vec<Vec<Fields>>,
    pub synapses: Vec<Vec<Synapse>>,
    waiting: HashMap<u64, Vec<Impact>>,
    /// For each population, each spike's step and index.
    pub spikes: Vec<Vec<(u64, u32)>>,
    /// The closest that a comparison came to going the other way, exact ties aside.
    pub margin: f64,
}

fn rows(len: usize, columns: Vec<(&'static str, Vec<f64>)>) -> impl Iterator<Item = Fields> {
    (0..len).map(move |i| columns.iter().map(|(name, values)| (*name, values[i])).collect())
}

macro_rules! set {
    ($fields:ident[$name:literal] $op:tt $value:expr) => {{
        let value = $value;
        *$fields.get_mut($name).unwrap() $op value;
    }};
}

impl<'a> Oracle<'a> {
    pub fn run(network: &'a Network, steps: u64) -> Self {
        let neurons = network.populations.iter().map(|population| {
            let fields = &population.model_info().unwrap().fields;
            let column = |name| (name, network.neuron_column(population, name).unwrap().to_f64());
            rows(population.size as usize, fields.iter().map(|field| column(field.name)).collect()).collect()
        });
        let synapses = network.projections.iter().map(|projection| {
            let pairs = network.pairs(projection).unwrap();
            let column = |name| (name, network.synapse_column(projection, &pairs, name).unwrap().to_f64());
            let fields =
                rows(pairs.len(), projection.rule.fields().iter().map(|field| column(field.name)).collect());
            let ends = pairs.source.iter().zip(&pairs.target).map(|(&s, &t)| (s as usize, t as usize));
            ends.zip(fields)
                .map(|((source, target), fields)| Synapse { source, target, transmitted: false, fields })
                .collect()
        });
        let mut oracle = Self {
            network,
            knp: network.semantics == Semantics::Knp,
            neurons: neurons.collect(),
            synapses: synapses.collect(),
            waiting: HashMap::new(),
            spikes: vec![Vec::new(); network.populations.len()],
            margin: f64::MAX,
        };
        (0..steps).for_each(|step| oracle.step(step));
        oracle
    }

    fn learning(&self, projection: usize, t: u64) -> bool {
        !self.network.projections[projection].locked
            && self.network.stop_learning_at.is_none_or(|stop| t < stop)
    }

    fn step(&mut self, t: u64) {
        let network = self.network;
        let mut due = self.waiting.remove(&t).unwrap_or_default();
        due.sort_by_key(|impact| impact.projection);
        let mut fired: HashMap<&str, Vec<u32>> = HashMap::new();
        for input in &network.inputs {
            fired.insert(&input.name, input.spikes.get(t as usize).cloned().unwrap_or_default());
        }
        for (p, population) in network.populations.iter().enumerate() {
            let (mut impacts, mut forced) = (vec![Vec::new(); population.size as usize], Vec::new());
            for impact in
                due.iter().filter(|impact| network.projections[impact.projection].post == population.name)
            {
                let (rule, learning) =
                    (network.projections[impact.projection].rule, self.learning(impact.projection, t));
                let Synapse { target, fields: s, .. } = &mut self.synapses[impact.projection][impact.synapse];
                let weight = if rule == Rule::Trace { s["weight"] } else { impact.weight };
                impacts[*target].push((s["output_type"] as u8, weight));
                forced.extend((rule == Rule::Static && s["output_type"] == 0.0).then_some(*target));
                if rule == Rule::Trace {
                    trace_event(s, t, network.dt, learning, true);
                }
            }
            let spiking = fired.entry(&population.name).or_default();
            for (i, impacts) in impacts.iter().enumerate() {
                let (n, learns) = (&mut self.neurons[p][i], population.model.starts_with("resource"));
                if learns {
                    set!(n["dopamine_value"] = 0.0);
                    set!(n["is_being_forced"] = f64::from(forced.contains(&i)));
                }
                let margin = &mut self.margin;
                let spiked = match &*population.model {
                    "blifat" | "resource_blifat" => blifat(n, impacts, self.knp, learns, margin),
                    "altai" | "resource_altai" => altai(n, impacts, margin),
                    "lif" => knp_lif(n, impacts, margin),
                    _ => leaky(n, impacts, network.dt, margin),
                };
                if spiked {
                    spiking.push(i as u32);
                    self.spikes[p].push((t, i as u32));
                }
                self.train(p, i, t, (spiked, learns));
            }
        }
        for (projection, (described, synapses)) in
            network.projections.iter().zip(&mut self.synapses).enumerate()
        {
            for &source in &fired[&*described.pre] {
                for (synapse, s) in
                    synapses.iter_mut().enumerate().filter(|(_, s)| s.source == source as usize)
                {
                    let impact = Impact { projection, synapse, weight: s.fields["weight"] };
                    self.waiting.entry(t + s.fields["delay"] as u64).or_default().push(impact);
                    s.transmitted = true;
                    s.fields.entry("last_spike_step").and_modify(|step| *step = t as f64);
                }
            }
        }
    }

    fn train(&mut self, p: usize, i: usize, step: u64, (spiked, learns): (bool, bool)) {
        let (network, knp, t) = (self.network, self.knp, step as f64);
        let learning: Vec<bool> =
            (0..self.synapses.len()).map(|projection| self.learning(projection, step)).collect();
        let mut unlocked = Vec::new();
        for ((projection, synapses), learning) in
            network.projections.iter().zip(&mut self.synapses).zip(learning)
        {
            if projection.post != network.populations[p].name || projection.rule == Rule::Static {
                continue;
            }
            for synapse in synapses.iter_mut().filter(|synapse| synapse.target == i) {
                match projection.rule {
                    Rule::Trace if spiked => {
                        trace_event(&mut synapse.fields, step, network.dt, learning, false)
                    }
                    Rule::Resource if learning => unlocked.push(synapse),
                    _ => {}
                }
            }
        }
        if learns {
            resource(&mut self.neurons[p][i], &mut unlocked, t, spiked, knp, &mut self.margin);
        }
    }
}

fn at_least(a: f64, b: f64, margin: &mut f64) -> bool {
    if a != b {
        *margin = margin.min((a - b).abs());
    }
    a >= b
}

fn sum(impacts: &[(u8, f64)], output: u8) -> f64 {
    impacts.iter().filter(|impact| impact.0 == output).map(|impact| impact.1).sum()
}

fn blifat(n: &mut Fields, impacts: &[(u8, f64)], knp: bool, learns: bool, margin: &mut f64) -> bool {
    let silent = n["n_time_steps_since_last_firing"];
    set!(n["n_time_steps_since_last_firing"] = if knp && silent > HUGE { 0.0 } else { silent + 1.0 });
    set!(n["dynamic_threshold"] *= n["threshold_decay"]);
    set!(n["postsynaptic_trace"] *= n["postsynaptic_trace_decay"]);
    set!(n["inhibitory_conductance"] *= n["inhibitory_conductance_decay"]);
    let (mut v, phase) = (n["potential"] * n["potential_decay"], n["bursting_phase"]);
    if phase == 1.0 {
        v += n["reflexive_weight"];
    }
    if (knp && phase == 1.0 && !learns) || (!knp && phase > 0.0) {
        set!(n["bursting_phase"] -= 1.0);
    }
    set!(n["pre_impact_potential"] = v);
    set!(n["inhibitory_conductance"] += sum(impacts, 2));
    set!(n["dopamine_value"] += sum(impacts, 3));
    let last = impacts.iter().rfind(|impact| impact.0 == 4);
    let b = last.map_or(n["total_blocking_period"], |impact| impact.1.trunc());
    if b > 0.0 {
        v += sum(impacts, 0) - sum(impacts, 1);
    }
    set!(
        n["total_blocking_period"] = if b == -1.0 {
            i64::MAX as f64
        } else if b == 0.0 {
            b
        } else {
            b - b.signum()
        }
    );
    let (g, e) = (n["inhibitory_conductance"], n["reversal_inhibitory_potential"]);
    v = if g < 1.0 { v - (v - e) * g } else { e };
    let threshold = n["activation_threshold"] + n["dynamic_threshold"] + n["additional_threshold"];
    let spiked = n["n_time_steps_since_last_firing"] > n["absolute_refractory_period"]
        && at_least(v, threshold, margin);
    if spiked {
        set!(n["dynamic_threshold"] += n["threshold_increment"]);
        set!(n["postsynaptic_trace"] += n["postsynaptic_trace_increment"]);
        set!(n["bursting_phase"] = n["bursting_period"]);
        set!(n["n_time_steps_since_last_firing"] = 0.0);
        v = n["potential_reset_value"];
    }
    set!(n["potential"] = v.max(n["min_potential"]));
    spiked
}

fn altai(n: &mut Fields, impacts: &[(u8, f64)], margin: &mut f64) -> bool {
    let on = |n: &Fields, flag: &str| n[flag] != 0.0;
    let (reset, low) = (n["potential_reset_value"], n["negative_activation_threshold"]);
    at_least(n["potential"].abs().fract(), 0.5, margin);
    let mut v = if on(n, "do_not_save") { reset } else { n["potential"].round() };
    set!(n["pre_impact_potential"] = v);
    v += sum(impacts, 0) - sum(impacts, 1);
    set!(n["dopamine_value"] += sum(impacts, 3));
    let mut a = n["activity_time"];
    for &(_, weight) in impacts.iter().filter(|impact| impact.0 == 4) {
        if (a < 0.0) != (weight < 0.0) || a.abs() <= weight.abs() {
            a = weight.trunc();
        }
    }
    v += if on(n, "leak_rev") && !at_least(v, 0.0, margin) {
        -n["potential_leak"]
    } else {
        n["potential_leak"]
    };
    a = if a.abs() <= 1.0 { i64::MAX as f64 } else { a - a.signum() };
    set!(n["activity_time"] = a);
    let threshold = n["activation_threshold"] + n["additional_threshold"];
    let crossed = at_least(v, threshold, margin);
    if crossed && on(n, "is_diff") {
        v -= threshold;
    }
    if crossed && on(n, "is_reset") {
        v = reset;
    } else if at_least(-low, v, margin) {
        if on(n, "saturate") {
            v = -low;
        } else if on(n, "is_reset") {
            v = -reset;
        } else if on(n, "is_diff") {
            v += low;
        }
    }
    set!(n["potential"] = v);
    crossed && a > 0.0
}

fn knp_lif(n: &mut Fields, impacts: &[(u8, f64)], margin: &mut f64) -> bool {
    if n["refract_counter"] > 0.0 {
        set!(n["refract_counter"] -= 1.0);
        return false;
    }
    set!(n["potential"] = n["potential"] * n["leak_coefficient"] + sum(impacts, 0) - sum(impacts, 1));
    let spiked = !at_least(n["activation_threshold"], n["potential"], margin);
    if spiked {
        set!(n["potential"] = n["potential_reset_value"]);
        set!(n["refract_counter"] = n["refract_period"]);
    }
    spiked
}

/// LIF with delta synapses, or with exponential currents if it has their fields.
fn leaky(n: &mut Fields, impacts: &[(u8, f64)], dt: f64, margin: &mut f64) -> bool {
    let (tau, rest) = (n["tau_membrane"], n["resting_potential"] + n["drive"]);
    let a = (-dt / tau).exp();
    let mut v = rest + (n["potential"] - rest) * a;
    let currents =
        [("excitatory_current", "tau_excitatory", 1.0), ("inhibitory_current", "tau_inhibitory", -1.0)];
    for (output, (current, tau_current, sign)) in (0..).zip(currents) {
        let Some(&tau_current) = n.get(tau_current) else {
            v += sign * sum(impacts, output);
            continue;
        };
        // An impact lands at the end of its step, so it counts from the next.
        let landed =
            n.insert(["landed excitation", "landed inhibition"][output as usize], sum(impacts, output));
        let (g, b) = (n[current] + landed.unwrap_or(0.0), (-dt / tau_current).exp());
        v += sign * g * tau_current / (tau_current - tau) * (b - a);
        n.insert(current, g * b);
    }
    if n["refractory_counter"] > 0.0 {
        set!(n["refractory_counter"] -= 1.0);
        return false;
    }
    let spiked = at_least(v, n["threshold"], margin);
    set!(n["potential"] = if spiked { n["reset_potential"] } else { v });
    set!(n["refractory_counter"] = if spiked { (n["refractory_period"] / dt).round() } else { 0.0 });
    spiked
}

fn trace_event(s: &mut Fields, t: u64, dt: f64, learning: bool, arrival: bool) {
    let elapsed = (t as f64 - s["trace_step"]) * dt;
    set!(s["presynaptic_trace"] *= (-elapsed / s["tau_plus"]).exp());
    set!(s["postsynaptic_trace"] *= (-elapsed / s["tau_minus"]).exp());
    set!(s["trace_step"] = t as f64);
    let change = if arrival {
        set!(s["presynaptic_trace"] += 1.0);
        -s["asymmetry"] * (s["weight"] - s["w_min"]) * s["postsynaptic_trace"]
    } else {
        set!(s["postsynaptic_trace"] += 1.0);
        (s["w_max"] - s["weight"]) * s["presynaptic_trace"]
    };
    if learning {
        set!(s["weight"] = (s["weight"] + s["learning_rate"] * change).clamp(s["w_min"], s["w_max"]));
    }
}

fn resource(n: &mut Fields, all: &mut [&mut Synapse], t: f64, spiked: bool, knp: bool, margin: &mut f64) {
    let minus = |a: f64, b: f64| if a >= b { a - b } else { HUGE };
    let (dopamine, forced, isi_max) = (n["dopamine_value"], n["is_being_forced"] != 0.0, n["isi_max"]);
    let slowing = |n: &Fields| (-n["stability"]).exp2().min(1.0);
    let give = |n: &mut Fields, s: &mut Fields, amount: f64| {
        set!(s["synaptic_resource"] += amount);
        set!(n["free_synaptic_resource"] -= amount);
        let (x, d) = (s["synaptic_resource"].max(0.0), s["w_max"] - s["w_min"]);
        set!(s["weight"] = s["w_min"] + d * x / (d + x));
    };
    if spiked {
        set!(n["last_spike_step"] = t);
        let gap = if knp { minus(n["last_step"], t) } else { t - n["last_step"] };
        let (status, restarts) = match n["isi_status"] as u8 {
            _ if forced => (0.0, false),
            1 if gap < isi_max => (2.0, false),
            1 => (1.0, !knp),
            2 if gap < isi_max && dopamine == 0.0 => (2.0, false),
            _ => (1.0, true),
        };
        set!(n["isi_status"] = status);
        set!(n["first_isi_spike"] = if restarts { t } else { n["first_isi_spike"] });
        set!(n["last_step"] = if forced { n["last_step"] } else { t });
        set!(n["stability"] -= if status == 1.0 { n["stability_change_at_isi"] } else { 0.0 });
        if knp || !all.is_empty() {
            let positive: f64 = all.iter().map(|s| s.fields["weight"].max(0.0)).sum();
            set!(n["additional_threshold"] = n["synapse_sum_threshold_coefficient"] * positive);
        }
        for Synapse { fields: s, transmitted, .. } in all.iter_mut().map(|s| &mut **s) {
            let (arrival, period) = (s["last_spike_step"] + s["delay"], s["dopamine_plasticity_period"]);
            let hit = match knp {
                true if t < period => arrival - 1.0 >= t,
                true => (t - period..=t).contains(&(arrival - 1.0)),
                false => *transmitted && t - period < arrival && arrival <= t,
            };
            set!(s["has_contributed"] = f64::from(hit || (status == 2.0 && s["has_contributed"] != 0.0)));
            set!(s["had_hebbian_update"] *= f64::from(status == 2.0));
            let mut amount = if status == 0.0 { 0.0 } else { -s["d_u"] };
            if status != 0.0 && s["has_contributed"] != 0.0 && s["had_hebbian_update"] == 0.0 {
                amount += n["d_h"] * slowing(n);
                set!(s["had_hebbian_update"] = 1.0);
            }
            give(n, s, amount);
        }
    }
    if dopamine > 0.0 || (dopamine < 0.0 && n["isi_status"] != 0.0) {
        let timely = t - n["last_spike_step"] <= n["dopamine_plasticity_time"];
        for s in all.iter_mut().map(|s| &mut s.fields) {
            let amount = if timely { s["has_contributed"] * dopamine * slowing(n) } else { 0.0 };
            give(n, s, amount);
        }
        let (rate, since) = (n["stability_change_parameter"], t - n["first_isi_spike"]);
        if forced || dopamine < 0.0 {
            set!(
                n["stability"] =
                    (n["stability"] - rate * if knp { dopamine } else { dopamine.abs() }).max(0.0)
            );
        } else {
            let late = if knp { minus(since, isi_max) } else { (since - isi_max).abs() };
            set!(n["stability"] += rate * dopamine * (2.0 - late / isi_max).max(-1.0));
        }
    }
    let free = n["free_synaptic_resource"];
    if (t - n["last_step"] > isi_max || n["isi_status"] == 0.0)
        && at_least(free.abs(), n["synaptic_resource_threshold"], margin)
    {
        let share = free / (all.len() as f64 + n["resource_drain_coefficient"]);
        all.iter_mut().for_each(|s| give(n, &mut s.fields, share));
        set!(n["free_synaptic_resource"] = 0.0);
    }
}
