//! The ways of bringing a file into memory once. Which is fastest depends on the machine, and on its state.
//!
//! A probe is named `HOW-WHERE[-THREADS]`. `HOW` is `map`, `pread` or `direct`. `WHERE` is `huge` pages, `small`
//! ones, small ones that each thread has the kernel `populate` a piece at a time, or a buffer to `reuse`.

use std::fs::File;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::sync::atomic::{AtomicUsize, Ordering};

use harness::{Result, Trial};
use memmap2::{Advice, MmapMut};

use super::{PIECE, cores, share};
use crate::map;

pub fn run(probe: &str, trial: &Trial) -> Result {
    let [
        how @ ("map" | "pread" | "direct"),
        place @ ("huge" | "small" | "populate" | "reuse"),
        ref threads @ ..,
    ] = probe.split('-').collect::<Vec<_>>()[..]
    else {
        return Err(format!("no probe is called {probe}").into());
    };
    let threads = threads.first().map_or(Ok(cores()), |count| count.parse())?;
    let flags = if how == "direct" { libc::O_DIRECT } else { 0 };
    let file = File::options().read(true).custom_flags(flags).open(trial.path)?;
    let length = file.metadata()?.len() as usize;

    trial.run_without_digest(|| {
        let input = (how == "map").then(|| map(trial.path)).transpose()?;
        // `out` is always a whole piece, as direct I/O needs.
        let transfer = |start: usize, out: &mut [u8]| {
            let wanted = PIECE.min(length - start);
            match &input {
                Some(input) => out[..wanted].copy_from_slice(&input[start..][..wanted]),
                None => assert_eq!(file.read_at(out, start as u64).expect("the input is readable"), wanted),
            }
        };
        let pieces = if place == "reuse" { threads } else { length.div_ceil(PIECE) };
        let mut output = MmapMut::map_anon(pieces * PIECE)?;
        output.advise(if place == "huge" { Advice::HugePage } else { Advice::NoHugePage })?;
        let next = AtomicUsize::new(0);
        share(threads, output.chunks_mut(PIECE).enumerate(), |(index, out)| match place {
            "reuse" => std::iter::repeat_with(|| next.fetch_add(PIECE, Ordering::Relaxed))
                .take_while(|&start| start < length)
                .for_each(|start| transfer(start, out)),
            "populate" => transfer(index * PIECE, populated(out)),
            _ => transfer(index * PIECE, out),
        });
        Ok((input, output))
    })
}

fn populated(piece: &mut [u8]) -> &mut [u8] {
    // SAFETY: the range is ours, and this advice changes none of its bytes.
    let status = unsafe { libc::madvise(piece.as_mut_ptr().cast(), piece.len(), libc::MADV_POPULATE_WRITE) };
    assert_eq!(status, 0, "populating needs Linux 5.14");
    piece
}
