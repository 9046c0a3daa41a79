//! Each test makes its own ring. Processes that die are in the program's tests.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use proptest::prelude::*;
use quadriga_device::Device;

use super::control::Control;
use super::queue::{Mark, Queue};
use super::system::Segment;
use super::*;
use crate::input::{LiveRing, Options};
use crate::{Spectrometer, run_ring};

/// A key that no other test has. Keys that differ in their low 16 bits share no part.
fn fresh_key() -> Key {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    Key(0x5100_0000 | (std::process::id() << 8).wrapping_add(4 * COUNT.fetch_add(1, Relaxed)) & 0xff_fffc)
}

/// Destroyed when dropped, also by a panic.
struct Ring(Key);

impl Ring {
    fn new(blocks: usize, block_bytes: usize, readers: usize) -> Self {
        Self::of(Shape { blocks, block_bytes, header_bytes: 16, readers })
    }

    fn of(shape: Shape) -> Self {
        let created = (0..100).map(|_| fresh_key()).find(|&key| create(key, shape).is_ok());
        Self(created.expect("a free key"))
    }

    fn reader(&self) -> Reader {
        Reader::open(self.0, Stop::default()).unwrap()
    }

    fn writer(&self) -> Writer {
        Writer::open(self.0, Stop::default()).unwrap()
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        let _ = destroy(self.0);
    }
}

fn observe(writer: &mut Writer, name: u8, data: &[u8]) {
    writer.begin(&[name]).unwrap();
    writer.write(data).unwrap();
    writer.finish().unwrap();
}

/// The header's first byte, the data and the end.
fn read(reader: &mut Reader) -> (u8, Vec<u8>, End) {
    let (name, mut data) = (reader.header().unwrap()[0], Vec::new());
    loop {
        match reader.next_block().unwrap() {
            Next::Block(block) => data.extend(block),
            Next::End(end) => return (name, data, end),
        }
    }
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, words: &str) {
    let error = result.err().expect("an error");
    assert!(error.is_bad_input() && error.to_string().contains(words), "{error}");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    /// More observations than the tables of starts and ends hold, many of them ending on a block's edge.
    #[test]
    fn every_reader_gets_every_observation(
        blocks in 1..5usize,
        block_bytes in 1..6usize,
        readers in 1..4usize,
        observations in prop::collection::vec(prop::collection::vec(any::<u8>(), 0..24), 1..24),
    ) {
        let ring = Ring::new(blocks, block_bytes, readers);
        let expected: Vec<_> = (0..).zip(observations).map(|(name, data)| (name, data, End::Finished)).collect();
        let read_all = |mut reader| expected.iter().map(|_| read(&mut reader)).collect::<Vec<_>>();
        thread::scope(|scope| {
            let readers: Vec<_> = (0..readers).map(|_| ring.reader()).map(|reader| scope.spawn(|| read_all(reader))).collect();
            expected.iter().for_each(|(name, data, _)| observe(&mut ring.writer(), *name, data));
            readers.into_iter().for_each(|reader| assert_eq!(reader.join().unwrap(), expected));
        });
    }
}

#[test]
fn an_end_on_a_full_ring_neither_waits_nor_frees_an_unread_block() {
    let ring = Ring::new(2, 2, 1);
    let mut writer = Writer::open(ring.0, Stop::new(true.into())).unwrap();
    observe(&mut writer, 1, &[1, 2, 3, 4]);
    let mut reader = ring.reader();
    assert_eq!(reader.next_block().unwrap(), Next::Block(&[1, 2]));
    assert_eq!(reader.next_block().unwrap(), Next::Block(&[3, 4]));
    // The next block would lie where the reader is.
    writer.begin(&[2]).unwrap();
    assert!(matches!(writer.write(&[5]), Err(Error::Stopped { .. })));
    assert_eq!(reader.next_block().unwrap(), Next::End(End::Finished));
    writer.write(&[5]).unwrap();
    drop(writer);
    assert_eq!(read(&mut reader), (2, vec![5], End::WriterDied));
}

#[test]
fn a_stopped_reader_leaves_the_rest_to_the_next() {
    let ring = Ring::new(4, 2, 1);
    observe(&mut ring.writer(), 7, &[1, 2, 3, 4, 5]);
    let stop = Stop::default();
    let mut first = Reader::open(ring.0, stop.clone()).unwrap();
    assert_eq!(first.next_block().unwrap(), Next::Block(&[1, 2]));
    assert_eq!(first.blocks_waiting().unwrap(), 2);
    stop.store(true, Relaxed);
    assert_eq!(first.next_block().unwrap(), Next::End(End::Stopped));
    drop(first);
    let mut second = ring.reader();
    assert_eq!(second.position(), 2);
    assert_eq!(read(&mut second), (7, vec![3, 4, 5], End::Finished));
    assert_eq!(
        status(ring.0).unwrap().readers,
        [ReaderStatus { is_connected: true, block: 2, blocks_waiting: 0, headers_waiting: 0 }]
    );
}

#[test]
fn the_stop_flag_ends_the_wait_for_a_header_and_for_a_block() {
    let ring = Ring::new(2, 2, 1);
    let stop = Stop::default();
    let mut reader = Reader::open(ring.0, stop.clone()).unwrap();
    // The pause only makes it likely that the wait has begun: the result is the same if it has not.
    let stop_soon = || {
        let stop = stop.clone();
        stop.store(false, Relaxed);
        thread::spawn(move || {
            thread::sleep(2 * POLL);
            stop.store(true, Relaxed);
        });
    };
    stop_soon();
    assert!(matches!(reader.header(), Err(Error::Stopped { .. })));
    let mut writer = ring.writer();
    writer.begin(&[1]).unwrap();
    stop.store(false, Relaxed);
    assert_eq!(reader.header().unwrap()[0], 1);
    stop_soon();
    assert_eq!(reader.next_block().unwrap(), Next::End(End::Stopped));
}

/// psrdada's writers can start the data at any byte of a block.
#[test]
fn an_observation_that_starts_inside_a_block_is_dated_from_the_next() {
    const BLOCK: usize = 24;
    let options = Options { fft_length: 16, accumulate: 1, heap_bytes: Some(16), ..Options::default() };
    for (start, stated, first) in [(0, 48, Some(48)), (10, 0, Some(14)), (10, 34, Some(48)), (10, 35, None)] {
        let ring = Ring::of(Shape { block_bytes: BLOCK, ..Shape::default() });
        let mut writer = ring.writer();
        writer.begin(format!("NBIT 8\nOBS_OFFSET {stated}\n").as_bytes()).unwrap();
        Control::open(ring.0).unwrap().start_byte[0].store(start, Relaxed);
        writer.write(&[0; 3 * BLOCK]).unwrap();
        writer.finish().unwrap();
        let mut live = LiveRing::open(ring.0, Stop::default()).unwrap();
        let Some(first) = first else {
            let (header, _) = live.start(&options).unwrap();
            assert!(live.await_data(header).unwrap_err().to_string().contains("inside a block"));
            continue;
        };
        let (header, config) = live.start(&options).unwrap();
        let header = live.await_data(header).unwrap();
        assert_eq!(header.integer("OBS_OFFSET").unwrap(), Some(first));
        let mut spectrometer = Spectrometer::new(config, &Device::Cpu).unwrap();
        let ending = run_ring(&mut live, &mut spectrometer, &mut [], |_| {}).unwrap();
        let expected = if start == 0 { (3, 0) } else { (2, 14) };
        assert_eq!((spectrometer.totals().blocks, ending.leftover_bytes), expected);
    }
}

/// psrdada reads a header's whole block, so writers get away with declaring only its text.
#[test]
fn a_header_may_be_declared_shorter_than_its_size() {
    let (ring, text) = (Ring::of(Shape::default()), b"HDR_SIZE 4096\nNBIT 8\n");
    let (headers, _) = Queue::open_pair(ring.0).unwrap();
    headers.start().unwrap();
    // SAFETY: nothing else uses the ring yet.
    unsafe { headers.memory(0).as_mut()[..text.len()].copy_from_slice(text) };
    headers.end(text.len(), Mark::Finished).unwrap();
    let header = LiveRing::open(ring.0, Stop::default()).unwrap().header().unwrap();
    assert_eq!((header.size(), header.integer("NBIT").unwrap()), (4096, Some(8)));
}

#[test]
fn blocks_lie_in_the_memory_offered_for_registering() {
    let ring = Ring::new(3, 5, 1);
    observe(&mut ring.writer(), 0, &[9; 15]);
    let mut reader = ring.reader();
    let memory: Vec<_> = reader.block_memory().collect();
    assert_eq!(memory.len(), 3);
    for memory in memory {
        let Next::Block(block) = reader.next_block().unwrap() else { panic!("a block") };
        assert!(std::ptr::eq(block, memory.as_ptr()));
    }
}

#[test]
fn destroying_a_ring_ends_its_reader_and_frees_every_key() {
    let ring = Ring::new(2, 2, 1);
    let mut reader = ring.reader();
    let waiting = thread::spawn(move || reader.header());
    destroy(ring.0).unwrap();
    assert!(matches!(waiting.join().unwrap(), Err(Error::Destroyed(_))));
    assert_refused(Reader::open(ring.0, Stop::default()), "no ring at key");
    assert_refused(destroy(ring.0), "no ring at key");
    create(ring.0, Shape::default()).unwrap();
}

#[test]
fn a_taken_place_a_long_header_and_the_headers_key_are_refused() {
    let ring = Ring::new(2, 2, 1);
    let (mut writer, _reader) = (ring.writer(), ring.reader());
    assert_refused(Writer::open(ring.0, Stop::default()), "has a writer");
    assert_refused(Reader::open(ring.0, Stop::default()), "1 reader");
    assert_refused(writer.write(&[1]), "need a header");
    assert_refused(writer.begin(&[1; 17]), "17 bytes");
    assert_refused(destroy(ring.0.offset(1)), "holds the headers");
    assert_refused(create(ring.0, Shape::default()), "in use");
    assert!(status(ring.0).unwrap().has_writer);
}

#[test]
fn memory_of_another_layout_is_refused_and_left_alone() {
    let ring = Ring::new(2, 2, 1);
    destroy(ring.0).unwrap();
    for bytes in [8, 528, 548, 4096] {
        let foreign = Segment::create(ring.0, bytes).unwrap();
        let results = [Reader::open(ring.0, Stop::default()).map(drop), destroy(ring.0)];
        foreign.remove().unwrap();
        results.into_iter().for_each(|result| assert_refused(result, "layout"));
    }
}

#[test]
fn a_creation_that_fails_leaves_nothing() {
    let ring = Ring::new(2, 2, 1);
    destroy(ring.0).unwrap();
    let obstacle = Segment::create(ring.0.offset(1), 1).unwrap();
    let result = create(ring.0, Shape::default());
    obstacle.remove().unwrap();
    assert_refused(result, "in use");
    let shape = Shape::default();
    assert_refused(create(ring.0, Shape { blocks: 0, ..shape }), "blocks");
    assert_refused(create(ring.0, Shape { readers: 9, ..shape }), "readers");
    assert_refused(create(ring.0, Shape { block_bytes: usize::MAX, ..shape }), "the machine has");
    create(ring.0, shape).unwrap();
}

#[test]
fn keys_are_hexadecimal() {
    for text in ["dada", "DADA", "0xdada", "0000dada"] {
        assert_eq!(text.parse::<Key>().unwrap(), Key(0xdada));
    }
    for text in ["", "0", "ring", "123456789"] {
        assert_refused(text.parse::<Key>(), "hexadecimal");
    }
}
