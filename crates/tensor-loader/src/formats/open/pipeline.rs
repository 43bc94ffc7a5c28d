//! The folder of a diffusers pipeline, which has a subfolder for each component.

use serde_json::Value;

use crate::Result;
use crate::catalog::Config;
use crate::container::Folder;
use crate::hub::PIPELINE_INDEX;

/// Words in the names of the classes that seldom have weights.
const WEIGHTLESS: &[&str] = &["Scheduler", "Tokenizer", "Processor", "FeatureExtractor", "Guid"];

pub(super) struct Component {
    pub(super) name: String,
    pub(super) needs_weights: bool,
}

/// There are none if the folder is no pipeline. The inner error says that its index is damaged.
pub(super) fn components(folder: &mut Folder<'_>) -> Result<Result<Vec<Component>>> {
    let Some(file) = folder.get(PIPELINE_INDEX)? else { return Ok(Ok(Vec::new())) };
    // A component is `[library, class]`, or two nulls if it is absent. All else is a setting.
    let component = |(name, entry): (&String, &Value)| {
        let [library, class] = entry.as_array()?.as_slice() else { return None };
        let class = class.as_str().filter(|_| library.is_string() && !name.starts_with('_'))?;
        Some(Component {
            name: name.clone(),
            needs_weights: !WEIGHTLESS.iter().any(|word| class.contains(word)),
        })
    };
    let index = Config::read(PIPELINE_INDEX, &file)?;
    Ok(index.require().map(|index| index.as_object().into_iter().flatten().filter_map(component).collect()))
}
