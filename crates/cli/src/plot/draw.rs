//! Draws a figure with `plotters`.

use plotters::coord::Shift;
use plotters::coord::ranged1d::{Ranged, ValueFormatter};
use plotters::prelude::*;

use super::axis::Scale;
use super::raster::Raster;
use super::{Axis, Colours, Figure, Image, Mark, Panel, Points, Series};

const FONT: &str = "sans-serif";
const INK: RGBColor = RGBColor(60, 60, 60);
const COLOUR_BAR_WIDTH: u32 = 85;
const LEFT_MARGIN: u32 = 12;
const Y_AXIS_WIDTH: u32 = 64;
const X_AXIS_HEIGHT: u32 = 44;
/// Okabe and Ito's colours, which colour-blind readers can tell apart.
const PALETTE: [RGBColor; 8] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
    RGBColor(150, 150, 150),
];

type Area<B> = DrawingArea<B, Shift>;
type Chart<'a, B> = ChartContext<'a, B, Cartesian2d<Scale, Scale>>;
type Drawn<B, T = ()> = Result<T, DrawingAreaErrorKind<<B as DrawingBackend>::ErrorType>>;

pub(super) fn figure<B: DrawingBackend>(figure: &Figure, whole: Area<B>) -> Drawn<B> {
    // A font of our own makes plots the same on a cluster node that has none.
    let registered = plotters::style::register_font(FONT, FontStyle::Normal, dejavu::sans::regular());
    assert!(registered.is_ok(), "the embedded font is valid");
    whole.fill(&WHITE)?;
    let mut rest = whole.clone();
    for (height, panels) in &figure.rows {
        let row;
        (row, rest) = rest.split_vertically(*height);
        for (area, shown) in row.split_evenly((1, panels.len().max(1))).iter().zip(panels) {
            panel(shown, area)?;
        }
    }
    whole.present()
}

fn scales(panel: &Panel) -> (Scale, Scale) {
    let corners = |series: &Series, (x, y): (f64, f64)| match series.mark {
        Mark::Bars { width } => [(x - width * 0.6, 0.0), (x + width * 0.6, y)],
        _ => [(x, y); 2],
    };
    let points =
        || panel.series.iter().flat_map(|series| series.points.iter().flat_map(|&at| corners(series, at)));
    let x_margin = if panel.series.iter().any(|series| series.mark == Mark::Markers) { 0.03 } else { 0.0 };
    (panel.x.fit(points().map(|at| at.0), x_margin), panel.y.fit(points().map(|at| at.1), 0.05))
}

fn panel<B: DrawingBackend>(panel: &Panel, area: &Area<B>) -> Drawn<B> {
    let mut area = area.margin(heading(panel, area)?, 0, LEFT_MARGIN, 0);
    let mut colour_scale = Axis::new("").fit(std::iter::empty(), 0.0);
    if let Some(Image { colours: Colours::Scale(axis), values, .. }) = &panel.image {
        colour_scale = axis.fit(values.iter().copied(), 0.0);
        let bar;
        (area, bar) = area.split_horizontally(area.dim_in_pixel().0.saturating_sub(COLOUR_BAR_WIDTH));
        colour_bar(axis, colour_scale, &bar)?;
    }
    let (x, y) = scales(panel);
    let mut chart = ChartBuilder::on(&area)
        .margin_right(20)
        .x_label_area_size(X_AXIS_HEIGHT)
        .y_label_area_size(Y_AXIS_WIDTH)
        .build_cartesian_2d(x, y)?;

    let (width, height) = chart.plotting_area().dim_in_pixel();
    let is_raster = panel.image.is_some() || panel.series.iter().any(|series| series.mark == Mark::Dots);
    if is_raster {
        let mut raster = Raster::new((width, height));
        panel.image.iter().for_each(|image| raster.image(image, colour_scale));
        let crowd = panel.series.iter().map(|series| series.points.len()).sum();
        for (series, colour) in coloured(panel).filter(|(series, _)| series.mark == Mark::Dots) {
            raster.dots(&series.points, crowd, (x, y), colour);
        }
        blit(&chart, raster)?;
    }
    let mut mesh = chart.configure_mesh();
    if is_raster {
        mesh.disable_mesh();
    }
    mesh.x_desc(&panel.x.label)
        .y_desc(&panel.y.label)
        .axis_desc_style((FONT, 15))
        .label_style((FONT, 14, &INK));
    mesh.x_labels((width as usize / 55).max(3)).y_labels((height as usize / 30).max(3));
    mesh.max_light_lines(0).bold_line_style(RGBColor(232, 232, 232)).axis_style(INK).draw()?;

    for (shown, colour) in coloured(panel) {
        series(shown, colour, (x, y), &mut chart)?;
    }
    Ok(())
}

fn series<B: DrawingBackend>(
    series: &Series,
    colour: RGBColor,
    (x, y): (Scale, Scale),
    chart: &mut Chart<B>,
) -> Drawn<B> {
    let thinned = || thin(&series.points, x, chart.plotting_area().dim_in_pixel().0);
    match series.mark {
        Mark::Line => {
            let thinned = thinned();
            let stroke = colour.stroke_width(if thinned.len() > 200 { 1 } else { 2 });
            chart.draw_series(LineSeries::new(thinned, stroke))?
        }
        Mark::Markers => {
            chart.draw_series(series.points.iter().map(|&at| Circle::new(at, 3, colour.filled())))?
        }
        Mark::Bars { width } => {
            let base = if y.fraction(0.0).is_finite() { 0.0 } else { y.value(0.0) };
            let bar =
                |(x, top)| Rectangle::new([(x - width / 2.0, top), (x + width / 2.0, base)], colour.filled());
            chart.draw_series(thinned().into_iter().map(bar))?
        }
        Mark::Dots => return Ok(()),
    };
    Ok(())
}

/// Keeps, of each run of points in one column of pixels, the lowest and the highest.
fn thin(points: &[(f64, f64)], x: Scale, width: u32) -> Points {
    let column = |at: &(f64, f64)| x.map(&at.0, (0, width as i32));
    let extremes = |run: &[(f64, f64)]| {
        let by_height = |a: &usize, b: &usize| run[*a].1.total_cmp(&run[*b].1);
        let (low, high) =
            ((0..run.len()).min_by(by_height).unwrap_or(0), (0..run.len()).max_by(by_height).unwrap_or(0));
        [run[low.min(high)], run[low.max(high)]]
    };
    let mut thinned: Points = points.chunk_by(|a, b| column(a) == column(b)).flat_map(extremes).collect();
    thinned.dedup();
    thinned
}

fn coloured(panel: &Panel) -> impl Iterator<Item = (&Series, RGBColor)> {
    panel.series.iter().zip(PALETTE.into_iter().cycle())
}

/// Draws the title and, after it, the legend, where it hides no data. Gives the height taken.
fn heading<B: DrawingBackend>(panel: &Panel, area: &Area<B>) -> Drawn<B, i32> {
    const LINE: i32 = 18;
    const KEY_WIDTH: i32 = 18;
    const GAP: i32 = 14;
    const ROOM_FOR_COUNT: i32 = 110;
    let (left, (width, height)) = ((LEFT_MARGIN + Y_AXIS_WIDTH) as i32, area.dim_in_pixel());
    let (title, label) = ((FONT, 17).into_text_style(area), (FONT, 14, &INK).into_text_style(area));
    area.draw_text(&panel.title, &title, (left, 8))?;
    let (mut x, mut y) = (left + area.estimate_text_size(&panel.title, &title)?.0 as i32 + 2 * GAP, 10);
    let mut named = coloured(panel).filter(|(series, _)| !series.name.is_empty());
    while let Some((series, colour)) = named.next() {
        let entry = KEY_WIDTH + area.estimate_text_size(&series.name, &label)?.0 as i32;
        let is_last_line = y + LINE > height as i32 / 4;
        if is_last_line && x + entry + ROOM_FOR_COUNT > width as i32 {
            area.draw_text(&format!("and {} more", 1 + named.count()), &label, (x, y))?;
            break;
        }
        if x + entry > width as i32 {
            (x, y) = (left, y + LINE);
        }
        area.draw(&Rectangle::new([(x, y + 3), (x + KEY_WIDTH - 5, y + 9)], colour.filled()))?;
        area.draw_text(&series.name, &label, (x + KEY_WIDTH, y))?;
        x += entry + GAP;
    }
    Ok(y + LINE + 2)
}

fn blit<B: DrawingBackend>(chart: &Chart<B>, raster: Raster) -> Drawn<B> {
    let area = chart.plotting_area().strip_coord_spec();
    let picture: Option<BitMapElement<_>> =
        BitMapElement::with_owned_buffer((0, 0), area.dim_in_pixel(), raster.pixels);
    picture.map_or(Ok(()), |picture| area.draw(&picture))
}

fn colour_bar<B: DrawingBackend>(axis: &Axis, scale: Scale, area: &Area<B>) -> Drawn<B> {
    let mut chart = ChartBuilder::on(area)
        .margin_bottom(X_AXIS_HEIGHT)
        .right_y_label_area_size(COLOUR_BAR_WIDTH - 15)
        .margin_right(2)
        .build_cartesian_2d(scale, scale)?;
    let mut raster = Raster::new(chart.plotting_area().dim_in_pixel());
    let values = (0..=255).map(|level| scale.value(f64::from(level) / 255.0)).collect();
    raster.image(&Image { columns: 1, values, colours: Colours::Scale(axis.clone()) }, scale);
    blit(&chart, raster)?;
    let padded = |value: &f64| format!("\u{a0}{}", Scale::format(value));
    let mut mesh = chart.configure_mesh();
    mesh.disable_mesh()
        .y_labels(6)
        .y_label_formatter(&padded)
        .y_desc(&axis.label)
        .axis_desc_style((FONT, 15))
        .label_style((FONT, 14, &INK))
        .draw()
}
