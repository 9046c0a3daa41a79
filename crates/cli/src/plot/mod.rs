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

impl Panel {
    pub fn new(title: impl Into<String>, x: Axis, y: Axis) -> Self {
        Self { title: title.into(), x, y, series: Vec::new(), image: None }
    }

    fn with(mut self, name: &str, mark: Mark, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        let points = points.into_iter().filter(|&(x, y)| self.x.shows(x) && self.y.shows(y)).collect();
        self.series.push(Series { name: name.to_owned(), mark, points });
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

    /// A bar of `width` up to each of `points`.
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

    pub fn save(&self, file: &PlotFile) -> Result<()> {
        if !file.is_png {
            let svg = self.to_svg()?;
            return Ok(write_file(&file.path, |out| out.write_all(svg.as_bytes()))?);
        }
        let (width, height) = self.size();
        let mut pixels = vec![0; (width * height * 3) as usize];
        draw::figure(self, BitMapBackend::with_buffer(&mut pixels, self.size()).into_drawing_area())
            .map_err(undrawable)?;
        let encode = |out: &mut OutputFile| {
            PngEncoder::new(out).write_image(&pixels, width, height, image::ColorType::Rgb8)
        };
        Ok(write_file(&file.path, |out| encode(out).map_err(std::io::Error::other))?)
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
    fn empty_flat_and_wild_data_still_draw() {
        let wild = [(f64::NAN, 1.0), (0.0, -1.0), (1e300, f64::INFINITY), (-1e300, 1e-300), (1e300, 1e300)];
        let blank = Image { columns: 0, values: Vec::new(), colours: Colours::Scale(Axis::new("z")) };
        let figure = Figure::default()
            .row(200, [axes("empty").line("", []), axes("flat").bars("", 1.0, [(1.0, 5.0)])])
            .row(200, [axes("wild").line("a", wild).dots("b", wild), axes("blank").image(blank)]);
        assert!(figure.to_svg().unwrap().contains("blank"));
    }

    #[test]
    fn a_long_line_makes_a_small_file() {
        let panel = axes("long").line("", (0..1_000_000).map(|i| (f64::from(i), f64::from(1 + i % 97))));
        assert!(Figure::default().row(300, [panel]).to_svg().unwrap().len() < 100_000);
    }
}
