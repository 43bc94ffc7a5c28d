//! A folder of mlx-lm: `X.lora_a` and `X.lora_b`, and the arguments of the training as its settings.

use super::{Source, split_ending, unknown_part};
use crate::Result;
use crate::derive::merge::lora::adapter::Adapter;
use crate::derive::merge::lora::layer::{Measured, Part, Scale};
use crate::derive::merge::lora::settings::set_keys;
use crate::error::{bail, error};

const ENDINGS: &[(&str, Part)] = &[(".lora_a", Part::A), (".lora_b", Part::B), (".m", Part::Magnitudes)];

const READ: &[&str] = &["fine_tune_type", "lora_parameters"];

/// These steer the training, or say which layers change, as the tensors do.
const HARMLESS: &[&str] = &[
    "adapter_path",
    "batch_size",
    "clear_cache_threshold",
    "config",
    "data",
    "grad_accumulation_steps",
    "grad_checkpoint",
    "hf_dataset",
    "iters",
    "learning_rate",
    "lora_layers",
    "lr_schedule",
    "mask_prompt",
    "max_seq_length",
    "model",
    "num_layers",
    "optimizer",
    "optimizer_config",
    "project_name",
    "report_to",
    "resume_adapter_file",
    "save_every",
    "seed",
    "steps_per_eval",
    "steps_per_report",
    "test",
    "test_batches",
    "train",
    "trust_remote_code",
    "use_dora",
    "val_batches",
    "wandb",
];

/// Those of `lora_parameters`. mlx-lm reads no `alpha`, which older examples have.
const PARAMETERS: &[&str] = &["alpha", "dropout", "keys", "rank", "scale"];

pub(super) fn recognizes(source: &Source<'_>) -> bool {
    source.has_name(|name| name.ends_with(ENDINGS[0].0))
}

fn scale(source: &Source<'_>) -> Result<Scale> {
    let config = source.settings()?;
    let settings = config.require()?;
    let (kind, parameters) = (&settings["fine_tune_type"], &settings["lora_parameters"]);
    if !kind.is_null() && kind != "lora" && kind != "dora" {
        bail!(Unsupported, "its fine_tune_type is {kind}, and only \"lora\" and \"dora\" can be merged");
    }
    source.vouched.account_for(set_keys(settings), &[READ, HARMLESS])?;
    source.vouched.account_for(set_keys(parameters), &[PARAMETERS])?;
    let scale = parameters["scale"].as_f64().map(Scale::Factor);
    scale.ok_or_else(|| error!(Malformed, "its lora_parameters have no number as their scale"))
}

pub(super) fn read(source: &Source<'_>) -> Result<Adapter> {
    let (mut adapter, scale) = (Adapter::default(), scale(source)?);
    source.for_each(|name, view| {
        let (layer, part) = split_ending(name, ENDINGS).ok_or_else(unknown_part)?;
        let layer = adapter.layer(layer, scale.clone());
        layer.measured = Measured::Rows;
        // The factors of a plain layer are the transposes of PEFT's, and those of experts are not.
        match view.shape().len() {
            2 => layer.add(part, &view.permute(&[1, 0])?),
            axes => {
                layer.is_stacked |= axes == 3;
                layer.add(part, view)
            }
        }
    })?;
    Ok(adapter)
}
