use std::fs::File;
use std::io::{BufReader, BufWriter, Read};
use std::path::Path;

use harness::{Result, Trial, Workload};
use npyz::npz::{NpzArchive, NpzWriter};
use npyz::zip::CompressionMethod;
use npyz::zip::write::FileOptions;
use npyz::{NpyFile, WriterBuilder};

use super::{Format, digest_each, format_of};

/// Npyz reads and writes one element at a time, so members get a buffer too.
const BUFFER: usize = 1 << 16;

struct Array {
    shape: Vec<u64>,
    values: Vec<f32>,
}

pub fn run(trial: &Trial) -> Result {
    match trial.workload {
        Workload::Load => trial.run(
            || read_all(trial.path),
            |arrays, digest| digest_each(arrays.iter().map(|array| &array.values), digest),
        ),
        Workload::Write => write(trial, CompressionMethod::Stored),
        Workload::Compress => write(trial, CompressionMethod::Deflated),
        _ => trial.unsupported(),
    }
}

fn read_all(path: &Path) -> Result<Vec<Array>> {
    if format_of(path) == Format::Npy {
        return Ok(vec![read_array(File::open(path)?)?]);
    }
    let mut archive = NpzArchive::open(path)?;
    let zip = archive.zip_archive();
    (0..zip.len()).map(|index| read_array(zip.by_index(index)?)).collect()
}

fn read_array(reader: impl Read) -> Result<Array> {
    let file = NpyFile::new(BufReader::with_capacity(BUFFER, reader))?;
    Ok(Array { shape: file.shape().to_vec(), values: file.into_vec()? })
}

fn write(trial: &Trial, method: CompressionMethod) -> Result {
    let arrays = read_all(trial.path)?;
    trial.run_without_digest(|| {
        let mut archive = NpzWriter::create(trial.output())?;
        for (index, Array { shape, values }) in arrays.iter().enumerate() {
            let zip = archive.zip_writer();
            zip.start_file(format!("w{index}.npy"), FileOptions::default().compression_method(method))?;
            let options = npyz::WriteOptions::<f32>::new().default_dtype().shape(shape);
            let mut member = options.writer(BufWriter::with_capacity(BUFFER, zip)).begin_nd()?;
            member.extend(values.iter().copied())?;
            member.finish()?;
        }
        archive.zip_writer().finish()?;
        Ok(())
    })
}
