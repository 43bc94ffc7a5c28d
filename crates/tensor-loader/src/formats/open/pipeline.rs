//! The folder of a diffusers pipeline, which has a subfolder for each component.

use crate::Result;
use crate::catalog::Config;
use crate::container::Folder;

pub(super) const INDEX: &str = "model_index.json";

/// Words in the names of the classes that have no weights.
const WEIGHTLESS: &[&str] = &["Scheduler", "Tokenizer", "Processor", "FeatureExtractor", "Guid"];

/// The names of the components that should have weights. There are none if the folder is no pipeline.
pub(super) fn models(folder: &mut Folder<'_>) -> Result<Vec<String>> {
    let Some(file) = folder.get(INDEX)? else { return Ok(Vec::new()) };
    let config = Config::read(INDEX, &file)?;
    // A component is `[library, class]`, or two nulls if it is absent. All else is a setting.
    let entries = config.require().ok().and_then(|index| index.as_object()).into_iter().flatten();
    let models = entries.filter_map(|(name, entry)| {
        let [library, class] = entry.as_array()?.as_slice() else { return None };
        let class = class.as_str().filter(|_| library.is_string() && !name.starts_with('_'))?;
        (!WEIGHTLESS.iter().any(|word| class.contains(word))).then(|| name.clone())
    });
    Ok(models.collect())
}
