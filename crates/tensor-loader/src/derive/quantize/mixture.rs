//! A model in llama.cpp's layout, with the types of a mixture.

use foldhash::HashMap;
use gguf_format::{Encoder, ImportanceMatrix};
use model_layouts::mixtures::{self, Mixture, Traits, Weight};

use super::{KEEP, Rules, in_blocks, spared};
use crate::catalog::{Catalog, Notes};
use crate::derive::edit;
use crate::derive::types::GGUF_FILE_TYPE;
use crate::error::{bail, error};
use crate::{DType, Notice, Result, Tensor, Value};

const FLOATS: [(&str, DType); 3] =
    [("F16", DType::Float16), ("BF16", DType::BFloat16), ("F32", DType::Float32)];
const IMPORTANCE_KEYS: &str = "quantize.imatrix.";
/// Of ggml's block layouts.
const QUANTIZATION_VERSION: i64 = 2;

pub(crate) struct Importance {
    pub(crate) file_name: String,
    pub(crate) matrix: ImportanceMatrix,
}

/// What a single weight can be given.
pub(crate) fn type_names() -> impl Iterator<Item = &'static str> + Clone {
    Encoder::TYPES.iter().map(|block| block.name()).chain(FLOATS.map(|(name, _)| name))
}

fn traits(notes: &Notes) -> Result<Traits<'_>> {
    let Some(architecture) = notes.metadata.get("general.architecture").and_then(Value::as_str) else {
        bail!(InvalidArgument, "it has no general.architecture, so it is no model of llama.cpp");
    };
    // A setting that differs by layer is a list.
    let number = |key: &str| {
        let value = notes.metadata.get(&format!("{architecture}.{key}"))?;
        u64::try_from(value.as_list().map_or(Some(value), <[Value]>::first)?.as_i64()?).ok()
    };
    let Some(layers) = number("block_count") else {
        bail!(
            InvalidArgument,
            "the settings of {architecture:?} have no block_count, so it is no model of llama.cpp"
        );
    };
    let heads = number("attention.head_count").unwrap_or(0);
    let key_heads = number("attention.head_count_kv").unwrap_or(heads);
    Ok(Traits { architecture, layers, heads, key_heads, experts: number("expert_count").unwrap_or(0) })
}

pub(crate) fn quantized(
    catalog: &Catalog,
    mixture: Mixture,
    rules: &Rules,
    importance: Option<&Importance>,
) -> Result<Catalog> {
    if let Some(skipped) = catalog.notes.skipped.first() {
        bail!(Unsupported, "cannot read {:?}: {}", skipped.name(), skipped.reason());
    }
    let traits = traits(&catalog.notes)?;
    let (names, shapes): (Vec<_>, Vec<_>) =
        (catalog.arrays().map(|(name, array)| (name, array.view.shape())))
            .filter(|(name, shape)| mixtures::is_quantizable(name, shape))
            .unzip();
    if names.is_empty() {
        bail!(InvalidArgument, "it has no weight that llama.cpp quantizes");
    }
    let given = rules.types(names.iter().copied())?;
    let weights: Vec<_> = names
        .iter()
        .zip(shapes)
        .zip(given)
        .map(|((name, shape), given)| Weight { name, shape, given })
        .collect();
    let types = match importance {
        Some(Importance { matrix, file_name }) if names.iter().all(|name| matrix.get(name).is_none()) => {
            bail!(InvalidArgument, "the importance matrix {file_name:?} names none of its weights")
        }
        Some(_) => mixture.types_with_importance(&traits, &weights),
        None => mixture.types(&traits, &weights),
    };
    let types: HashMap<_, _> = names.iter().copied().zip(types).collect();

    let mut unweighted = Vec::new();
    let mut quantized = edit::tensors(catalog, |tensor| {
        let name = tensor.name();
        let Some(&chosen) = types.get(name).filter(|&&chosen| chosen != KEEP) else {
            return spared(tensor).map(Some);
        };
        if let Some(&(_, dtype)) = FLOATS.iter().find(|(float, _)| *float == chosen) {
            return spared(&tensor.with_array(tensor.entry().array.rounded(dtype, false))?).map(Some);
        }
        let columns = importance.and_then(|importance| importance_of(tensor, &importance.matrix));
        if columns.is_none() && mixture.demands_importance(name, chosen) {
            return Err(tensor.here(error!(
                InvalidArgument,
                "{} needs an importance matrix for it",
                mixture.name()
            )));
        }
        if importance.is_some() && columns.is_none() && mixtures::needs_importance(name) {
            unweighted.push(name.to_owned());
        }
        in_blocks(tensor, chosen, columns).map(Some)
    })?;

    describe(&mut quantized.notes, mixture, importance);
    let is_misfit = |weight: &&Weight<'_>| {
        let wanted = gguf_format::TensorType::from_name(weight.given.unwrap_or(mixture.main_type()));
        wanted
            .zip(weight.shape.last())
            .is_some_and(|(wanted, columns)| !columns.is_multiple_of(wanted.block_values()))
    };
    let misfits = weights.iter().filter(is_misfit).map(|weight| weight.name);
    let notices = [
        Notice::about("given a type with shorter blocks, as llama.cpp does where rows do not fit", misfits),
        Notice::about("quantized without importance, as the matrix lacks them", unweighted),
    ];
    quantized.notes.notices.extend(notices.into_iter().flatten());
    Ok(quantized)
}

/// Old matrices have numbers of no use for the embedding, which llama.cpp passes over.
fn importance_of<'m>(tensor: &Tensor, matrix: &'m ImportanceMatrix) -> Option<&'m [f32]> {
    let fits = |columns: &&[f32]| Some(&columns.len()) == tensor.shape().last();
    matrix.get(tensor.name()).filter(|columns| mixtures::needs_importance(tensor.name()) || fits(columns))
}

fn describe(notes: &mut Notes, mixture: Mixture, importance: Option<&Importance>) {
    let metadata = &mut notes.metadata.0;
    metadata.retain(|key, _| !key.starts_with(IMPORTANCE_KEYS));
    metadata.insert("general.quantization_version".into(), Value::Int(QUANTIZATION_VERSION).into());
    metadata.insert(GGUF_FILE_TYPE.into(), Value::Int(mixture.file_type().into()).into());
    let Some(Importance { file_name, matrix }) = importance else { return };
    let entries = [
        ("file", Some(Value::Str(file_name.clone()))),
        ("dataset", matrix.datasets().first().cloned().map(Value::Str)),
        ("entries_count", Some(Value::Int(matrix.len() as i64))),
        (
            "chunks_count",
            matrix.chunk_count().filter(|&count| count > 0).map(|count| Value::Int(count.into())),
        ),
    ];
    for (key, value) in entries {
        metadata.extend(value.map(|value| ([IMPORTANCE_KEYS, key].concat().into(), value.into())));
    }
}
