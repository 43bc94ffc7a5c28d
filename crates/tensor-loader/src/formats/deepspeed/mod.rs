//! DeepSpeed ZeRO. The trained weights are flat `float32` tensors in the ranks' optimizer files, and a model
//! file says which parameters they hold.

mod flat;
mod model;

use self::flat::Partitions;
use self::model::{ModelFile, Parameters};
use super::open::{Formats, LoneFile};
use super::ranks::{self, RankFiles, numbers};
use crate::catalog::Builder;
use crate::container::Folder;
use crate::error::bail;
use crate::{Error, Result};

/// Holds the name of the folder of the last step that was saved.
const LATEST: &str = "latest";
/// Before stage 3, there is one model file for all ranks.
const WHOLE_MODEL: &str = "mp_rank_00_model_states.pt";

fn optimizer_rank(name: &str) -> Option<usize> {
    let name = name.strip_prefix("bf16_").unwrap_or(name);
    numbers(name, "zero_pp_rank_#_mp_rank_00_optim_states.pt").map(|[rank]| rank)
}

fn model_rank(name: &str) -> Option<usize> {
    numbers(name, "zero_pp_rank_#_mp_rank_00_model_states.pt").map(|[rank]| rank)
}

fn has_optimizers(folder: &Folder<'_>) -> bool {
    folder.names().any(|(_, name)| optimizer_rank(name).is_some())
}

pub(super) fn is_marker(name: &str) -> bool {
    name == LATEST || optimizer_rank(name).or(model_rank(name)).is_some()
}

/// The subfolder that `latest` names, with its slash.
fn latest_step(folder: &mut Folder<'_>) -> Result<Option<String>> {
    const LONGEST_NAME: usize = 256;
    let Some(latest) = folder.get(LATEST)? else { return Ok(None) };
    Ok(str::from_utf8(&latest.head(LONGEST_NAME)?).ok().map(|step| format!("{}/", step.trim())))
}

/// Anybody may call a file `latest`.
pub(super) fn is_run(folder: &mut Folder<'_>, marker: &str) -> Result<bool> {
    if marker != LATEST {
        return Ok(true);
    }
    let Some(step) = latest_step(folder)? else { return Ok(false) };
    folder.list_subfolder(&step)?;
    let has_states = folder.within(&step, |step| step.names().any(|(_, name)| name.ends_with("_states.pt")));
    // A step that was deleted is worth its own message.
    Ok(has_states || step.starts_with("global_step") && folder.has("zero_to_fp32.py"))
}

/// Many models are published as the model file of stage 1 or 2 alone, which is then all there is.
pub(super) fn is_part(file: &LoneFile<'_>) -> Result<bool> {
    let metadata = &file.catalog.notes.metadata;
    if metadata.get("ds_version").is_none() {
        return Ok(false);
    }
    let is_partitioned = metadata.get(flat::PARTITION_COUNT).is_some() || model_rank(file.name).is_some();
    Ok(is_partitioned
        || model::stage(metadata) == 3
        || file.name == WHOLE_MODEL && file.folder()?.is_some_and(|folder| has_optimizers(&folder)))
}

pub(super) fn read(
    builder: &mut Builder,
    folder: &mut Folder<'_>,
    marker: &str,
    formats: Formats,
) -> Result<()> {
    let step = if marker == LATEST { latest_step(folder)? } else { None };
    match step {
        Some(step) => folder
            .within(&step, |folder| read_step(builder, folder, formats))
            .map_err(|error| error.at(format_args!("{step:?}")))?,
        None => read_step(builder, folder, formats)?,
    }
    ranks::pass_over(folder, |name| name.ends_with("_states.pt"))?;
    builder.add_unopened(folder)
}

/// The flat tensors of such runs are pieces of pieces, and no file says how the model was cut.
fn refuse_other_parallelism(folder: &Folder<'_>) -> Result<()> {
    let states = || folder.names().map(|(_, name)| name).filter(|name| name.ends_with("_states.pt"));
    let is_tensor_rank =
        |name: &str| name.split_once("mp_rank_").is_some_and(|(_, rest)| !rest.starts_with("00_"));
    for (kind, found) in [
        ("expert", states().find(|name| name.contains("expp_rank_") || name.contains("_expert_"))),
        ("pipeline", states().find(|name| name.starts_with("layer_"))),
        ("tensor", states().find(|name| is_tensor_rank(name))),
    ] {
        if let Some(name) = found {
            bail!(
                Unsupported,
                "{name:?} is from a run with {kind} parallelism, whose pieces cannot be merged"
            );
        }
    }
    Ok(())
}

fn read_step(builder: &mut Builder, folder: &mut Folder<'_>, formats: Formats) -> Result<()> {
    refuse_other_parallelism(folder)?;
    let whole_model = |builder: &mut Builder, folder: &mut Folder<'_>| {
        ModelFile::new(ranks::read_file(builder, folder, WHOLE_MODEL, formats)?)
    };
    if !has_optimizers(folder) && folder.has(WHOLE_MODEL) {
        let model = whole_model(builder, folder)?;
        if model.is_without_zero() {
            return model.list(builder, Parameters::default());
        }
    }
    let optimizers = RankFiles::find(folder, optimizer_rank).map_err(|error| error.at("optimizer states"))?;
    let partitions = Partitions::read(builder, folder, &optimizers, formats)?;
    if !partitions.is_stage_3 {
        let model = whole_model(builder, folder)?;
        let parameters = partitions.cut_each_group(&model.groups)?;
        return model.list(builder, parameters);
    }

    let in_models = |error: Error| error.at("model states");
    let models = RankFiles::find(folder, model_rank).map_err(in_models)?;
    models.require_count(optimizers.len(), "partition_count").map_err(in_models)?;
    let first = ModelFile::new(models.read(builder, folder, 0, formats)?)?;
    let mut parameters = flat::cut_across_ranks(&partitions.runs()?, &first.groups.concat())?;
    if !first.frozen.is_empty() {
        models.open_ahead(folder)?;
        let mut fragments = vec![first.fragments(0, &first)?];
        for rank in 1..models.len() {
            fragments
                .push(ModelFile::new(models.read(builder, folder, rank, formats)?)?.fragments(rank, &first)?);
        }
        let largest = (0..first.frozen.len()).max_by_key(|&index| first.frozen[index].len);
        for (index, parameter) in first.frozen.iter().enumerate() {
            let pieces: Vec<_> = fragments.iter().map(|of_rank| of_rank[index].clone()).collect();
            if Some(index) == largest {
                models.require_originals(builder, folder, &pieces)?;
            }
            parameters.extend(flat::cut_across_ranks(&pieces, std::slice::from_ref(parameter))?);
        }
    }
    first.list(builder, parameters)
}
