//! What `inspect` and `diff` do for people: sorting, folding, ranking and hints.

use tensor_loader::Tensor;

use crate::support::{Scratch, column, fixture, run, vector};

fn ones(names: &[&str]) -> Vec<Tensor> {
    names.iter().map(|name| vector(name, &[1.0f32])).collect()
}

/// The word at `position` of each line up to the first empty one.
fn words(text: &str, position: usize) -> Vec<&str> {
    text.lines().map_while(|line| line.split_whitespace().nth(position)).collect()
}

#[test]
fn names_are_sorted_with_their_numbers_on_request() {
    let scratch = Scratch::new();
    let stored = ["h.10.a", "h.2.b", "h.02.a", "head", "h.2.a", "h.99999999999999999999999", "h"];
    let path = scratch.save("m.pt", &ones(&stored));
    let sorted = ["h", "h.02.a", "h.2.a", "h.2.b", "h.10.a", "h.99999999999999999999999", "head"];
    assert_eq!(words(&run(&["inspect", &path]).exits(0).stdout, 0)[1..], stored);
    assert_eq!(words(&run(&["inspect", "--sort", &path]).exits(0).stdout, 0)[1..], sorted);
    assert_eq!(column(&run(&["inspect", "--sort", "--json", &path]).json()["tensors"], "name"), sorted);
}

#[test]
fn fold_stands_for_exactly_its_names() {
    let scratch = Scratch::new();
    let mut tensors = ones(&["l.0.w1", "l.0.w3", "l.1.w1", "l.3.w1", "Dense_1/k", "Dense_0/k", "l.007.w1"]);
    tensors.extend(ones(&["l.0.e.0", "l.0.e.1", "l.1.e.1", "l.1.e.0", "l.2.e.0"]));
    tensors.push(vector("l.2.w1", &[1.0f32, 2.0]));
    let listed = run(&["inspect", "--fold", &scratch.save("m.pt", &tensors)]).exits(0).prints("13 tensors");
    let folds =
        ["l.{0-1,3}.w1", "l.0.w3", "Dense_{0-1}/k", "l.007.w1", "l.{0-1}.e.{0-1}", "l.2.e.0", "l.2.w1"];
    assert_eq!(words(&listed.stdout, 0)[1..], folds);
    assert_eq!(words(&listed.stdout, 3)[1..], ["3", "1", "2", "1", "4", "1", "1"]);
}

#[test]
fn tree_folds_too_even_beside_a_name_that_looks_folded() {
    let scratch = Scratch::new();
    let mut tensors = ones(&["l.0.a", "l.0.b", "l.1.a", "l.1.b"]);
    tensors.push(vector("l.{0-1}.a", &[1u8]));
    let path = scratch.save("m.pt", &tensors);
    let listed = run(&["inspect", "--fold", "--tree", &path]).exits(0);
    assert_eq!(words(&listed.stdout, 0)[1..], ["l.{0-1}", "├─", "├─", "└─"]);
    assert_eq!(words(&listed.stdout, 1)[1..], ["5", "a", "b", "a"]);
}

#[test]
fn greatest_change_comes_first_for_people() {
    let scratch = Scratch::new();
    let names = ["slight", "great", "nan", "same", "longer"];
    let values: [&[f32]; 5] = [&[1.001], &[3.0], &[f32::NAN], &[1.0], &[1.0, 1.0]];
    let changed: Vec<_> = names.iter().zip(values).map(|(name, values)| vector(name, values)).collect();
    let (a, b) = (scratch.save("a.pt", &changed), scratch.save("b.pt", &ones(&names)));
    let text = run(&["diff", &a, &b]).exits(1);
    assert_eq!((words(&text.stdout, 1), &*text.stderr), (vec!["longer", "nan", "great", "slight"], ""));
    let json = run(&["diff", "--json", &a, &b]).json();
    assert_eq!(column(&json["changed"], "name"), ["slight", "great", "nan", "longer"]);
}

#[test]
fn suggested_flags_pair_the_tensors() {
    let scratch = Scratch::new();
    let plain = scratch.save("plain.pt", &ones(&["h.0.w", "h.1.w"]));
    let wrapped = scratch.save("wrapped.pt", &ones(&["net.ema.h.0.w", "net.ema.h.1.w", "step"]));
    let other = scratch.save("other.pt", &ones(&["student.h.0.w", "student.h.1.w"]));
    let [mixtral, module, awq, real] = [
        "architectures/mixtral",
        "architectures/mixtral.module.safetensors",
        "quantized/awq-gemm",
        "quantized/awq-gemm.dequantized.safetensors",
    ]
    .map(fixture);
    for (a, b, flags) in [
        (&wrapped, &plain, "--subtree-a net.ema"),
        (&plain, &wrapped, "--subtree-b net.ema"),
        (&other, &wrapped, "--subtree-a student --subtree-b net.ema"),
        (&mixtral, &module, "--layout transformers"),
        (&awq, &real, "--dequantize"),
    ] {
        run(&["diff", a, b]).exits(1).says(&format!("hint: {flags} would pair"));
        let followed = run(&[vec!["diff", a, b], flags.split(' ').collect()].concat());
        assert!(!followed.stdout.contains("only in") && !followed.stderr.contains("hint"), "{flags}");
    }
}

#[test]
fn nothing_is_suggested_for_a_shorter_model_or_another() {
    let scratch = Scratch::new();
    let long = scratch.save("long.pt", &ones(&["h.0.w", "h.1.w", "h.2.w"]));
    for (name, tensors) in [("short.pt", ones(&["h.0.w", "h.1.w"])), ("other.pt", ones(&["a.x", "b.y"]))] {
        assert_eq!(run(&["diff", &long, &scratch.save(name, &tensors)]).exits(1).stderr, "");
    }
}

#[test]
fn filter_that_matches_nothing_mentions_the_star() {
    let (scratch, path) = (Scratch::new(), fixture("torch/mlp.pt"));
    let hint = "as in --filter '*mlp*'";
    run(&["inspect", &path, "--filter", "mlp"]).exits(0).says(hint);
    run(&["diff", &path, &path, "--filter", "mlp"]).exits(1).says(hint);
    run(&["convert", &path, &scratch.path("out.pt"), "--filter", "mlp*"]).exits(1).says(hint);
    assert_eq!(run(&["inspect", &path, "--filter", "epoch"]).exits(0).stderr, "");
}
