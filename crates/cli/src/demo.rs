//! `quadriga demo`: every engine on built-in inputs, and a page that shows the results.

use std::io::Write;
use std::path::PathBuf;
use std::time::Instant;

use clap::Args;
use html_escape::encode_text;
use quadriga_common::{FileError, OutputFile, write_file};
use quadriga_device::Device;
use serde_json::json;

use crate::plot::Figure;
use crate::{ENGINES, Result, Session};

const STYLE: &str = "body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 1000px; \
    margin: 2em auto; padding: 0 1em } h2 { margin: 1.6em 0 0 } p { margin: 0.4em 0 } .result { font-weight: 600 } \
    small { color: #666; font-weight: 400 } svg { width: 100%; height: auto }";

#[derive(Args)]
pub struct Command {
    /// The folder for report.html
    #[arg(long, short, value_name = "DIR", default_value = "quadriga-demo")]
    out: PathBuf,
}

/// One engine's part of the demo.
pub struct Exhibit {
    /// The field, such as "Spiking networks".
    pub title: &'static str,
    /// What was run and what the plot shows, in a sentence or two.
    pub description: String,
    /// The result, in one line.
    pub summary: String,
    pub figure: Figure,
}

pub fn run(Command { out }: Command, session: &Session) -> Result<()> {
    let (device, path) = (session.device()?, out.join("report.html"));
    std::fs::create_dir_all(&out).map_err(FileError::writing(&out))?;
    OutputFile::check(&path)?;
    let (mut sections, mut lines, mut rows) = (String::new(), String::new(), Vec::new());
    session.with_progress(|progress| -> Result<()> {
        for (done, engine) in ENGINES.iter().enumerate() {
            progress.report(engine.name, done as u64, ENGINES.len() as u64)?;
            let start = Instant::now();
            let Exhibit { title, description, summary, figure } = (engine.demo)(&device)?;
            let (name, seconds) = (engine.name, start.elapsed().as_secs_f64());
            sections += &format!(
                "<section id=\"{name}\">\n<h2>{} <small>quadriga {name}</small></h2>\n<p>{}</p>\n\
                 <p class=\"result\">{} <small>({seconds:.2} s)</small></p>\n{}</section>\n",
                encode_text(title),
                encode_text(&description),
                encode_text(&summary),
                figure.to_svg()?
            );
            lines += &format!("{name:13}{seconds:5.2} s  {summary}\n");
            rows.push(json!({ "engine": name, "seconds": seconds, "summary": summary }));
        }
        Ok(())
    })?;
    let hardware = match &device {
        Device::Cpu => format!("the CPU, with {} threads", rayon::current_num_threads()),
        Device::Gpu(gpu) => format!("{gpu:?}"),
    };
    write_file(&path, |file| {
        write!(
            file,
            "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width\">\n<title>Quadriga demo</title>\n\
             <style>{STYLE}</style>\n</head>\n<body>\n<h1>Quadriga demo</h1>\n\
             <p>Built-in inputs, run on {}. Times include making the input and loading kernels.</p>\n\
             {sections}</body>\n</html>\n",
            encode_text(&hardware)
        )
    })?;
    let json = json!({ "device": device.to_string(), "report": path.to_string_lossy(), "engines": rows });
    session.report(json, format_args!("{lines}Open {} for the plots.", path.display()))
}
