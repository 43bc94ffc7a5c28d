//! The peers on GGUF files. Each decodes one tensor on one thread, so the tensors are shared among all cores.

use std::io::Cursor;
use std::sync::Mutex;

use anamnesis::{Bf16Out, F32Out, OutputElement, parse_gguf};
use candle_core::Device;
use candle_core::quantized::gguf_file::Content;
use harness::{Digest, Result, Trial, Workload};

use super::candle::digest_tensors;
use super::digest_with_file;
use crate::map;

pub fn run(peer: &str, trial: &Trial) -> Result {
    match (peer, trial.workload) {
        ("anamnesis", Workload::Open) => trial.run(
            || Ok(parse_gguf(trial.path)?),
            |file, digest| {
                for tensor in file.tensor_info() {
                    let len = tensor.byte_len.ok_or("a tensor has no length")?;
                    add_matrix(digest, &tensor.name, tensor.shape[1], len as usize);
                }
                Ok(())
            },
        ),
        ("anamnesis", Workload::Cast) => anamnesis_cast::<F32Out>(trial),
        ("anamnesis", Workload::CastBf16) => anamnesis_cast::<Bf16Out>(trial),
        ("candle", Workload::Open) => trial.run(
            || Ok(Content::read(&mut Cursor::new(map(trial.path)?))?),
            |file, digest| {
                for (name, tensor) in &file.tensor_infos {
                    let blocks = tensor.shape.elem_count() / tensor.ggml_dtype.block_size();
                    add_matrix(digest, name, tensor.shape.dims()[0], blocks * tensor.ggml_dtype.type_size());
                }
                Ok(())
            },
        ),
        ("candle", Workload::Cast) => {
            let cast = || {
                let bytes = map(trial.path)?;
                let file = Content::read(&mut Cursor::new(&bytes))?;
                let tensors = on_all_cores(file.tensor_infos.keys(), |name| {
                    file.tensor(&mut Cursor::new(&bytes), name, &Device::Cpu)?.dequantize(&Device::Cpu)
                })?;
                Ok((tensors, file, bytes))
            };
            trial.run(cast, |(tensors, ..), digest| digest_tensors(tensors, digest))
        }
        _ => trial.unsupported(),
    }
}

/// Lists a matrix of blocks as we do: as rows of bytes.
fn add_matrix(digest: &mut Digest, name: &str, rows: usize, bytes: usize) {
    digest.add_listing(name, format_args!("UInt8"), &[rows, bytes / rows]);
}

fn anamnesis_cast<E: OutputElement>(trial: &Trial) -> Result {
    let cast = || {
        let file = parse_gguf(trial.path)?;
        Ok((on_all_cores(file.tensor_info().iter(), |tensor| file.dequantize_tensor_as::<E>(tensor))?, file))
    };
    trial.run(cast, digest_with_file)
}

fn on_all_cores<T, U: Send, E: Send>(
    jobs: impl Iterator<Item = T> + Send,
    work: impl Fn(T) -> std::result::Result<U, E> + Sync,
) -> std::result::Result<Vec<U>, E> {
    let results = Mutex::new(Vec::new());
    crate::limits::share(crate::limits::cores(), jobs, |job| {
        let result = work(job);
        results.lock().expect("no job panics").push(result);
    });
    results.into_inner().expect("no job panics").into_iter().collect()
}
