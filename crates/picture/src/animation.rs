//! Scenes of one size as a looping GIF.

use std::io::{self, Write};

use gif::{DisposalMethod, Encoder, Frame, Repeat};
use rustc_hash::FxHashMap;

use crate::{Gradient, Scene};

/// The palette's last entry leaves a pixel as the frame before had it.
const UNCHANGED: u8 = u8::MAX;

/// The palette is `gradient` and greys. Each frame lasts `delay` hundredths of a second.
pub fn write_gif(
    scenes: impl Iterator<Item = Scene>,
    gradient: Gradient,
    dpi: u32,
    delay: u16,
    output: &mut dyn Write,
) -> io::Result<()> {
    let mut scenes = scenes.peekable();
    let size = scenes.peek().ok_or_else(|| io::Error::other("an animation needs a frame"))?.size_in_pixels(dpi);
    let [width, height] = size.map(|side| side as u16);
    let greys = usize::from(UNCHANGED) - Gradient::LEVELS;
    let greys = (0..greys).map(|level| [(level * 255 / (greys - 1)) as u8; 3]);
    let palette: Vec<[u8; 3]> = gradient.levels().chain(greys).collect();
    let mut encoder = Encoder::new(output, width, height, palette.as_flattened()).map_err(io::Error::other)?;
    encoder.set_repeat(Repeat::Infinite).map_err(io::Error::other)?;

    let mut known = FxHashMap::default();
    let mut shown = vec![UNCHANGED; usize::from(width) * usize::from(height)];
    for scene in scenes {
        if scene.size_in_pixels(dpi) != size {
            return Err(io::Error::other("the frames of an animation differ in size"));
        }
        let change = |(colour, shown): ([u8; 3], &mut u8)| {
            let entry = *known.entry(colour).or_insert_with(|| nearest(&palette, colour));
            if std::mem::replace(shown, entry) == entry { UNCHANGED } else { entry }
        };
        let changes: Vec<u8> = scene.pixels(dpi).into_iter().zip(&mut shown).map(change).collect();
        let frame = Frame::from_indexed_pixels(width, height, changes, Some(UNCHANGED));
        encoder.write_frame(&Frame { delay, dispose: DisposalMethod::Keep, ..frame }).map_err(io::Error::other)?;
    }
    encoder.into_inner().map(drop).map_err(io::Error::other)
}

fn nearest(palette: &[[u8; 3]], colour: [u8; 3]) -> u8 {
    let distance =
        |entry: [u8; 3]| (0..3).map(|part| u32::from(entry[part].abs_diff(colour[part])).pow(2)).sum::<u32>();
    (0..palette.len()).min_by_key(|&entry| distance(palette[entry])).unwrap_or(0) as u8
}
