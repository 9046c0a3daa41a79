//! How training varies its images.

use std::collections::BTreeSet;

use quadriga_device::{Device, test_on_devices};
use quadriga_sbs::*;

use crate::support::*;

test_on_devices!(small_frames_lie_anywhere_and_flip, colours_change_within_their_ranges);

const COPIES: usize = 200;

/// Varied copies of one square image.
fn varied(
    device: &Device,
    image: &[f32],
    channels: usize,
    crop: usize,
    augmentation: Option<Augmentation>,
) -> Vec<Vec<f32>> {
    let side = (image.len() / channels).isqrt();
    let images = Images::new(image.repeat(COPIES), [COPIES, channels, side, side]).unwrap();
    let stages = vec![Stage::learning(Layer::spiking(channels, 2, 1, 1))];
    let network = Network::random(Architecture { crop, stages }, 1).unwrap();
    let (data, settings) =
        (Dataset { images, labels: vec![0; COPIES] }, Settings { augmentation, ..Settings::default() });
    let all = Trainer::new(device, &network, &data, None, settings).unwrap().augmented(0..COPIES).unwrap();
    all.chunks(all.len() / COPIES).map(<[f32]>::to_vec).collect()
}

fn small_frames_lie_anywhere_and_flip(device: &Device) {
    let image: Vec<f32> = (0..16).map(|i| i as f32 / 16.0).collect();
    let frames = |augmentation| -> BTreeSet<Vec<u8>> {
        let frames = varied(device, &image, 1, 1, augmentation);
        assert!(frames.iter().flatten().all(|&value| value >= 1e-20));
        frames.iter().map(|frame| frame.iter().map(|value| (16.0 * value) as u8).collect()).collect()
    };
    let at = |offsets: [u8; 4]| {
        [0, 1, 2, 4, 5, 6, 8, 9, 10].map(|corner| offsets.map(|offset| corner + offset).to_vec())
    };
    assert_eq!(frames(None), [vec![5, 6, 9, 10]].into());
    assert_eq!(frames(Some(Augmentation::CROP)), at([0, 1, 4, 5]).into());
    let flipping = Augmentation { flip: 0.5, ..Augmentation::CROP };
    assert_eq!(frames(Some(flipping)), [at([0, 1, 4, 5]), at([1, 0, 5, 4])].concat().into_iter().collect());
}

/// Checks that `amounts` fill their range.
#[track_caller]
fn assert_spread(amounts: impl Iterator<Item = f32>, middle: f32, range: f32) {
    let (low, high) =
        amounts.fold((f32::MAX, f32::MIN), |(low, high), amount| (low.min(amount), high.max(amount)));
    let is_near_end = |reach: f32| (0.9 * range..1.001 * range).contains(&reach);
    assert!(is_near_end(middle - low) && is_near_end(high - middle), "{low} to {high}");
}

fn colours_change_within_their_ranges(device: &Device) {
    // Four pixels, a channel at a time. The first has a hue of 30 degrees.
    let image = [0.6, 0.2, 0.3, 0.4, 0.4, 0.5, 0.3, 0.4, 0.2, 0.3, 0.6, 0.4];
    let grey = |pixel: usize| 0.299 * image[pixel] + 0.587 * image[4 + pixel] + 0.114 * image[8 + pixel];
    let (none, mean) = (Augmentation::CROP, (0..4).map(grey).sum::<f32>() / 4.0);
    let blends: [(_, &dyn Fn(usize) -> f32); 3] = [
        (Augmentation { brightness: 0.4, ..none }, &|_| 0.0),
        (Augmentation { contrast: 0.4, ..none }, &|_| mean),
        (Augmentation { saturation: 0.4, ..none }, &grey),
    ];
    for (augmentation, towards) in blends {
        let factor = |copy: &Vec<f32>| {
            let factor = (copy[0] - towards(0)) / (image[0] - towards(0));
            let expected: Vec<f32> =
                (0..12).map(|i| towards(i % 4) + factor * (image[i] - towards(i % 4))).collect();
            assert_within(copy, &wide(&expected), |_| 1e-5);
            factor
        };
        assert_spread(varied(device, &image, 3, 0, Some(augmentation)).iter().map(factor), 1.0, 0.4);
    }

    let hue = |copy: &Vec<f32>, pixel: usize| {
        let [red, green, blue] = [0, 4, 8].map(|channel| copy[channel + pixel]);
        assert_h(&[red.max(green).max(blue), red.min(green).min(blue)], &[0.6, 0.2]);
        let sixths = match red.max(green).max(blue) {
            most if most == red => (green - blue) / 0.4,
            most if most == green => 2.0 + (blue - red) / 0.4,
            _ => 4.0 + (red - green) / 0.4,
        };
        (sixths / 6.0 + 0.5).rem_euclid(1.0) - 0.5
    };
    let turned = varied(device, &image, 3, 0, Some(Augmentation { hue: 0.35, ..none }));
    assert_spread(turned.iter().map(|copy| hue(copy, 0)), 1.0 / 12.0, 0.35);

    // In grey, contrast keeps the mean whether it comes before brightness or after.
    let greys =
        varied(device, &[0.3, 0.3, 0.5, 0.5], 1, 0, Some(Augmentation { flip: 0.0, ..Augmentation::FULL }));
    assert_spread(greys.iter().map(|copy| (copy[0] + copy[2]) / 0.8), 1.0, 0.5);
    assert_spread(greys.iter().map(|copy| 4.0 * (copy[2] - copy[0]) / (copy[0] + copy[2])), 1.0, 0.1);
}
