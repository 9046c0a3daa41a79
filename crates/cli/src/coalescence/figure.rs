//! The picture of a community.

use quadriga_coalescence::Community;

use crate::plot::{Axis, Colours, Figure, Image, Panel};

/// The most points along a side of the species map.
const RESOLUTION: u64 = 800;

pub fn community(community: &Community) -> Figure {
    let octaves =
        community.octaves().into_iter().enumerate().map(|(octave, species)| (octave as f64, species as f64));
    let abundance = Panel::new(
        "Species abundance",
        Axis::new("octave (log2 of individuals)").whole(),
        Axis::new("species").whole(),
    )
    .bars("", 0.8, octaves);
    let curve: Vec<_> =
        community.species_area().iter().map(|point| (point.cells as f64, point.richness as f64)).collect();
    let area =
        Panel::new("Species and area", Axis::new("area (sampled cells)").log(), Axis::new("species").log());
    let frame = community.frame();
    let height = (860.0 * frame.height as f64 / frame.width as f64).clamp(240.0, 860.0) as u32 + 80;
    Figure::default()
        .row(height, [map(community)])
        .row(340, [abundance, area.line("", curve.clone()).markers("", curve)])
}

fn map(community: &Community) -> Panel {
    let frame = community.frame();
    let (width, height) = (frame.width as f64, frame.height as f64);
    let (columns, rows) = (frame.width.min(RESOLUTION) as usize, frame.height.min(RESOLUTION) as usize);
    // The first row of a raster is its top.
    let picture = community.picture(columns, rows);
    let values =
        picture.chunks(columns).rev().flatten().map(|species| species.map_or(f64::NAN, f64::from)).collect();
    let (x, y) =
        match frame.transform.filter(|transform| transform.column[1] == 0.0 && transform.row[0] == 0.0) {
            Some(transform) => {
                let ([left, top], [right, bottom]) = (transform.origin, transform.at(width, height));
                (
                    Axis::new("x (map coordinates)").range(left, right),
                    Axis::new("y (map coordinates)").range(bottom, top),
                )
            }
            None => (Axis::new("x (cells)").range(0.0, width), Axis::new("y (cells)").range(height, 0.0)),
        };
    Panel::new("The commonest species of each cell", x, y).image(Image {
        columns,
        values,
        colours: Colours::Categories,
    })
}
