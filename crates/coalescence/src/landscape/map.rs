//! Checking and repairing habitat, turnover and dispersal maps, and their alias tables.

use quadriga_coalescence_kernels::world::{self, Cell, Link};

use super::{Landscape, Layout, running_sums};
use crate::error::Range;
use crate::{Error, MapMode, Matrix, Raster, Result, Turnover};

const HABITAT: &str = "scenario.habitat";
const DISPERSAL: &str = "scenario.dispersal";
const TURNOVER: &str = "scenario.turnover";

pub(super) fn build(
    habitat: &Raster,
    dispersal: &Matrix,
    turnover: &Turnover,
    mode: MapMode,
) -> Result<Landscape> {
    let ((width, height), len) = (habitat.size(), habitat.values().len());
    if dispersal.cells() as usize != len {
        let reason = format!(
            "it has {} rows, but the habitat has {width} x {height} = {len} cells",
            dispersal.cells()
        );
        return Err(Error::invalid(DISPERSAL, reason));
    }
    let mut rows = vec![&dispersal.entries()[..0]; len];
    for row in dispersal.entries().chunk_by(|a, b| a.0 == b.0) {
        rows[row[0].0 as usize] = row;
    }
    if let Turnover::Map(rates) = turnover {
        rates.check_fits(TURNOVER, (width.into(), height.into()), "habitat")?;
        rates.check_lies_on(TURNOVER, habitat.transform)?;
    }

    let mut landscape = Landscape::bare(Layout::Map { width, height }, None)?;
    landscape.cells = (0..len)
        .map(|index| cell(habitat, turnover, mode, index, !rows[index].is_empty()))
        .collect::<Result<_>>()?;
    let rates = || landscape.cells.iter().filter(|cell| cell.deme > 0).map(|cell| cell.turnover);
    let fastest = rates().reduce(f64::max).ok_or_else(|| Error::invalid(HABITAT, "no cell is habitat"))?;
    landscape.world.uneven = rates().any(|rate| rate != fastest).into();
    landscape.world.turnover = fastest;
    landscape.world.terrain = world::MAP;
    landscape.slots_before = running_sums(landscape.cells.iter().map(|cell| cell.deme));
    landscape.transform = habitat.transform;
    for (index, row) in rows.into_iter().enumerate() {
        link(&mut landscape, habitat, mode, index, row)?;
    }
    Ok(landscape)
}

/// A value that must be a finite number of at least 0. `Strict` takes no-data only where it is 0 anyway.
fn value(raster: &Raster, key: &str, mode: MapMode, index: usize) -> Result<f64> {
    let fault = match (raster.get(index), raster.values()[index]) {
        (Some(value), _) if value >= 0.0 && value.is_finite() => return Ok(value),
        (None, stored) if stored == 0.0 || mode != MapMode::Strict => return Ok(0.0),
        (None, stored) => format!("has no data ({stored}), which mode Strict does not turn into 0"),
        (_, stored) => format!("is {stored}, not a finite number of at least 0"),
    };
    Err(Error::invalid(key, format!("{} {fault}", raster.name_cell(index))))
}

fn cell(
    habitat: &Raster,
    turnover: &Turnover,
    mode: MapMode,
    index: usize,
    has_weight: bool,
) -> Result<Cell> {
    let individuals = value(habitat, HABITAT, mode, index)?;
    let mut deme = individuals as u32;
    if f64::from(deme) != individuals {
        return Err(Error::invalid(
            HABITAT,
            format!("{} is {individuals}, not a whole number below 2^32", habitat.name_cell(index)),
        ));
    }
    let turnover = match turnover {
        Turnover::Uniform(rate) => Range::Positive.check(TURNOVER, *rate)?,
        Turnover::Map(rates) => value(rates, TURNOVER, mode, index)?,
    };
    if mode != MapMode::Strict && deme <= 1 {
        deme = (has_weight && turnover > 0.0).into();
    }
    if deme > 0 && turnover == 0.0 {
        if mode != MapMode::FixMe {
            return Err(Error::invalid(
                TURNOVER,
                format!("{} is habitat but has a turnover of 0", habitat.name_cell(index)),
            ));
        }
        deme = 0;
    }
    Ok(Cell { turnover, deme, ..Cell::default() })
}

/// Gives a cell its chance of being left, and the alias table of where to.
fn link(
    landscape: &mut Landscape,
    habitat: &Raster,
    mode: MapMode,
    index: usize,
    row: &[(u32, u32, f64)],
) -> Result<()> {
    let fault =
        |reason: String| Err(Error::invalid(DISPERSAL, format!("{} {reason}", habitat.name_cell(index))));
    let is_habitat = landscape.cells[index].deme > 0;
    let greatest = row.iter().map(|entry| entry.2).fold(0.0, f64::max);
    let (mut own, mut others) = (0.0, Vec::with_capacity(row.len()));
    for &(_, target, weight) in row {
        let deme = landscape.cells[target as usize].deme;
        let weight = weight / greatest * f64::from(deme);
        match (is_habitat, deme > 0) {
            (true, true) if target as usize == index => own += weight,
            (true, true) => others.push((target, weight)),
            _ if mode == MapMode::FixMe => {}
            (false, _) => return fault("is not habitat but has dispersal weights".to_owned()),
            (true, false) => {
                return fault(format!(
                    "has a weight towards {}, which is not habitat",
                    habitat.name_cell(target as usize)
                ));
            }
        }
    }
    if is_habitat && row.is_empty() && mode != MapMode::FixMe {
        return fault("is habitat but has no dispersal weight".to_owned());
    }
    let away: f64 = others.iter().map(|other| other.1).sum();
    if away > 0.0 {
        let cell = &mut landscape.cells[index];
        (cell.leave, cell.first_link, cell.links) =
            (away / (own + away), landscape.links.len() as u64, others.len() as u32);
        landscape.links.extend(alias_table(&others, away));
    }
    Ok(())
}

/// Vose's method.
fn alias_table(weights: &[(u32, f64)], sum: f64) -> Vec<Link> {
    let mut table: Vec<_> =
        weights.iter().map(|&(cell, _)| Link { share: u64::MAX, cell, alias: cell }).collect();
    let mut shares: Vec<_> = weights.iter().map(|&(_, weight)| weight / sum * weights.len() as f64).collect();
    let (mut small, mut large): (Vec<_>, Vec<_>) = (0..weights.len()).partition(|&i| shares[i] < 1.0);
    while let (Some(poor), Some(&rich)) = (small.pop(), large.last()) {
        (table[poor].share, table[poor].alias) = ((shares[poor] * 2f64.powi(64)) as u64, table[rich].cell);
        shares[rich] -= 1.0 - shares[poor];
        if shares[rich] < 1.0 {
            small.extend(large.pop());
        }
    }
    table
}
