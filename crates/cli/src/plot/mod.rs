//! Figures: what to show is described here, and drawn as SVG or PNG.

mod axis;
mod draw;
mod raster;

use std::io::Write;
use std::path::PathBuf;
use std::str::FromStr;

pub use axis::Axis;
use image::ImageEncoder;
use image::codecs::png::PngEncoder;
use plotters::prelude::{BitMapBackend, IntoDrawingArea, SVGBackend};
use quadriga_common::{OutputFile, write_file};

use crate::{Failure, Result};

const WIDTH: u32 = 1000;
const MAX_LABEL_CHARS: usize = 100;

type Points = Vec<(f64, f64)>;

/// Rows of panels.
#[derive(Default)]
pub struct Figure {
    /// The height in pixels, and the panels that share the width equally.
    rows: Vec<(u32, Vec<Panel>)>,
}

/// One pair of axes. Series take colours in the order added; those with a name are in the legend.
/// Points that are not finite, or not positive on a logarithmic axis, are left out.
pub struct Panel {
    title: String,
    x: Axis,
    y: Axis,
    series: Vec<Series>,
    image: Option<Image>,
}

struct Series {
    name: String,
    mark: Mark,
    points: Points,
}

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Line,
    Markers,
    Dots,
    Bars { width: f64 },
}

/// A grid of values that fills a panel, whose axes should have ranges. Row 0 is at the start of
/// the y axis's range; NaN is blank.
pub struct Image {
    pub columns: usize,
    pub values: Vec<f64>,
    pub colours: Colours,
}

pub enum Colours {
    /// A colour scale, with a bar that has this axis. Cells that share a pixel are averaged.
    Scale(Axis),
    /// An arbitrary colour for each whole number.
    Categories,
}

/// `text` on one line of bounded length. XML has no way to hold most control characters.
fn label(text: &str) -> String {
    let mut label = String::new();
    for (place, char) in text.chars().enumerate() {
        match char {
            _ if place == MAX_LABEL_CHARS => return label + "…",
            _ if char.is_control() || matches!(char, '\u{fffe}' | '\u{ffff}') => {
                label.extend(char.escape_default())
            }
            _ => label.push(char),
        }
    }
    label
}

impl Panel {
    pub fn new(title: impl Into<String>, x: Axis, y: Axis) -> Self {
        Self { title: label(&title.into()), x, y, series: Vec::new(), image: None }
    }

    fn with(mut self, name: &str, mark: Mark, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        let points: Points =
            points.into_iter().filter(|&(x, y)| self.x.shows(x) && self.y.shows(y)).collect();
        // A line of one point has no length.
        let mark = if mark == Mark::Line && points.len() == 1 { Mark::Markers } else { mark };
        self.series.push(Series { name: label(name), mark, points });
        self
    }

    /// A line through `points`. Millions are fine, and no peak is lost.
    pub fn line(self, name: &str, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        self.with(name, Mark::Line, points)
    }

    /// A small disc at each of a few `points`.
    pub fn markers(self, name: &str, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        self.with(name, Mark::Markers, points)
    }

    /// A speck at each of any number of `points`, as in a spike raster.
    pub fn dots(self, name: &str, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        self.with(name, Mark::Dots, points)
    }

    /// A bar of `width` up to each of any number of `points`, in order.
    pub fn bars(self, name: &str, width: f64, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        self.with(name, Mark::Bars { width }, points)
    }

    pub fn image(self, image: Image) -> Self {
        Self { image: Some(image), ..self }
    }
}

impl Figure {
    /// Adds a row of `height` pixels. The figure is 1000 wide.
    pub fn row(mut self, height: u32, panels: impl IntoIterator<Item = Panel>) -> Self {
        self.rows.push((height, panels.into_iter().collect()));
        self
    }

    fn size(&self) -> (u32, u32) {
        (WIDTH, self.rows.iter().map(|(height, _)| height).sum())
    }

    pub fn to_svg(&self) -> Result<String> {
        let mut svg = String::new();
        draw::figure(self, SVGBackend::with_string(&mut svg, self.size()).into_drawing_area())
            .map_err(undrawable)?;
        Ok(svg)
    }

    fn to_png(&self) -> Result<Vec<u8>> {
        let (width, height) = self.size();
        let (mut pixels, mut png) = (vec![0; (width * height * 3) as usize], Vec::new());
        draw::figure(self, BitMapBackend::with_buffer(&mut pixels, self.size()).into_drawing_area())
            .map_err(undrawable)?;
        PngEncoder::new(&mut png)
            .write_image(&pixels, width, height, image::ColorType::Rgb8)
            .map_err(undrawable)?;
        Ok(png)
    }

    pub fn save(&self, file: &PlotFile) -> Result<()> {
        let bytes = if file.is_png { self.to_png()? } else { self.to_svg()?.into_bytes() };
        Ok(write_file(&file.path, |out| out.write_all(&bytes))?)
    }
}

fn undrawable(error: impl std::fmt::Display) -> Failure {
    Failure::running(format!("cannot draw the plot: {error}"))
}

/// The argument of `--plot`. It is checked as it is parsed, so a bad one does not cost a run.
#[derive(Clone, Debug)]
pub struct PlotFile {
    path: PathBuf,
    is_png: bool,
}

impl PlotFile {
    pub fn path(&self) -> &std::path::Path {
        &self.path
    }
}

impl FromStr for PlotFile {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let path = PathBuf::from(text);
        let is = |format| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(format));
        if !is("png") && !is("svg") {
            return Err("a plot's name must end in .png or .svg".to_owned());
        }
        OutputFile::check(&path).map_err(|error| error.to_string())?;
        Ok(Self { is_png: is("png"), path })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn axes(title: &str) -> Panel {
        Panel::new(title, Axis::new("x"), Axis::new("y").log())
    }

    #[test]
    fn a_users_text_stays_text() {
        let panel = axes("<script>\"a\"</script>").line("<b>", [(0.0, 1.0), (1.0, 2.0)]);
        let svg = Figure::default().row(300, [panel]).to_svg().unwrap();
        assert!(svg.contains("&lt;script&gt;") && !svg.contains("<script") && !svg.contains("<b>"));
    }

    #[test]
    fn control_characters_are_spelt_out_and_long_names_are_cut() {
        let panel = Panel::new("a\0b\nc", Axis::new("\u{1b}[0m\u{ffff}"), Axis::new("y".repeat(100_000)));
        let svg = Figure::default().row(300, [panel.line("\u{7}", [(0.0, 1.0)])]).to_svg().unwrap();
        assert!(svg.chars().all(|char| char == '\n' || !char.is_control() && char != '\u{ffff}'));
        assert!(svg.contains(r"a\u{0}b\nc") && svg.contains("y…") && svg.len() < 20_000);
    }

    #[test]
    fn a_line_of_one_point_shows() {
        let svg = Figure::default().row(300, [axes("one").line("", [(1.0, 2.0)])]).to_svg().unwrap();
        assert!(svg.contains("<circle"));
    }

    #[test]
    fn a_legend_without_room_says_what_it_leaves_out() {
        let panel = (0..200).fold(axes("many"), |panel, i| panel.line(&format!("population {i}"), []));
        assert!(Figure::default().row(300, [panel]).to_svg().unwrap().contains(" more"));
    }

    #[test]
    fn empty_flat_and_wild_data_still_draw() {
        let wild = [(f64::NAN, 1.0), (0.0, -1.0), (1e300, f64::INFINITY), (-1e300, 1e-300), (1e300, 1e300)];
        let blank = Image { columns: 0, values: Vec::new(), colours: Colours::Scale(Axis::new("z")) };
        let linear = |points| Panel::new("", Axis::new("x"), Axis::new("y")).line("", points);
        let figure = Figure::default()
            .row(200, [axes("empty").line("", []), axes("flat").bars("", 1.0, [(1.0, 5.0)])])
            .row(200, [axes("wild").line("a", wild).dots("b", wild), axes("blank").image(blank)])
            .row(
                200,
                [
                    linear([(f64::MIN, f64::MAX), (f64::MAX, f64::MIN)]),
                    linear([(0.0, 5e-324), (5e-324, 0.0)]),
                ],
            )
            .row(
                200,
                [axes("sharp").line("", (0..150).map(|i| (f64::from(i * i * i), f64::from(1 + i % 2))))],
            );
        assert!(figure.to_svg().unwrap().contains("blank"));
        assert!(figure.to_png().unwrap().starts_with(b"\x89PNG"));
    }

    #[test]
    fn long_lines_and_many_bars_make_small_files() {
        let points = || (0..1_000_000).map(|i| (f64::from(i), f64::from(1 + i % 97)));
        let bytes = |panel| Figure::default().row(300, [panel]).to_svg().unwrap().len();
        assert!(bytes(axes("line").line("", points())) < 100_000);
        assert!(bytes(axes("bars").bars("", 0.8, points())) < 300_000);
    }
}
