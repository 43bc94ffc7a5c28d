//! Tells a trainer's own variables from the model's, by the names that TensorFlow and Keras give them.

use std::collections::HashSet;

use super::Variable;

/// How the key of a variable ends in an object-based checkpoint.
const VALUE: &str = "/.ATTRIBUTES/VARIABLE_VALUE";
/// Object-based keys that start like this are a trainer's.
const TRAINER_OBJECTS: &[&str] = &["save_counter", "global_step", "optimizer", "keras_api"];
/// The whole last part of a name-based key, less a number.
const COUNTERS: &[&str] = &["global_step", "beta1_power", "beta2_power"];
/// What the optimizers of TensorFlow 1 and of BERT append to the name of the variable that they train.
const SLOTS: &[&str] = &[
    "Adadelta",
    "Adafactor",
    "Adagrad",
    "AdagradDA",
    "Adam",
    "AdamW",
    "Adamax",
    "Ftrl",
    "LAMB",
    "LARSOptimizer",
    "LazyAdam",
    "Momentum",
    "Nadam",
    "ProximalAdagrad",
    "RMSProp",
    "adafactor_m",
    "adafactor_v",
    "adafactor_vc",
    "adafactor_vr",
    "adam_m",
    "adam_v",
];
/// A key has few parts, and looking at each costs its length.
const MOST_PARTS: usize = 64;

pub(super) fn mark(variables: &mut [Variable]) {
    let names: HashSet<_> = variables.iter().map(|variable| &*variable.name).collect();
    let optimizer = |name| optimizer_of(name, &names);
    let optimizers: HashSet<_> = names.iter().copied().filter_map(optimizer).collect();
    let is_training = |variable: &Variable| match variable.name.strip_suffix(VALUE) {
        Some(path) => is_trainers_object(path, &optimizers),
        None => is_trainers_name(&variable.name, &names),
    };
    let marks: Vec<_> = variables.iter().map(is_training).collect();
    variables.iter_mut().zip(marks).for_each(|(variable, mark)| variable.is_training_state = mark);
}

/// The path of an optimizer under any name, if `name` is its counter of steps.
fn optimizer_of<'n>(name: &'n str, names: &HashSet<&str>) -> Option<&'n str> {
    let (owner, key) = name.strip_suffix(VALUE)?.rsplit_once('/')?;
    let has = |key: &str| names.contains(&*format!("{owner}/{key}{VALUE}"));
    // A learning rate that follows a schedule is no variable.
    let is_of_keras_2 = key == "iter" && (has("learning_rate") || has("decay"));
    (key == "_iterations" || key == "beta1_power" || is_of_keras_2).then_some(owner)
}

fn is_trainers_object(path: &str, optimizers: &HashSet<&str>) -> bool {
    let has_part = |wanted| path.split('/').any(|part| part == wanted);
    let mut owners = path.match_indices('/').take(MOST_PARTS).map(|(end, _)| &path[..end]);
    let is_owned = path.split('/').next().is_some_and(|first| TRAINER_OBJECTS.contains(&first))
        || has_part("keras_api")
        || owners.any(|owner| optimizers.contains(owner));
    // A variable is stored under its shortest path. In Keras 3 that often leads through the optimizer that trains it.
    has_part(".OPTIMIZER_SLOT") || (is_owned && !has_part("_trainable_variables"))
}

fn is_trainers_name(name: &str, names: &HashSet<&str>) -> bool {
    let (owner, key) = name.rsplit_once('/').unwrap_or(("", name));
    let key =
        key.rsplit_once('_').filter(|(_, number)| number.parse::<u32>().is_ok()).map_or(key, |(key, _)| key);
    // An optimizer within a scope puts that before the variable's name.
    let mut trained =
        [owner].into_iter().chain(owner.match_indices('/').take(MOST_PARTS).map(|(at, _)| &owner[at + 1..]));
    COUNTERS.contains(&key) || (SLOTS.contains(&key) && trained.any(|name| names.contains(name)))
}
