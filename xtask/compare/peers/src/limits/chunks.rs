//! Decodes the chunks that `INPUT.chunks` lists, one after the other into one buffer.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use harness::{Result, Trial};
use memmap2::{Advice, MmapMut};
use zlib_rs::{InflateConfig, ReturnCode};

use super::{cores, share};
use crate::map;

fn zlib(stored: &[u8], out: &mut [u8]) {
    assert_eq!(zlib_rs::decompress_slice(out, stored, InflateConfig::default()).1, ReturnCode::Ok);
}

fn zstd(stored: &[u8], out: &mut [u8]) {
    assert_eq!(zrip_decode::decompress_to_slice(stored, out).ok(), Some(out.len()));
}

pub fn run(codec: &str, trial: &Trial) -> Result {
    let decode: fn(&[u8], &mut [u8]) = match codec {
        "zlib" => zlib,
        "zstd" => zstd,
        _ => return Err(format!("no codec is called {codec}").into()),
    };
    let list = std::fs::read_to_string(format!("{}.chunks", trial.path.display()))?;
    let mut chunks = Vec::new();
    for line in list.lines() {
        let [offset, stored, decoded, file] = line.splitn(4, ' ').collect::<Vec<_>>()[..] else {
            return Err(format!("{line:?} is no chunk").into());
        };
        let offset: usize = offset.parse()?;
        chunks.push((file, offset..offset + stored.parse::<usize>()?, decoded.parse::<usize>()?));
    }
    trial.run_without_digest(|| {
        let mut files = HashMap::new();
        for (file, ..) in &chunks {
            if let Entry::Vacant(entry) = files.entry(*file) {
                entry.insert(map(&trial.path.with_file_name(file))?);
            }
        }
        let mut output = MmapMut::map_anon(chunks.iter().map(|(.., decoded)| decoded).sum())?;
        output.advise(Advice::HugePage)?;
        let mut rest = &mut output[..];
        let jobs = chunks.iter().map_while(move |(file, stored, decoded)| {
            Some((*file, stored.clone(), rest.split_off_mut(..*decoded)?))
        });
        share(cores(), jobs, |(file, stored, out)| decode(&files[file][stored], out));
        Ok((files, output))
    })
}
