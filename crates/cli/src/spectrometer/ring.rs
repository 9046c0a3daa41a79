//! `quadriga spectrometer ring`.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::{Args, Subcommand};
use quadriga_common::{FileError, OutputFile};
use quadriga_spectrometer::input::{LiveRing, Recording};
use quadriga_spectrometer::ring::{self, End, Key, Next, Shape, Stop, Writer};
use serde_json::json;

use crate::{Failure, Result, Session};

#[derive(Args)]
pub struct Command {
    /// The ring's key, in hexadecimal
    #[arg(long, short, global = true, default_value = "dada")]
    key: Key,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Create a ring, as dada_db does
    Create {
        /// Bytes in a data block
        #[arg(long, short, value_name = "BYTES", default_value_t = Shape::default().block_bytes)]
        block_bytes: usize,
        /// Data blocks
        #[arg(long, short = 'n', value_name = "N", default_value_t = Shape::default().blocks)]
        blocks: usize,
        /// Readers, each of which gets all the data
        #[arg(long, short, value_name = "N", default_value_t = Shape::default().readers)]
        readers: usize,
        /// Bytes in a header block
        #[arg(long, short = 'a', value_name = "BYTES", default_value_t = Shape::default().header_bytes)]
        header_bytes: usize,
    },
    /// Write DADA files into a ring as one observation, waiting while it is full
    Fill(Fill),
    /// Read one observation from a ring into a DADA file
    Drain {
        /// The file
        #[arg(long, short, value_name = "FILE")]
        output: PathBuf,
    },
    /// Show a ring's sizes, who is at it and what waits in it
    Status,
    /// Destroy a ring, with whatever is in it
    Destroy,
}

#[derive(Args)]
struct Fill {
    /// The files of one recording, in order; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Write the data this many times, for a long test from a short file
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    repeat: u32,
    /// Keep a receiver's pace: its sampling rate over the samples in a block [default: as fast as possible]
    #[arg(long, value_name = "RATE", value_parser = rate)]
    blocks_per_second: Option<f64>,
}

fn rate(text: &str) -> std::result::Result<f64, &'static str> {
    text.parse().ok().filter(|&rate| rate > 0.0).ok_or("it must be a number above 0")
}

impl From<ring::Error> for Failure {
    fn from(error: ring::Error) -> Self {
        Self::new(&error, error.is_bad_input())
    }
}

pub fn run(Command { key, action }: Command, session: &Session) -> Result<()> {
    match action {
        Action::Create { block_bytes, blocks, readers, header_bytes } => {
            ring::create(key, Shape { blocks, block_bytes, header_bytes, readers })?;
            status(key, session)
        }
        Action::Fill(options) => fill(key, options, session),
        Action::Drain { output } => drain(key, &output, session),
        Action::Status => status(key, session),
        Action::Destroy => {
            ring::destroy(key)?;
            session.report(json!({"key": key.to_string()}), format_args!("destroyed ring {key}"))
        }
    }
}

fn fill(key: Key, Fill { files, repeat, blocks_per_second }: Fill, session: &Session) -> Result<()> {
    let recording = Recording::open(&files)?;
    let (header, length) = (recording.header().clone(), recording.data_bytes());
    if repeat > 1 && length.is_none() {
        return Err(Failure::bad_input("--repeat needs files: a pipe can be read only once"));
    }
    // A read from a silent pipe would outlast Ctrl-C, so there it simply ends the program.
    let stop = if length.is_some() { session.catch_interrupts()? } else { Stop::default() };
    let mut writer = Writer::open(key, stop)?;
    let block_bytes = writer.block_bytes();
    if let Some(stated) = header.integer("BLOCK_BYTES")?.filter(|&stated| stated != block_bytes as u64) {
        let message = format!(
            "its blocks have {stated} bytes (BLOCK_BYTES), but those of ring {key} have {block_bytes}"
        );
        return Err(Failure::bad_input(message).in_file(header.name()));
    }
    writer.begin(&header.to_bytes())?;

    let (total, start) = (length.unwrap_or(0).saturating_mul(repeat.into()), Instant::now());
    let (mut bytes, mut behind) = (0, 0.0);
    session.with_progress(|progress| {
        for recording in [Ok(recording)].into_iter().chain((1..repeat).map(|_| Recording::open(&files))) {
            let mut data = BufReader::new(recording?);
            // Looking ahead finds the end without waiting for room in the ring.
            while !data.fill_buf().map_err(Failure::bad_input)?.is_empty() {
                while !data.buffer().is_empty() {
                    bytes += writer.write_with(|room| data.read(room).map_err(Failure::bad_input))?;
                }
                if bytes % block_bytes != 0 {
                    bytes += writer.write_with(|room| data.read(room).map_err(Failure::bad_input))?;
                }
                progress.report("filling", bytes as u64, total)?;
                let Some(rate) = blocks_per_second else { continue };
                let early = || (bytes / block_bytes) as f64 / rate - start.elapsed().as_secs_f64();
                if bytes % block_bytes == 0 {
                    behind = f64::max(behind, -early());
                }
                while let wait @ 1e-4.. = early() {
                    std::thread::sleep(Duration::from_secs_f64(wait.min(0.1)));
                    progress.report("filling", bytes as u64, total)?;
                }
            }
        }
        Ok::<_, Failure>(())
    })?;
    writer.finish()?;
    let (seconds, behind) = (start.elapsed().as_secs_f64(), blocks_per_second.map(|_| behind));
    let pace = behind.map(|behind| format!(", at most {behind:.3} s behind the pace")).unwrap_or_default();
    session.report(
        json!({"key": key.to_string(), "bytes": bytes, "seconds": seconds, "most_seconds_behind": behind}),
        format_args!("wrote {bytes} bytes into ring {key} in {seconds:.3} s{pace}"),
    )
}

fn drain(key: Key, path: &Path, session: &Session) -> Result<()> {
    OutputFile::check(path)?;
    let mut reader = LiveRing::open(key, session.catch_interrupts()?)?;
    let header = reader.header()?;
    let mut file = OutputFile::streamed(path)?;
    // A block goes back to the writer only once it is out of our buffer.
    let mut write =
        |bytes: &[u8]| file.write_all(bytes).and_then(|()| file.flush()).map_err(FileError::writing(path));
    write(&header.to_bytes())?;
    let mut bytes = 0;
    let end = loop {
        match reader.next_block()? {
            Next::Block(block) => bytes += write(block).map(|()| block.len() as u64)?,
            Next::End(end) => break end,
        }
    };
    match end {
        End::Finished => {}
        End::Stopped => {
            session.note(format_args!("interrupted: the rest of the observation stays in ring {key}"))
        }
        End::WriterDied => {
            let kept = file.staging_path().display();
            return Err(Failure::running(format!(
                "the writer of ring {key} died; its {bytes} bytes are in {kept}"
            )));
        }
    }
    file.finish()?;
    let json = json!({"key": key.to_string(), "bytes": bytes, "complete": end == End::Finished});
    session.report(json, format_args!("wrote {bytes} bytes of data to {}", path.display()))
}

fn status(key: Key, session: &Session) -> Result<()> {
    let status = ring::status(key)?;
    let Shape { blocks, block_bytes, header_bytes, .. } = status.shape;
    let connected = |is_connected| if is_connected { "connected" } else { "not connected" };
    let mut text = format!(
        "ring {key}: {blocks} blocks of {block_bytes} bytes, headers of {header_bytes} bytes\nwriter: {}, {} blocks written{}",
        connected(status.has_writer),
        status.blocks_written,
        if status.is_observing { ", observation under way" } else { "" },
    );
    let mut readers = Vec::new();
    for (index, reader) in status.readers.iter().enumerate() {
        let ring::ReaderStatus { is_connected, block, blocks_waiting, headers_waiting } = *reader;
        text += &format!(
            "\nreader {index}: {}, at block {block}, {blocks_waiting} blocks and {headers_waiting} headers waiting",
            connected(is_connected)
        );
        readers.push(json!({
            "connected": is_connected,
            "block": block,
            "blocks_waiting": blocks_waiting,
            "headers_waiting": headers_waiting,
        }));
    }
    let json = json!({
        "key": key.to_string(),
        "blocks": blocks,
        "block_bytes": block_bytes,
        "header_bytes": header_bytes,
        "writer_connected": status.has_writer,
        "observing": status.is_observing,
        "blocks_written": status.blocks_written,
        "readers": readers,
    });
    session.report(json, text)
}
