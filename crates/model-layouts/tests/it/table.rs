//! The table as a whole.

use model_layouts::{Model, ModelType, Setting};

#[test]
fn bisection_finds_every_type_and_no_other() {
    assert!(ModelType::all().count() > 700);
    for each in ModelType::all() {
        assert_eq!(ModelType::named(each.name()).map(ModelType::name), Some(each.name()));
        assert!(ModelType::named(&format!("{}!", each.name())).is_none());
    }
    for name in ["", "\n", "type", "zzz", "llamä"] {
        assert!(ModelType::named(name).is_none(), "{name:?}");
    }
}

/// A row that cannot be read fails an assertion in `Model::new`.
#[test]
fn every_row_is_read() {
    for class in ModelType::all().flat_map(ModelType::classes) {
        assert_eq!(Model::new(class, |_| None).class().name(), class.name());
    }
}

#[test]
fn settings_cannot_ask_for_endless_parts_or_ties() {
    let class = |model_type, task| ModelType::named(model_type).unwrap().class_for(task).unwrap();
    let nested = |path: &str| path.ends_with("model_type").then(|| Setting::Text("llava".into()));
    let model = Model::new(class("llava", "image-text-to-text"), nested);
    assert_eq!(model.module_name("language_model.lm_head.weight"), "lm_head.weight");

    let huge = |path: &str| path.ends_with("layers").then_some(Setting::Number(usize::MAX));
    let model = Model::new(class("deformable_detr", "object-detection"), huge);
    assert!(model.ties(["class_embed.0.weight"].into_iter()).iter().all(|tie| tie.names.len() < 2000));
}
