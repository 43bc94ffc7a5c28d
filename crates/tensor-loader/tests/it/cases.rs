//! All fixtures and all that can be read of them, for tests that compare two ways of reading.

use std::path::PathBuf;

use tensor_loader::{Tensor, Weights};

/// Every file or folder with an expectation, valid or broken. `TENSOR_LOADER_CASES` names another tree of them.
pub(crate) fn all_cases() -> Vec<PathBuf> {
    let root = std::env::var_os("TENSOR_LOADER_CASES")
        .map_or_else(|| concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures").into(), PathBuf::from);
    let (mut cases, mut folders) = (Vec::new(), vec![root]);
    while let Some(folder) = folders.pop() {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            match path.to_str().unwrap().strip_suffix(".expect.json") {
                Some(case) => cases.push(PathBuf::from(case)),
                None => folders.extend(path.is_dir().then_some(path)),
            }
        }
    }
    cases.retain(|case| case.exists());
    cases.sort();
    assert!(cases.len() > 100);
    cases
}

/// The tensors that have data, and the real values of those that are quantized, alone or as a layer.
pub(crate) fn readable(weights: &Weights) -> Vec<Tensor> {
    try_readable(weights).unwrap()
}

/// Fails only if a setting cannot be fetched.
pub(crate) fn try_readable(weights: &Weights) -> tensor_loader::Result<Vec<Tensor>> {
    let real = weights.tensors().filter(Tensor::is_quantized).filter_map(|tensor| tensor.dequantized().ok());
    let layers = match weights.dequantized() {
        Err(error) if error.kind() == tensor_loader::ErrorKind::Io => return Err(error),
        layers => layers.into_iter().flat_map(|layers| layers.tensors()),
    };
    let layers = layers.filter(|layer| layer.storage().is_none());
    Ok(weights.tensors().chain(real).chain(layers).filter(Tensor::has_data).collect())
}
