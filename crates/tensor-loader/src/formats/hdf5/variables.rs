//! What a dataset is to Keras: a weight, or the state of an optimizer.

use hdf5_format::{Element, File, Object, Values};

/// The names that Keras's optimizers give themselves, without underscores and capitals.
const OPTIMIZERS: &[&str] = &[
    "adadelta",
    "adafactor",
    "adagrad",
    "adam",
    "adamax",
    "adamw",
    "ftrl",
    "lamb",
    "lion",
    "lossscaleoptimizer",
    "muon",
    "nadam",
    "rmsprop",
    "schedulefreeadamw",
    "sgd",
];

pub(super) fn is_of_keras(file: &File) -> bool {
    file.get("vars").is_some_and(|vars| vars.as_dataset().is_none())
        || file.get("").is_some_and(|root| root.attribute("keras_version").is_some())
}

pub(super) fn text_attribute<'o>(object: &'o Object, name: &str) -> Option<&'o str> {
    let Values::Texts(texts) = &object.attribute(name)?.values else { return None };
    let [text] = &texts[..] else { return None };
    str::from_utf8(text).ok()
}

/// Keras 2 has one group for the optimizer. Keras 3 names each group after the attribute that holds its object,
/// or in a list after its class, and puts the variables into `vars`.
pub(super) fn is_training_state(file: &File, path: &str) -> bool {
    let mut groups = path.rsplit('/').skip(1);
    let is_optimizer = |group: &str| group.ends_with("optimizer") || group.ends_with("optimizers");
    path.starts_with("optimizer_weights/")
        // Keras 2 would put a layer of that name there.
        || path.starts_with("optimizer/") && !path.ends_with(":0")
        || groups.next() == Some("vars")
            && (path.starts_with("metrics/") || groups.any(is_optimizer) || lies_in_optimizer(file, path))
}

/// Whatever attribute holds an optimizer, it keeps its own name, and its first variable counts the steps.
fn lies_in_optimizer(file: &File, path: &str) -> bool {
    let (vars, _) = path.rsplit_once('/').unwrap_or_default();
    let name = file.get(vars).and_then(|vars| text_attribute(vars, "name")).unwrap_or_default();
    let letters = || name.bytes().filter(u8::is_ascii_alphabetic).map(|letter| letter.to_ascii_lowercase());
    name.len() <= 32
        && OPTIMIZERS.iter().any(|known| letters().eq(known.bytes()))
        && file.get(&format!("{vars}/0")).and_then(Object::as_dataset).is_some_and(|steps| {
            let mut elements = steps.datatype().fields.iter().map(|field| field.element);
            steps.shape().is_empty() && elements.all(|element| matches!(element, Element::Signed))
        })
}
