//! Tests of `model-layouts` through its public API.

mod marks;
mod mixtures;
mod names;
mod table;
mod ties;

use model_layouts::{Model, ModelType, Setting};

fn model_with(model_type: &str, class: &str, settings: &[(&str, Setting)]) -> Model {
    let class = ModelType::named(model_type).unwrap().class(class).unwrap();
    Model::new(class, |path| settings.iter().find(|(its, _)| *its == path).map(|(_, value)| value.clone()))
}

fn model(model_type: &str, class: &str) -> Model {
    model_with(model_type, class, &[])
}
