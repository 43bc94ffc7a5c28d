//! Where a trainer keeps the weights within the folder that it calls a checkpoint.

use super::numbered::numbers;
use crate::container::Folder;
use crate::error::{bail, error};
use crate::{Error, Result};

/// In it Megatron keeps the number of the last step that was saved whole, or the word `release`.
const MEGATRON_TRACKER: &str = "latest_checkpointed_iteration.txt";
/// Files that hold the model, beside others with the state of the optimizer or of random numbers.
const MODEL_FILES: [&str; 2] = ["pytorch_model_fsdp.bin", "model_optim_rng.pt"];
/// How trainers start the name of a step's folder.
const STEP_WORDS: [&str; 5] = ["checkpoint", "epoch", "global_step", "iter", "step"];
/// Names that a message quotes.
const MOST_QUOTED: usize = 8;

pub(super) fn model_file(folder: &Folder<'_>) -> Option<String> {
    MODEL_FILES.into_iter().find(|name| lists(folder, name)).map(str::to_owned)
}

/// The subfolder that the trainer would load the model from.
pub(super) fn model_subfolder(folder: &mut Folder<'_>) -> Result<Option<String>> {
    if lists(folder, MEGATRON_TRACKER) {
        return last_iteration(folder).map(Some);
    }
    let subfolders = folder.subfolders();
    // accelerate, which saves for Trainer, numbers the models of a run.
    let is_model = |name: &&String| numbers::<1>(name, "pytorch_model_fsdp_#").is_some();
    match subfolders.iter().filter(is_model).collect::<Vec<_>>().as_slice() {
        [] => {}
        [only] => return Ok(Some((*only).clone())),
        all => bail!(Ambiguous, "the run has {} models; open one: {:?}", all.len(), last_of(all)),
    }
    // Megatron before its distributed checkpoints.
    let is_megatron_rank = |name: &&String| name.starts_with("mp_rank_");
    match subfolders.iter().filter(is_megatron_rank).collect::<Vec<_>>().as_slice() {
        [] => {}
        [only] if *only == "mp_rank_00" => return Ok(Some((*only).clone())),
        all => bail!(
            Unsupported,
            "{:?} are from a run of Megatron with tensor, pipeline or expert parallelism, and do not say how \
             the model was cut; let Megatron save it with --ckpt-format torch_dist",
            last_of(all)
        ),
    }
    // NeMo 2.
    let has = |wanted: &str| subfolders.iter().any(|name| name == wanted);
    Ok((has("weights") && has("context")).then(|| "weights".to_owned()))
}

/// Where a repository of the Hub keeps a model's exports. They stand in only for weights that it lacks.
pub(super) fn export_subfolder(folder: &Folder<'_>) -> Option<&'static str> {
    const EXPORTS: &str = "onnx";
    (folder.subfolders().iter().any(|name| name == EXPORTS) && steps(folder).is_empty()).then_some(EXPORTS)
}

/// The refusal of a folder that holds no model itself, if it holds the steps of a run.
pub(super) fn choice_of_steps(folder: &Folder<'_>) -> Option<Error> {
    let steps = steps(folder);
    let (count, last) = (steps.len(), last_of(&steps));
    let which = if count > last.len() { format!("the last of {count}") } else { "these".to_owned() };
    (count > 0).then(|| {
        error!(
            Ambiguous,
            "the folder holds no weights itself, but checkpoints; open one of {which}: {last:?}"
        )
    })
}

/// Unlike [`Folder::has`], it sends no request to a folder that cannot be listed.
fn lists(folder: &Folder<'_>, wanted: &str) -> bool {
    folder.names().any(|(_, name)| name == wanted)
}

fn last_iteration(folder: &mut Folder<'_>) -> Result<String> {
    const LONGEST: usize = 64;
    let text = folder.region(MEGATRON_TRACKER)?.head(LONGEST)?;
    let text = String::from_utf8_lossy(text[..text.len().min(LONGEST)].trim_ascii());
    let name = match text.parse::<u64>() {
        Ok(step) => format!("iter_{step:07}"),
        Err(_) if text == "release" => text.into_owned(),
        Err(_) => bail!(Malformed, "{MEGATRON_TRACKER} holds {text:?}, which is no number of a step"),
    };
    if !folder.subfolders().contains(&name) {
        let others = match last_of(&steps(folder)) {
            [] => String::new(),
            steps => format!("; open one of these: {steps:?}"),
        };
        bail!(Malformed, "{MEGATRON_TRACKER} names the folder {name:?}, which is missing{others}");
    }
    Ok(name)
}

/// The subfolders that are named as a step, in the order of their numbers. Lightning names them as files.
fn steps<'f>(folder: &'f Folder<'_>) -> Vec<&'f str> {
    let numbered = |name: &'f String| {
        let word = name.trim_end_matches(|last: char| last.is_ascii_digit());
        let number = name[word.len()..].parse::<u64>().ok();
        let is_step = number.is_some() && STEP_WORDS.contains(&word.trim_end_matches(['-', '_']));
        (is_step || name.ends_with(".ckpt")).then_some((number, name.as_str()))
    };
    let mut steps: Vec<_> = folder.subfolders().iter().filter_map(numbered).collect();
    steps.sort_unstable();
    steps.into_iter().map(|(_, name)| name).collect()
}

fn last_of<T>(names: &[T]) -> &[T] {
    &names[names.len().saturating_sub(MOST_QUOTED)..]
}
