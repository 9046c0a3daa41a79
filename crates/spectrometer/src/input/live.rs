//! A psrdada ring as the input of a spectrometer.

use quadriga_device::{Device, Registration};

use super::{Header, Options};
use crate::config::Config;
use crate::error::{Result, require};
use crate::ring::{Key, Next, Reader, Stop};

/// A ring's reader, with the ring's blocks page-locked so that a GPU copies straight from them.
pub struct LiveRing {
    /// Before the reader, so that they are dropped while its memory is mapped.
    registrations: std::result::Result<Vec<Registration>, quadriga_device::Error>,
    pub(crate) reader: Reader,
    key: Key,
}

impl LiveRing {
    /// Takes a reader's place. It does not wait for a writer, so open it before the observation starts.
    pub fn open(key: Key, stop: Stop) -> Result<Self> {
        Ok(Self { registrations: Ok(Vec::new()), reader: Reader::open(key, stop)?, key })
    }

    /// Page-locks every block for `device`, once. If the system refuses, this gives its reason, and
    /// blocks go through a copy.
    pub fn register(&mut self, device: &Device) -> Option<&quadriga_device::Error> {
        if let (Device::Gpu(gpu), false) = (device, self.is_registered()) {
            // SAFETY: the blocks are mapped for writing, and stay so while the reader lives.
            let register =
                |block: std::ptr::NonNull<[u8]>| unsafe { gpu.register(block.cast(), block.len()) };
            self.registrations = self.reader.block_memory().map(register).collect();
        }
        self.registrations.as_ref().err()
    }

    pub(crate) fn is_registered(&self) -> bool {
        self.registrations.as_ref().is_ok_and(|all| !all.is_empty())
    }

    /// The size of its blocks.
    pub fn block_bytes(&self) -> usize {
        self.reader.block_bytes()
    }

    /// Waits for an observation. If an earlier reader took some of it, OBS_OFFSET counts that too.
    pub fn header(&mut self) -> Result<Header> {
        let block = self.reader.header()?;
        let whole = Header::new(format!("ring {}", self.key), &block);
        // A header may be shorter than its block, and psrdada supplies a size that it does not state.
        let header = match whole.integer("HDR_SIZE")? {
            None => whole.with_value("HDR_SIZE", block.len()),
            Some(size) if size <= block.len() as u64 => Header::new(whole.name(), &block[..size as usize]),
            Some(size) => {
                let room = block.len();
                return Err(
                    whole.invalid(format!("HDR_SIZE is {size}, but the ring's header blocks hold {room}"))
                );
            }
        };
        Ok(match self.reader.position() {
            0 => header,
            taken => header
                .with_value("OBS_OFFSET", header.integer("OBS_OFFSET")?.unwrap_or(0).saturating_add(taken)),
        })
    }

    /// Checks what can be checked of `options` before an observation has begun.
    pub fn check(&self, options: &Options) -> Result<()> {
        let (bytes, key) = (self.block_bytes(), self.key);
        let given = options.block_bytes.unwrap_or(bytes);
        require!(given == bytes, "--block-bytes is {given}, but the blocks of ring {key} have {bytes}");
        options.check()
    }

    /// Waits for an observation, and gives its header and its settings. Writers often send the header
    /// early, so make the spectrometer now, and then call [`Self::await_data`].
    pub fn start(&mut self, options: &Options) -> Result<(Header, Config)> {
        let (header, bytes) = (self.header()?, self.block_bytes());
        let config = Options { block_bytes: Some(bytes), ..*options }.resolve(&header)?;
        Ok((header, config))
    }

    /// Waits until the data begin, and gives the header for the outputs. An observation that starts
    /// inside a block is of use from the next on, and OBS_OFFSET then says so.
    pub fn await_data(&mut self, header: Header) -> Result<Header> {
        let bytes = self.block_bytes();
        let (offset, lead) = (header.integer("OBS_OFFSET")?.unwrap_or(0), self.reader.lead_bytes()? as u64);
        // Writers count OBS_OFFSET from the edge of a block, or from where they started within one.
        let (stated, first) = (offset.saturating_sub(self.reader.position()), offset.saturating_add(lead));
        if ![stated, first].iter().any(|offset| offset.is_multiple_of(bytes as u64)) {
            return Err(header.invalid(format!(
                "OBS_OFFSET {stated} lies inside a block of {bytes} bytes, so the ring's blocks are not the stream's"
            )));
        }
        Ok(if lead == 0 { header } else { header.with_value("OBS_OFFSET", first) })
    }

    /// As [`Reader::next_block`].
    pub fn next_block(&mut self) -> Result<Next<'_>> {
        Ok(self.reader.next_block()?)
    }
}
