//! The frequencies of channels and the times of records.

use chrono::NaiveDateTime;

use super::Header;
use crate::config::Config;
use crate::error::Result;

const DAY_SECONDS: f64 = 86_400.0;
const UNIX_EPOCH_MJD: f64 = 40_587.0;

/// The centres of a spectrum's channels.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Band {
    /// Of channel 0, in MHz.
    pub first_mhz: f64,
    /// From one channel to the next, in MHz. Negative in a lower sideband.
    pub step_mhz: f64,
}

impl Band {
    /// From the header's FREQ and BW.
    pub fn new(header: &Header, config: &Config) -> Result<Self> {
        let missing = |key| {
            header.invalid(format!("the header has no {key}, so the channels' frequencies are unknown"))
        };
        let centre = header.number("FREQ")?.ok_or_else(|| missing("FREQ"))?;
        let width = header.number("BW")?.filter(|&width| width != 0.0).ok_or_else(|| missing("BW"))?;
        let steps = if config.is_complex() { config.fft_length } else { config.fft_length / 2 };
        Ok(Self { first_mhz: centre - width / 2.0, step_mhz: width / steps as f64 })
    }

    /// The centre of a channel, in MHz.
    pub fn frequency(&self, channel: f64) -> f64 {
        self.first_mhz + channel * self.step_mhz
    }
}

/// When samples were taken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Clock {
    /// From one sample of a polarisation to the next.
    pub sample_seconds: f64,
    /// From the start of one record to that of the next.
    pub record_seconds: f64,
}

impl Clock {
    /// From the header's TSAMP, or else its SAMPLE_CLOCK or BW.
    pub fn new(header: &Header, config: &Config) -> Result<Self> {
        let positive =
            |key| Ok::<_, crate::Error>(header.number(key)?.map(f64::abs).filter(|&value| value > 0.0));
        let nyquist = if config.is_complex() { 1e6 } else { 2e6 };
        let sample_seconds = (positive("TSAMP")?.map(|microseconds| microseconds / 1e6))
            .or(positive("SAMPLE_CLOCK")?.map(f64::recip))
            .or(positive("BW")?.map(|width| (nyquist * width).recip()))
            .ok_or_else(|| {
                header.invalid("the header has no TSAMP, SAMPLE_CLOCK or BW, so the sampling rate is unknown")
            })?;
        Ok(Self {
            sample_seconds,
            record_seconds: sample_seconds * config.fft_length as f64 * config.accumulate as f64,
        })
    }

    /// The Modified Julian Date of the stream's first sample: the observation's start, and the time
    /// that the OBS_OFFSET bytes before it took.
    pub fn start_mjd(&self, header: &Header, config: &Config) -> Result<f64> {
        let utc = header.parsed("UTC_START", "a time like 2020-02-08-12:26:28", |text| {
            let time = NaiveDateTime::parse_from_str(text, "%Y-%m-%d-%H:%M:%S%.f").ok()?.and_utc();
            Some(time.timestamp() as f64 + f64::from(time.timestamp_subsec_nanos()) / 1e9)
        })?;
        let digitiser = match (
            header.number("SYNC_TIME")?,
            header.number("SAMPLE_CLOCK_START")?,
            header.number("SAMPLE_CLOCK")?,
        ) {
            (Some(sync), Some(samples), Some(rate)) if rate > 0.0 => Some(sync + samples / rate),
            _ => None,
        };
        let mjd = header.number("MJD_START")?.map(|mjd| (mjd - UNIX_EPOCH_MJD) * DAY_SECONDS);
        // Some recorders cut UTC_START to whole seconds, and another key has the fraction.
        let refined = |utc: f64| {
            digitiser.or(mjd).filter(|fine| utc.fract() == 0.0 && (1e-5..1.0).contains(&(fine - utc)))
        };
        let start = utc.map(|utc| refined(utc).unwrap_or(utc)).or(mjd).or(digitiser).ok_or_else(|| {
            header.invalid("the header has no UTC_START, MJD_START or SYNC_TIME with SAMPLE_CLOCK and SAMPLE_CLOCK_START, so the start time is unknown")
        })?;
        let blocks = header.integer("OBS_OFFSET")?.unwrap_or(0) as f64 / config.block_bytes() as f64;
        Ok(UNIX_EPOCH_MJD
            + (start + blocks * config.block_samples() as f64 * self.sample_seconds) / DAY_SECONDS)
    }

    /// The date `seconds` after `mjd`.
    pub fn mjd_after(mjd: f64, seconds: f64) -> f64 {
        mjd + seconds / DAY_SECONDS
    }
}
