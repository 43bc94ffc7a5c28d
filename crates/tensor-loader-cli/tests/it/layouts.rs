//! The flag `--layout`.

use crate::support::{Scratch, column, fixture, inspect, run};

const STACK: &str = "model.layers.0.mlp.experts.gate_up_proj";

#[test]
fn inspect_filters_by_the_names_of_the_layout() {
    let model = fixture("architectures/mixtral");
    let listed =
        run(&["inspect", "--json", &model, "--layout", "transformers", "--filter", "*.gate_up_proj"]);
    assert_eq!(column(&listed.exits(0).json()["tensors"], "name"), [STACK]);
}

#[test]
fn convert_goes_to_the_module_and_back() {
    let (scratch, model) = (Scratch::new(), fixture("architectures/mixtral"));
    let (module, back) = (scratch.path("module/"), scratch.path("back/"));
    run(&["convert", &model, &module, "--layout", "transformers"]).exits(0);
    assert!(column(&inspect(&module)["tensors"], "name").contains(&STACK));
    run(&["convert", &module, &back, "--layout", "hub"]).exits(0);
    run(&["diff", &model, &back]).exits(0);
}

#[test]
fn diff_compares_a_folder_with_a_state_dict() {
    let (stored, module) =
        (fixture("architectures/bert-old"), fixture("architectures/bert-old.module.safetensors"));
    run(&["diff", &stored, &module]).exits(1);
    run(&["diff", &stored, &module, "--layout", "transformers"]).exits(0);
}
