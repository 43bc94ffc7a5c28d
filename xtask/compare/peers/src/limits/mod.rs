//! What the machine allows: the bare copies and codecs, without any format around them.
//!
//! Those in this file run on all cores and fill huge pages. They check nothing and are no model for product code.

mod chunks;
mod pickle;
mod transfer;

use std::fs::File;
use std::hint::black_box;
use std::os::unix::fs::FileExt;
use std::sync::Mutex;
use std::thread;

use bytemuck::{cast_slice, cast_slice_mut};
use half::slice::HalfFloatSliceExt;
use harness::{Result, Trial};
use memmap2::{Advice, MmapMut};
use zlib_rs::{DeflateConfig, InflateConfig, ReturnCode, Strategy};

use crate::map;

/// Bytes of output that a thread takes at a time.
const PIECE: usize = 4 << 20;
/// Side of the square `f32` matrices that the transposing probe sees in its input.
const SIDE: usize = 2048;
/// Asks zlib-rs for a stream without a header, as in a zip archive.
const RAW_WINDOW: i32 = -15;

pub fn run(probe: &str, trial: &Trial) -> Result {
    if let Some(codec) = probe.strip_prefix("chunks-") {
        return chunks::run(codec, trial);
    }
    let file = File::open(trial.path)?;
    let length = file.metadata()?.len() as usize / size_of::<f32>() * size_of::<f32>();
    match probe {
        "memcpy" => fill(trial, length, PIECE, |input, index, out| {
            out.copy_from_slice(&input[index * PIECE..][..out.len()]);
        }),
        "pread" => fill(trial, length, PIECE, |_, index, out| {
            file.read_exact_at(out, (index * PIECE) as u64).expect("the input is readable");
        }),
        "bf16" => fill(trial, 2 * length, PIECE, |input, index, out| {
            let narrow: &[u16] = cast_slice(&input[index * PIECE / 2..][..out.len() / 2]);
            for (wide, &bits) in cast_slice_mut::<_, u32>(out).iter_mut().zip(narrow) {
                *wide = u32::from(bits) << 16;
            }
        }),
        "f16" => fill(trial, 2 * length, PIECE, |input, index, out| {
            let narrow: &[half::f16] = cast_slice(&input[index * PIECE / 2..][..out.len() / 2]);
            narrow.convert_to_f32_slice(cast_slice_mut(out));
        }),
        "int8" => fill(trial, 4 * length, PIECE, |input, index, out| {
            widen_int8(&input[index * PIECE / 4..], out);
        }),
        // As `int8`, for so many values whatever the length of the input, which it reads round and round.
        _ if probe.starts_with("int8=") => {
            fill(trial, 4 * probe[5..].parse::<usize>()?, PIECE, |input, index, out| {
                widen_int8(&input[index % (length / (PIECE / 4)) * PIECE / 4..], out);
            })
        }
        "transpose" => {
            let matrix = SIDE * SIDE * size_of::<f32>();
            fill(trial, length / matrix * matrix, matrix, |input, index, out| {
                transpose(cast_slice(&input[index * matrix..][..matrix]), cast_slice_mut(out));
            })
        }
        "inflate" => inflate(trial),
        "deflate-huffman" => deflate_huffman(trial),
        "write" => write(trial, 1),
        "write-parallel" => write(trial, cores()),
        "flat-pickle" => {
            let bytes = std::fs::read(trial.path)?;
            trial.run_without_digest(|| pickle::evaluate(&bytes))
        }
        _ => transfer::run(probe, trial),
    }
}

fn widen_int8(input: &[u8], out: &mut [u8]) {
    let scale = black_box(1900.0);
    for (wide, &byte) in cast_slice_mut::<_, f32>(out).iter_mut().zip(input) {
        *wide = f32::from(byte as i8) / scale;
    }
}

pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

pub fn share<T>(threads: usize, jobs: impl Iterator<Item = T> + Send, work: impl Fn(T) + Sync) {
    let jobs = Mutex::new(jobs);
    let next = || jobs.lock().expect("no job panics").next();
    let drain = || std::iter::from_fn(next).for_each(&work);
    thread::scope(|scope| {
        for _ in 1..threads {
            scope.spawn(drain);
        }
        drain();
    });
}

/// Times filling `length` bytes, `piece` at a time, as `work(input, piece number, output)`.
/// Each run maps the input anew, so its page faults are counted.
fn fill(trial: &Trial, length: usize, piece: usize, work: impl Fn(&[u8], usize, &mut [u8]) + Sync) -> Result {
    let threads = cores();
    trial.run_without_digest(|| {
        let input = map(trial.path)?;
        let mut output = MmapMut::map_anon(length)?;
        output.advise(Advice::HugePage)?;
        share(threads, output.chunks_mut(piece).enumerate(), |(index, out)| work(&input, index, out));
        Ok((input, output))
    })
}

/// Goes through a small buffer, so that both the reads and the writes of memory run along rows.
fn transpose(input: &[u32], output: &mut [u32]) {
    const TILE: usize = 64;
    let mut tile = [[0; TILE]; TILE];
    for column in (0..SIDE).step_by(TILE) {
        for row in (0..SIDE).step_by(TILE) {
            for (step, line) in tile.iter_mut().enumerate() {
                line.copy_from_slice(&input[(row + step) * SIDE + column..][..TILE]);
            }
            for step in 0..TILE {
                let line = &mut output[(column + step) * SIDE + row..][..TILE];
                line.iter_mut().zip(&tile).for_each(|(out, source)| *out = source[step]);
            }
        }
    }
}

/// Inflates the members of an archive, which all have the same size.
fn inflate(trial: &Trial) -> Result {
    let mut archive = npyz::zip::ZipArchive::new(File::open(trial.path)?)?;
    let size = archive.by_index_raw(0)?.size() as usize;
    let mut ranges = Vec::new();
    for index in 0..archive.len() {
        let member = archive.by_index_raw(index)?;
        ranges.push(member.data_start() as usize..(member.data_start() + member.compressed_size()) as usize);
    }
    fill(trial, size * ranges.len(), size, |input, index, out| {
        let config = InflateConfig { window_bits: RAW_WINDOW };
        assert_eq!(zlib_rs::decompress_slice(out, &input[ranges[index].clone()], config).1, ReturnCode::Ok);
    })
}

/// Weights hold almost no repeats, so Huffman coding alone reaches the size of a full search.
fn deflate_huffman(trial: &Trial) -> Result {
    let input = map(trial.path)?;
    let config =
        DeflateConfig { window_bits: RAW_WINDOW, strategy: Strategy::HuffmanOnly, ..DeflateConfig::new(6) };
    trial.run_without_digest(|| {
        share(cores(), input.chunks(PIECE), |piece| {
            assert_eq!(zlib_rs::compress_slice(&mut vec![0; 2 * PIECE], piece, config).1, ReturnCode::Ok);
        });
        Ok(())
    })
}

fn write(trial: &Trial, threads: usize) -> Result {
    trial.run_without_digest(|| {
        let input = map(trial.path)?;
        input.advise(Advice::PopulateRead)?;
        let target = File::create(trial.output())?;
        target.set_len(input.len() as u64)?;
        share(threads, input.chunks(PIECE).enumerate(), |(index, piece)| {
            target.write_all_at(piece, (index * PIECE) as u64).expect("the disk has room");
        });
        Ok((input, target))
    })
}
