//! A folder that transformers, diffusers or vLLM loads as it is.

mod links;
mod own_code;
mod served;
mod target;
mod ties;

use std::path::Path;

use foldhash::HashSet;

pub(super) use self::served::Served;
pub(super) use self::target::Target;
use super::family::Family;
use super::formats::SaveFormat;
use super::options::SaveOptions;
use super::place::Place;
use super::plan::Draft;
use super::weight_files::WeightFiles;
use crate::catalog::Config;
use crate::derive::config::{ConfigEditor, is_file};
use crate::derive::{self, types};
use crate::error::{bail, error};
use crate::hub::weights::{DIFFUSERS, Names, PEFT, TRANSFORMERS};
use crate::hub::{self, ADAPTER_CONFIG, CONFIG, PIPELINE_INDEX, keys};
use crate::{DType, Notice, Remedy, Result, Weights};

pub(super) fn draft(options: &SaveOptions, place: Place, path: &Path, model: &Weights) -> Result<Draft> {
    let mut draft = Draft::new(place, model.notices());
    match model.files().get(PIPELINE_INDEX) {
        Some(index) => add_pipeline(&mut draft, options, path, model, &Config::read(PIPELINE_INDEX, index)?)?,
        None => add_model(&mut draft, options, path, model)?,
    }
    let written: HashSet<_> = draft.files.iter().map(|file| file.path()).collect();
    let removed = draft.superseded.iter().filter(|old| !written.contains(old.as_path()));
    let removed = draft.place.existing(removed.cloned())?;
    let names = removed.iter().map(|old| old.strip_prefix(path).unwrap_or(old).to_string_lossy());
    draft.notices.extend(Notice::about("removed with the earlier model", names));
    Ok(draft)
}

/// Each component is a folder of its own, and the index that makes a pipeline of them comes last.
fn add_pipeline(
    draft: &mut Draft,
    options: &SaveOptions,
    path: &Path,
    model: &Weights,
    index: &Config,
) -> Result<()> {
    let entries = index.require()?.as_object().into_iter().flatten();
    let components: Vec<_> = entries
        .filter(|(name, entry)| entry[0].is_string() && hub::is_plain(name))
        .map(|(name, _)| &**name)
        .collect();
    let is_outside = |name: &str| name.split_once('.').is_none_or(|(first, _)| !components.contains(&first));
    if let Some(stray) = model.names().find(|name| is_outside(name)) {
        bail!(InvalidArgument, "{stray:?} belongs to no component of the pipeline");
    }
    draft.superseded.push(path.join(PIPELINE_INDEX));
    let mut absent = Vec::new();
    for &name in &components {
        let (component, path) = (model.step(|catalog| derive::subtree(catalog, name))?, path.join(name));
        let before = draft.notices.len();
        if !component.is_empty() {
            add_model(draft, options, &path, &component)
                .map_err(|error| error.at(format_args!("component {name:?}")))?;
        } else if let Some(skipped) = component.skipped().first().filter(|_| !options.skip_unsupported) {
            let refusal = error!(Unsupported, "component {name:?}: {}", skipped.reason());
            return Err(refusal.with_remedies([Remedy::SkipUnsupported]));
        } else if component.files().is_empty() || component.files().get(CONFIG).is_some() {
            absent.push(name);
        } else {
            Target::at(&draft.place, &path, None)?
                .add_side_files(draft, &Served::of(&component, |_| true)?)?;
        }
        draft.notices[before..].iter_mut().for_each(|notice| notice.place_in(name));
    }
    let mut top = model.filtered_files(is_outside).catalog().clone();
    top.notes.folders.retain(|name| is_outside(name));
    // This is how diffusers lists a component that a pipeline does without, or that its user passes in.
    top.notes.edit_config(PIPELINE_INDEX, |index| {
        absent.iter().for_each(|name| index.set(name, "[null, null]"))
    })?;
    draft.notices.extend(Notice::about("components left out, as they have no weights", &absent));
    let mut target = Target::at(&draft.place, path, None)?;
    components.iter().filter(|name| !absent.contains(name)).for_each(|name| target.expect(name));
    target.add_side_files(draft, &Served::of(&Weights::of(top), |_| true)?)?;
    draft.files.sort_by_key(|file| file.path().ends_with(PIPELINE_INDEX));
    Ok(())
}

fn add_model(draft: &mut Draft, options: &SaveOptions, path: &Path, given: &Weights) -> Result<()> {
    let format = options.format.unwrap_or(SaveFormat::Safetensors);
    let Some(choice) =
        [SaveFormat::Safetensors, SaveFormat::PyTorch].iter().position(|&usual| usual == format)
    else {
        bail!(InvalidArgument, "a folder gets safetensors or pytorch; for {format}, name a file");
    };
    refuse_unscaled_float8(given)?;
    let mut model = given.served()?;
    if !format.writer()?.keeps_ties() {
        model = ties::without_copies(&model)?;
    }
    draft.notices.extend_from_slice(&model.notices()[given.notices().len()..]);
    let model = with_true_config(&model)?;

    let is_adapter = is_adapter(&model);
    let served = Served::of(&model, |name| is_adapter || name != ADAPTER_CONFIG)?;
    let config =
        served.get(CONFIG).map(|file| file.read()).transpose()?.map(|bytes| ConfigEditor::parse(&bytes));
    let names: Names = match &config {
        _ if is_adapter => PEFT,
        Some(Some(config)) if config.get(keys::DIFFUSERS_VERSION).is_some() => DIFFUSERS,
        _ => TRANSFORMERS,
    };
    draft.notices.extend(match config {
        Some(None) => Some(Notice::new("config.json is no JSON object, and is copied as it is")),
        None if is_adapter => None,
        None if draft.place.has(&path.join(CONFIG))? => {
            Some(Notice::new("the source has no config.json, so the one in the folder stays as it is"))
        }
        None => Some(Notice::new(
            "the source has no config.json, which transformers and vLLM need beside the weights",
        )),
        Some(Some(_)) => None,
    });
    if !is_adapter && model.files().get(ADAPTER_CONFIG).is_some() {
        draft
            .notices
            .push(Notice::new("the adapter that lies beside the model is not merged, and is left behind"));
    }
    let weight_files = WeightFiles::new(options, format, &model, &mut draft.notices)?;
    Target::at(&draft.place, path, Some(names))?.add_side_files(draft, &served)?;
    draft.files.extend(weight_files.named(&Family::of(path.join(names[choice]))?)?);
    Ok(())
}

/// A whole model may have an adapter's files beside it, and an adapter the configuration of its base.
fn is_adapter(model: &Weights) -> bool {
    let has = |file| model.files().iter().any(|(name, _)| is_file(name, file));
    let is_adapters = |name: &str| name.starts_with("base_model.") || name.contains(".lora_");
    has(ADAPTER_CONFIG) && (!has(CONFIG) || model.names().any(is_adapters))
}

/// The configuration names no other file of weights, and names the type that most floats have. That differs after a
/// run whose optimizer kept them in `float32`.
fn with_true_config(model: &Weights) -> Result<Weights> {
    let (mut catalog, main) = (model.catalog().edited(), types::main_float(model.catalog()));
    catalog.notes.edit_configs(|config| {
        config.remove(keys::WEIGHTS_FILE);
        // The floats of a quantized model are mostly scales, whose type says nothing of the model's.
        if let Some(main) = main.filter(|_| !config.is_quantized()) {
            config.set_dtype(main);
        }
    })?;
    Ok(Weights::of(catalog))
}

fn refuse_unscaled_float8(model: &Weights) -> Result<()> {
    let was_narrowed = |tensor: &crate::Tensor| {
        tensor.dtype().size() == 1
            && tensor.entry().array.unrounded().is_some_and(|old| old.view.dtype().size() > 1)
    };
    model.tensors().find(was_narrowed).map_or(Ok(()), |tensor| {
        let refusal = error!(
            InvalidArgument,
            "a model that is cast to {} has no scales, so as a folder it would not load; write it in bfloat16 for \
             the server to quantize as it loads (vLLM's `--quantization fp8`), or name a single file",
            tensor.dtype()
        );
        Err(refusal.with_remedies([Remedy::Cast(DType::BFloat16)]))
    })
}
