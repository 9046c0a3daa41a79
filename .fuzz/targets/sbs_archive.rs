//! The `.npz` files of `sbs`: a case of the h-update, and a checkpoint. One array is replaced at a
//! time, so that the archive's checksums hold.
#![no_main]

use std::fs::File;
use std::io::{Cursor, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use quadriga_common::npy::NpzWriter;
use quadriga_fuzz::{accepted, choices, choose, file, scratch, target};
use quadriga_sbs::formats::Case;
use quadriga_sbs::*;
use zip::write::SimpleFileOptions;

struct Member {
    is_checkpoint: bool,
    name: String,
    bytes: Vec<u8>,
}

static DATA: LazyLock<Dataset> = LazyLock::new(|| Dataset::patterns(2, 4, 2, 1));
static MEMBERS: LazyLock<Vec<Member>> = LazyLock::new(|| {
    let (case, checkpoint) = (scratch("case.npz"), scratch("checkpoint.npz"));
    let mut writer = NpzWriter::create(&case).unwrap();
    writer.add("weights", &[2, 3], &[0.5f32; 6]).unwrap();
    writer.add("spikes", &[1, 2, 1, 2], &[0i64, 1, -1, 1]).unwrap();
    writer.add("eps_t", &[2], &[1.0f32; 2]).unwrap();
    writer.add("eps_xy", &[2, 1, 2], &[1.0f64; 4]).unwrap();
    writer.add("h_init", &[3], &[0.25f32, 0.25, 0.5]).unwrap();
    writer.add("forgetting_offset", &[], &[0.1f32]).unwrap();
    writer.finish().unwrap();
    let mut trainer = trainer();
    trainer.epoch(Progress::NONE).unwrap();
    trainer.save(&checkpoint).unwrap();
    [members(&case, false), members(&checkpoint, true)].into_iter().flatten().collect()
});

fn trainer() -> Trainer {
    let stages = vec![Stage::learning(Layer::spiking(1, 2, 4, 4))];
    let network = Network::random(Architecture { crop: 0, stages }, 1).unwrap();
    Trainer::new(&Device::Cpu, &network, &DATA, None, Settings { batch_size: 2, ..Settings::default() })
        .unwrap()
}

fn members(path: &Path, is_checkpoint: bool) -> Vec<Member> {
    let mut archive = zip::ZipArchive::new(File::open(path).unwrap()).unwrap();
    let count = archive.len();
    let member = |index| {
        let (mut entry, mut bytes) = (archive.by_index(index).unwrap(), vec![]);
        entry.read_to_end(&mut bytes).unwrap();
        Member { is_checkpoint, name: entry.name().unwrap().to_string(), bytes }
    };
    (0..count).map(member).collect()
}

fn archive(replaced: &Member, bytes: &[u8]) -> PathBuf {
    let mut writer = zip::ZipWriter::new(Cursor::new(vec![]));
    for member in MEMBERS.iter().filter(|member| member.is_checkpoint == replaced.is_checkpoint) {
        let stored = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
        writer.start_file(&member.name, stored).unwrap();
        writer.write_all(if member.name == replaced.name { bytes } else { &member.bytes }).unwrap();
    }
    file("own.npz", writer.finish().unwrap().into_inner())
}

fn attempt(bytes: &[u8]) -> Option<()> {
    let (replaced, bytes) = choose(&MEMBERS, bytes)?;
    let path = archive(replaced, bytes);
    if replaced.is_checkpoint {
        let mut trainer = trainer();
        accepted(|| trainer.resume(&path))?;
        return accepted(|| trainer.epoch(Progress::NONE)).map(drop);
    }
    let case = accepted(|| Case::read(&path))?;
    let shape = case.update().output_shape().unwrap();
    let mut h = vec![0.0; Some(shape.iter().product()).filter(|&len| len <= 1 << 16)?];
    accepted(|| Engine::new(&Device::Cpu)?.update(&case.update(), TensorMut::host(&mut h, &shape)))
}

target!(|| choices(MEMBERS.iter().map(|member| member.bytes.clone())), attempt);
