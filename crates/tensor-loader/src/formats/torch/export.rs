//! The archives of `torch.export`.

use foldhash::HashMap;
use serde_json::Value;

use super::checkpoint::{is_big_endian, list_rest};
use crate::catalog::{Builder, Role, read_json};
use crate::container::Folder;
use crate::error::{bail, error};
use crate::formats::open::Formats;
use crate::source::Region;
use crate::view::{Dims, Encoding, Stored, View, axis_len};
use crate::{DType, ErrorKind, Result};

const STRIDED: u64 = 7;

/// What AOTInductor writes if it keeps the weights out of its compiled library.
const AOTI_CONFIG: &str = "weights_config.json";

fn dtype(code: u64) -> Option<DType> {
    use DType::*;
    const FIRST: [DType; 13] = [
        UInt8, Int8, Int16, Int32, Int64, Float16, Float32, Float64, Complex32, Complex64, Complex128, Bool,
        BFloat16,
    ];
    const FROM_28: [DType; 8] =
        [UInt16, Float8E4M3Fn, Float8E5M2, Float8E4M3Fnuz, Float8E5M2Fnuz, Float8E8M0Fnu, UInt32, UInt64];
    let (first_code, table): (_, &[DType]) = if code < 28 { (1, &FIRST) } else { (28, &FROM_28) };
    table.get(usize::try_from(code.checked_sub(first_code)?).ok()?).copied()
}

/// The program that a file describes the weights or constants of.
fn program_of(name: &str) -> Option<&str> {
    let in_folder = |folder, suffixes: [&str; 2]| {
        let file = name.strip_prefix(folder)?;
        suffixes.into_iter().find_map(|suffix| file.strip_suffix(suffix))
    };
    in_folder("data/weights/", ["_weights_config.json", ".pt"])
        .or_else(|| in_folder("data/constants/", ["_constants_config.json", ".pt"]))
        .or_else(|| name.strip_prefix("data/aotinductor/")?.strip_suffix(AOTI_CONFIG)?.strip_suffix('/'))
        .or(matches!(name, "serialized_state_dict.pt" | "serialized_constants.pt").then_some("model"))
}

fn is_constants(name: &str) -> bool {
    name.starts_with("data/constants/") || name == "serialized_constants.pt"
}

pub(in crate::formats) fn read(
    builder: &mut Builder,
    folder: &mut Folder<'_>,
    _marker: &str,
    formats: Formats,
) -> Result<()> {
    let mut files: Vec<_> = folder
        .names()
        .filter_map(|(_, name)| Some((program_of(name)?.to_owned(), name.to_owned())))
        .collect();
    // A program that was saved beside its compiled code has the same weights, and its constants too.
    let is_compiled = |name: &str| name.starts_with("data/aotinductor/");
    if !files.iter().all(|(_, name)| is_compiled(name)) {
        files.retain(|(_, name)| !is_compiled(name));
    }
    // Weights come before constants.
    files.sort_by_key(|(program, name)| (program.clone(), is_constants(name)));
    let Some((first, _)) = files.first() else {
        bail!(Unsupported, "this pt2 archive holds only compiled code, and no weights")
    };
    let has_several = files.iter().any(|(program, _)| program != first);
    for (program, name) in &files {
        let bytes = folder.region(name)?;
        // Plain attributes and buffers that do not persist are no part of the state dict.
        let role = if is_constants(name) { Role::Attribute } else { builder.role };
        let outer_role = std::mem::replace(&mut builder.role, role);
        let read = builder.under_name(if has_several { program } else { "" }, |builder| {
            match name.rsplit_once('/') {
                Some((_, AOTI_CONFIG)) => {
                    read_compiled_weights(builder, folder, &read_json(&bytes)?, formats)
                }
                Some((subfolder, file)) if file.ends_with(".json") => {
                    read_config(builder, folder, subfolder, &read_json(&bytes)?, formats)
                }
                // Earlier, weights and constants were checkpoints of their own.
                _ if bytes.len() == 0 => Ok(()),
                _ => formats.read(builder, &bytes),
            }
        });
        builder.role = outer_role;
        read.map_err(|error| error.at(format_args!("entry {name:?}")))?;
    }
    list_rest(builder, folder, |name| {
        name.starts_with("data/weights/") || name.starts_with("data/constants/")
    })
}

fn read_config(
    builder: &mut Builder,
    folder: &mut Folder<'_>,
    subfolder: &str,
    json: &Value,
    formats: Formats,
) -> Result<()> {
    let Some(config) = json["config"].as_object() else { bail!(Malformed, "there is no config") };
    let mut entries: Vec<_> = config.iter().collect();
    // The files are numbered in the order of the state dict, which the parsed object has lost.
    entries.sort_by_key(|(_, entry)| entry["path_name"].as_str().map(|name| (name.len(), name)));
    for (name, entry) in entries {
        builder.under(name, |builder| {
            read_entry(builder, folder, subfolder, entry, formats).map_err(|error| builder.here(error))
        })?;
    }
    Ok(())
}

fn read_entry(
    builder: &mut Builder,
    folder: &mut Folder<'_>,
    subfolder: &str,
    entry: &Value,
    formats: Formats,
) -> Result<()> {
    let Some(file) = entry["path_name"].as_str() else { bail!(Malformed, "it has no path_name") };
    let storage = folder.open(&[subfolder, "/", file])?;
    let meta = &entry["tensor_meta"];
    if entry["use_pickle"] == true {
        return formats.read(builder, &storage.as_file()?);
    }
    let Some(dtype) = meta["dtype"].as_u64().and_then(dtype).filter(|_| meta["layout"] == STRIDED) else {
        return builder
            .skip(format_args!("its type {} or layout {} is not supported", meta["dtype"], meta["layout"]));
    };
    let number = |value: &Value| {
        let number = value["as_int"].as_u64();
        number.ok_or_else(|| error!(Malformed, "a size, a stride or the offset is not a plain integer"))
    };
    let numbers = |key| {
        meta[key]
            .as_array()
            .ok_or_else(|| error!(Malformed, "it has no {key}"))?
            .iter()
            .map(|value| axis_len(number(value)?))
            .collect::<Result<Dims>>()
    };
    let (shape, strides) = (numbers("sizes")?, numbers("strides")?);
    // A fake tensor has a shape, and an empty file.
    if storage.len() == 0 && !shape.contains(&0) {
        return builder.add_tensor(View::absent(dtype, &shape)?);
    }
    let encoding = Encoding { big_endian: is_big_endian(folder)?, ..Encoding::default() };
    let stored = Stored {
        encoding,
        ..Stored::new(storage, number(&meta["storage_offset"])?.saturating_mul(dtype.size() as u64))
    };
    builder.add_tensor(View::stored(dtype, &shape, &strides, stored)?)
}

/// The config is `{name: [file, shape, strides, offset]}`. Each file is a checkpoint of one tensor, and the
/// weight is that view of its storage. Tied weights share a file.
fn read_compiled_weights(
    builder: &mut Builder,
    folder: &mut Folder<'_>,
    json: &Value,
    formats: Formats,
) -> Result<()> {
    let Some(config) = json.as_object().filter(|config| !config.is_empty()) else {
        bail!(Unsupported, "the weights of this program are inside its compiled code")
    };
    let mut entries: Vec<_> = config.iter().collect();
    entries.sort_by_key(|(_, entry)| entry[0].as_str().map(|file| (file.len(), file)));
    let mut saved = HashMap::<&str, View>::default();
    for (name, entry) in entries {
        let mut view_of = |builder: &Builder| {
            let Some(file) = entry[0].as_str() else { bail!(Malformed, "it names no file") };
            if !saved.contains_key(file) {
                saved.insert(
                    file,
                    only_tensor(builder, &folder.region(&format!("data/weights/{file}"))?, formats)?,
                );
            }
            let whole = &saved[file];
            let Some(stored) = whole.as_stored() else { bail!(Unsupported, "it is no ordinary tensor") };
            let number = |value: &Value| usize::try_from(value.as_u64()?).ok();
            let numbers = |value: &Value| value.as_array()?.iter().map(number).collect::<Option<Dims>>();
            let (Some(shape), Some(strides), Some(offset)) =
                (numbers(&entry[1]), numbers(&entry[2]), entry[3].as_u64())
            else {
                bail!(Malformed, "a size, a stride or the offset is not a plain integer")
            };
            let offset = offset.saturating_mul(whole.dtype().size() as u64);
            View::stored(whole.dtype(), &shape, &strides, Stored { offset, ..stored.clone() })
        };
        builder.under(name, |builder| match view_of(builder) {
            Err(error) if error.kind() == ErrorKind::Unsupported => builder.skip(error),
            view => builder.add_tensor(view.map_err(|error| builder.here(error))?),
        })?;
    }
    Ok(())
}

fn only_tensor(builder: &Builder, checkpoint: &Region, formats: Formats) -> Result<View> {
    let mut part = builder.for_part();
    formats.read(&mut part, checkpoint)?;
    match part.finish().table.entries.as_slice() {
        [only] if only.array.extra.is_none() => Ok(only.array.view.clone()),
        _ => bail!(Unsupported, "its file does not hold one ordinary tensor"),
    }
}
