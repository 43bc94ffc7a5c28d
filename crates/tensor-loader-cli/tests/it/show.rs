use std::fs;

use serde_json::{Value, json};
use tensor_loader::half::bf16;
use tensor_loader::{DType, Tensor};

use crate::support::{Run, Scratch, fixture, run, vector};

fn show(tensor: Tensor, flags: &[&str]) -> Run {
    let scratch = Scratch::new();
    let file = scratch.save("one.pt", &[tensor.with_name("w")]);
    run(&[&["show", &file, "w"], flags].concat()).exits(0)
}

fn values(tensor: Tensor) -> Value {
    show(tensor, &["--json"]).json()["values"].take()
}

#[test]
fn small_tensor_is_shown_whole() {
    let matrix =
        Tensor::from_slice("", &[1.0f32, -2.5, 0.25, 4.0, f32::NAN, f32::INFINITY], &[2, 3]).unwrap();
    let expected = "\
w: float32 [2, 3], 6 elements, 24 B

[[ 1.00 -2.50  0.25]
 [ 4.00   nan   inf]]

min -2.5  max 4  mean 0.6875  NaN 1  infinite 1
";
    assert_eq!(show(matrix, &[]).stdout, expected);
}

#[test]
fn large_tensor_is_abbreviated_and_has_a_histogram() {
    let matrix = Tensor::from_vec("", (0..1600i32).collect(), &[40, 40]).unwrap();
    let shown = show(matrix, &[]).prints("[[   0    1    2 ...   37   38   39]\n").prints("\n ...\n");
    let shown =
        shown.prints(" [1560 1561 1562 ... 1597 1598 1599]]\n").prints("min 0  max 1599  mean 799.5\n");
    assert_eq!(shown.prints("1500    100  █").stdout.matches("  100  █").count(), 16);
}

#[test]
fn narrow_and_wide_types_give_the_same_statistics() {
    let narrow =
        vector("", &(0..999).map(|index| bf16::from_f32((index % 37) as f32 - 9.5)).collect::<Vec<_>>());
    let [counted, read] =
        [narrow.clone(), narrow.cast(DType::Float64).unwrap()].map(|tensor| show(tensor, &[]).stdout);
    assert!(counted.contains("min -9.5  max 26.5  mean 8.5"));
    assert_eq!(counted.split_once('\n').unwrap().1, read.split_once('\n').unwrap().1);
}

#[test]
fn whole_range_of_floats_does_not_overflow() {
    let extremes = vector("", &[[f64::MIN; 20], [f64::MAX; 20], [f64::MAX; 20]].concat());
    let shown = show(extremes, &[]).prints("mean 5.99231e307").prints("-1.80e+308     20  █");
    shown.prints("1.57e+308     40  █");
}

#[test]
fn tensor_of_several_pieces_is_read_whole_and_in_order() {
    let mut bytes = vec![1u8; 2 * 4_200_000];
    (bytes[4_199_999], bytes[4_200_000], bytes[4_194_304]) = (5, 6, 200);
    let shown = show(Tensor::from_vec("", bytes, &[2, 1, 4_200_000]).unwrap(), &[]);
    shown.prints("[[[1 1 1 ... 1 1 5]]\n\n [[6 1 1 ... 1 1 1]]]").prints("max 200").prints("8,399,999");
}

#[test]
fn json_has_every_value_of_repeated_and_changing_blocks() {
    let all: Vec<i16> = [0; 50_000].into_iter().chain(0..20_000).collect();
    assert_eq!(values(vector("", &all)), json!(all));
}

#[test]
fn scalar_and_empty_tensors_are_shown() {
    let scalar = Tensor::from_slice("", &[1.5f32], &[]).unwrap();
    show(scalar.clone(), &[]).prints("\n1.5\n");
    assert_eq!(values(scalar), json!([1.5]));
    let empty = Tensor::from_slice::<f32>("", &[], &[1 << 20, 0, 1 << 20]).unwrap();
    show(empty.clone(), &[]).prints("\n[]\n");
    assert_eq!(values(empty), json!([]));
}

#[test]
fn high_rank_is_flattened() {
    let scratch = Scratch::new();
    for shape in [vec![2; 20], [vec![2; 12], vec![1; 52]].concat(), [vec![1; 254], vec![2000]].concat()] {
        run(&["show", &scratch.broadcast("high.pt", &shape), "w"])
            .exits(0)
            .prints("\n[7 7 7 ... 7 7 7]  (flattened)\n");
    }
    run(&["show", &scratch.broadcast("higher.pt", &[1; 50_000]), "w"]).exits(1).says("50000 axes");
}

#[test]
fn integers_of_64_bits_are_exact() {
    show(vector("", &[u64::MAX, u64::MAX - 1]), &[])
        .prints("min 18446744073709551614  max 18446744073709551615");
    assert_eq!(values(vector("", &[i64::MIN + 1, i64::MAX])), json!([i64::MIN + 1, i64::MAX]));
}

#[test]
fn every_family_of_types_has_its_spelling() {
    let bytes = |dtype, bytes: &'static [u8]| Tensor::from_bytes("", dtype, bytes, &[2]).unwrap();
    for (tensor, text, expected) in [
        (bytes(DType::Bool, &[0, 2]), "[False  True]", json!([false, true])),
        (bytes(DType::Float8E5M2, &[0x3e, 0xfc]), "[ 1.5 -inf]", json!([1.5, "-inf"])),
        (bytes(DType::Bits16, &[1, 0, 0xff, 0xff]), "[0x0001 0xffff]", json!([1, 65535])),
        (vector("", &[[3.0f32, -4.0], [0.0, 1.0]]), "[3.0-4.0j 0.0+1.0j]", json!([[3.0, -4.0], [0.0, 1.0]])),
        (vector("", &[1e-7f64, 250.0]), "[1.0e-07 2.5e+02]", json!([1e-7, 250.0])),
    ] {
        show(tensor.clone(), &[]).prints(text);
        assert_eq!(values(tensor), expected);
    }
}

#[test]
fn meta_tensor_has_no_values() {
    let file = fixture("torch/meta-torch2.pt");
    run(&["show", &file, "huge"]).exits(0).prints("no data");
    run(&["show", "--json", &file, "huge"]).exits(0).prints("\"values\":null");
}

#[test]
fn quantized_tensor_points_to_its_real_values_and_has_parts() {
    let file = fixture("torch/quantized-torch2.pt");
    run(&["show", &file, "rows"]).exits(0).prints("int8 [3, 2]").prints("--dequantize");
    run(&["show", &file, "rows", "--dequantize"]).exits(0).prints("float32 [3, 2]");
    assert_eq!(run(&["show", "--json", &file, "rows.scale"]).exits(0).json()["shape"], json!([3]));
}

#[test]
fn metadata_is_found_by_name() {
    let mlp = fixture("torch/mlp.pt");
    assert_eq!(run(&["show", &mlp, "epoch"]).exits(0).stdout, "3\n");
    assert_eq!(
        run(&["show", "--json", &mlp, "loss"]).exits(0).json(),
        json!({"name": "loss", "value": 0.4172})
    );
}

#[test]
fn side_file_passes_through_a_pipe_unchanged() {
    let folder = fixture("ct2/seq2seq-folder");
    let config = fs::read_to_string(format!("{folder}/config.json")).unwrap();
    assert_eq!(run(&["show", &folder, "config.json"]).exits(0).stdout, config);
    assert_eq!(run(&["show", "--json", &folder, "config.json"]).exits(0).json()["value"], config);
}

#[test]
fn unknown_name_suggests_a_near_one() {
    run(&["show", &fixture("torch/mlp.pt"), "embed.weight"]).exits(1).says("model.embed.weight");
}
