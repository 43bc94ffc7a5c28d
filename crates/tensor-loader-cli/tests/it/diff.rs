use serde_json::{Value, json};
use tensor_loader::Tensor;

use crate::support::{Run, Scratch, column, fixture, run, vector};

fn diff(a: &[Tensor], b: &[Tensor], flags: &[&str]) -> Run {
    let scratch = Scratch::new();
    run(&[&["diff", &scratch.save("a.pt", a), &scratch.save("b.safetensors", b)], flags].concat())
}

fn change(a: Tensor, b: Tensor) -> Value {
    diff(&[a], &[b], &["--json", "--ignore-dtype"]).exits(1).json()["changed"][0].take()
}

#[test]
fn same_tensors_in_another_format_and_order_are_equal() {
    let (w, b) = (vector("w", &[1.0f32, f32::NAN, f32::INFINITY]), vector("b", &[true]));
    assert_eq!(diff(&[w.clone(), b.clone()], &[b, w], &[]).exits(0).stdout, "equal: 2 tensors\n");
}

#[test]
fn names_shapes_types_and_values_are_reported() {
    let a =
        [vector("old", &[0u8]), vector("shape", &[0u8]), vector("type", &[1u8]), vector("w", &[1.0f32, 5.0])];
    let b = [
        vector("new", &[0u8]),
        vector("shape", &[0u8; 2]),
        vector("type", &[1i64]),
        vector("w", &[1.0f32, 4.0]),
    ];
    let expected = "\
only in A  old    uint8 [1]
only in B  new    uint8 [1]
changed    shape  [1] -> [2]
changed    w      1 of 2 values; max difference 1, relative 0.25
changed    type   uint8 -> int64; same real values

not equal: 0 tensors equal, 3 changed, 1 only in A, 1 only in B; max difference 1, relative 0.25
";
    assert_eq!(diff(&a, &b, &[]).exits(1).stdout, expected);
    diff(&a, &b, &["--filter", "type", "--ignore-dtype"]).exits(0);
}

#[test]
fn tolerances_add_up_and_the_relative_one_follows_b() {
    let (a, b) = ([vector("w", &[10.0f32])], [vector("w", &[8.0f32])]);
    diff(&a, &b, &["--atol", "2"]).exits(0).prints("max difference 2");
    diff(&a, &b, &["--rtol", "0.25"]).exits(0);
    diff(&a, &b, &["--rtol", "0.2"]).exits(1);
    diff(&a, &b, &["--rtol", "0.2", "--atol", "0.5"]).exits(0);
}

#[test]
fn nan_equals_only_nan_and_zero_has_no_sign() {
    diff(&[vector("w", &[f32::NAN, 0.0])], &[vector("w", &[-f32::NAN, -0.0])], &[]).exits(0);
    for special in [f32::NAN, f32::INFINITY] {
        let compared =
            diff(&[vector("w", &[1.0f32])], &[vector("w", &[special])], &["--json", "--rtol", "9"]);
        assert_eq!(compared.exits(1).json()["max_absolute"], "inf");
    }
}

#[test]
fn large_integers_are_compared_exactly() {
    assert_eq!(change(vector("w", &[u64::MAX]), vector("w", &[u64::MAX - 1]))["max_absolute"], 1.0);
    assert_eq!(
        change(vector("w", &[(1i64 << 53) + 1]), vector("w", &[(1u64 << 53) as f64]))["max_absolute"],
        1.0
    );
    assert_eq!(change(vector("w", &[-1i64]), vector("w", &[u64::MAX]))["differing"], 1);
}

#[test]
fn complex_numbers_differ_by_their_distance() {
    assert_eq!(change(vector("w", &[[4.0f32, 5.0]]), vector("w", &[[1.0f32, 1.0]]))["max_absolute"], 5.0);
}

#[test]
fn difference_in_the_last_piece_is_found() {
    let mut bytes = vec![0u8; 5_000_000];
    let a = vector("w", &bytes);
    bytes[4_999_999] = 3;
    assert_eq!(change(a, vector("w", &bytes))["differing"], 1);
}

#[test]
fn repeated_differences_are_all_counted() {
    let b = [[1u8; 50_000], [2; 50_000]].concat();
    let found = change(vector("w", &[0u8; 100_000]), vector("w", &b));
    assert_eq!((&found["differing"], &found["max_absolute"]), (&json!(100_000), &json!(2.0)));
}

#[test]
fn quantized_tensors_are_compared_by_their_real_values() {
    let (scratch, quantized) = (Scratch::new(), fixture("torch/quantized-torch2.pt"));
    let (real, bare) = (scratch.path("real.pt"), scratch.path("bare.pt"));
    run(&["convert", &quantized, &real, "--dequantize"]).exits(0);
    run(&["convert", &quantized, &bare, "--keep-integers"]).exits(0);
    run(&["diff", &quantized, &quantized]).exits(0);
    run(&["diff", &quantized, &real, "--ignore-dtype"]).exits(0);
    run(&["diff", &quantized, &bare]).exits(1).prints("quantized -> dense");
}

#[test]
fn skipped_entries_are_never_equal() {
    let nested = fixture("torch/nested-torch2.pt");
    let report = run(&["diff", "--json", &nested, &nested]).exits(1).json();
    assert_eq!(column(&report["skipped"], "side"), ["a", "a", "b", "b"]);
    run(&["diff", &nested, &nested, "--filter", "plain"]).exits(0);
}

#[test]
fn meta_tensor_equals_only_a_meta_tensor() {
    let (scratch, meta) = (Scratch::new(), fixture("torch/meta-torch2.pt"));
    run(&["diff", &meta, &meta]).exits(0);
    let real = scratch.save("real.pt", &[vector("layer.bias", &[0.0f32; 3])]);
    let report = run(&["diff", "--json", &meta, &real, "--filter", "layer.bias"]).exits(1).json();
    assert_eq!(report["changed"][0]["differing"], json!(null));
}

#[test]
fn filter_that_matches_nothing_proves_nothing() {
    diff(&[vector("w", &[1u8])], &[vector("w", &[2u8])], &["--filter", "typo"]).exits(1).says("--filter");
}
