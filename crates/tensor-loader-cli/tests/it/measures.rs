//! The figures that `inspect --stats` and `diff` work out, and the parts that `show` and `diff` take.

use serde_json::{Value, json};
use tensor_loader::{DType, Tensor};

use crate::support::{Scratch, fixture, run, vector};

fn stats(tensor: Tensor) -> Value {
    let scratch = Scratch::new();
    run(&["inspect", "--json", "--stats", &scratch.save("a.pt", &[tensor])]).exits(0).json()["tensors"][0]["stats"].take()
}

#[test]
fn stats_are_the_same_in_every_type_of_float() {
    // The blocks without a NaN take the fast path, and the length leaves a rest after the last whole vector.
    let mut values: Vec<f64> = (0..50_003).map(|nth| f64::from(nth % 7) - 2.0).collect();
    (values[20_000], values[20_001], values[20_002]) = (f64::NAN, f64::INFINITY, f64::NEG_INFINITY);
    (values[5], values[50_002]) = (-12.0, 24.0);
    let mean = values.iter().filter(|value| value.is_finite()).sum::<f64>() / 50_000.0;
    for dtype in [DType::Float8E5M2, DType::Float16, DType::BFloat16, DType::Float32, DType::Float64] {
        let expected = json!({"nan": 1, "infinite": 2, "min": -12.0, "max": 24.0, "mean": mean});
        assert_eq!(stats(vector("w", &values).cast(dtype).unwrap()), expected, "{dtype}");
    }
}

#[test]
fn stats_of_other_types_are_exact_or_absent() {
    assert_eq!(stats(vector("w", &[u64::MAX, u64::MAX - 1]))["min"], u64::MAX - 1);
    assert_eq!(stats(vector("w", &[true, false]))["mean"], 0.5);
    assert_eq!(stats(vector("w", &[[3.0f32, -4.0]]))["max"], 5.0);
    assert_eq!(stats(vector("w", &[f32::MAX; 40]))["infinite"], 0);
    let none = |nan| json!({"nan": nan, "infinite": 0, "min": null, "max": null, "mean": null});
    assert_eq!([stats(vector("w", &[f32::NAN])), stats(vector::<f32>("w", &[]))], [none(1), none(0)]);
    assert_eq!(stats(Tensor::from_bytes("w", DType::Bits8, [1], &[1]).unwrap()), json!(null));
}

#[test]
fn listing_says_whether_a_run_diverged() {
    let scratch = Scratch::new();
    let file = scratch.save("a.pt", &[vector("good", &[1.0f32, 2.0]), vector("bad", &[f32::NAN, 4.0])]);
    let listed = run(&["inspect", "--stats", &file]).exits(0).prints("1 tensor with NaN or infinite values");
    listed.prints("good  float32  [2]     8 B    1    2   1.5    0         0\n");
    run(&["inspect", "--stats", &file, "--filter", "good"]).exits(0).prints("all finite");
}

#[test]
fn relative_error_and_cosine_cover_the_equal_values_too() {
    let scratch = Scratch::new();
    let b = vec![1.0f32; 40_000];
    let a: Vec<_> = (0..40_000).map(|nth| if nth < 39_900 { 1.0f32 } else { -1.0 }).collect();
    let (a, b) = (scratch.save("a.pt", &[vector("w", &a)]), scratch.save("b.pt", &[vector("w", &b)]));
    run(&["diff", &a, &b]).exits(1).prints("relative error 0.1, cosine 0.995000\n");
    let report = run(&["diff", "--json", &a, &b]).exits(1).json();
    assert_eq!((&report["changed"][0]["relative_error"], &report["cosine"]), (&json!(0.1), &json!(0.995)));
}

#[test]
fn diff_of_no_tensors_is_no_verdict() {
    let scratch = Scratch::new();
    let (a, b) =
        (scratch.write("a.pkl", b"\x80\x02}Vx\nK\x01s."), scratch.write("b.pkl", b"\x80\x02}Vx\nK\x02s."));
    assert_eq!(run(&["diff", &a, &b]).exits(1).says("nothing to compare").stdout, "");
}

#[test]
fn each_side_has_its_own_subtree() {
    let scratch = Scratch::new();
    let file = scratch.save("a.pt", &[vector("x.w", &[1u8]), vector("y.w", &[1u8]), vector("z.w", &[2u8])]);
    run(&["diff", &file, &file, "--subtree-a", "x", "--subtree-b", "y"]).exits(0).prints("equal: 1 tensor");
    run(&["diff", &file, &file, "--subtree", "x", "--subtree-b", "z"]).exits(1).prints("1 of 1 values");
}

#[test]
fn slice_is_spelled_as_in_python() {
    let scratch = Scratch::new();
    let file = scratch.save(
        "a.pt",
        &[Tensor::from_vec("w", (0..24u8).collect(), &[2, 3, 4]).unwrap(), vector("w[0]", &[99u8])],
    );
    let values = |arguments: &[&str]| {
        run(&[&["show", "--json", &file], arguments].concat()).exits(0).json()["values"].take()
    };
    assert_eq!(values(&["w", "--slice", "-1,1:,:2"]), json!([16, 17, 20, 21]));
    assert_eq!(values(&["w[..., -1]"]), json!([3, 7, 11, 15, 19, 23]));
    assert_eq!(values(&["w[1:9, 2:1]"]), json!([]));
    run(&["show", &file, "w[1, ..., :1]"]).exits(0).prints("uint8 [3, 1]");
    assert_eq!(values(&["w[0]"]), json!([99]));
    run(&["show", &file, "w", "--slice", "2"]).exits(1).says("outside axis 0");
    run(&["show", &file, "w", "--slice", "0,0,0,0"]).exits(1).says("4 axes");
    assert_eq!(values(&["w[0, ::2, 1::2]"]), json!([1, 3, 9, 11]));
    run(&["show", &file, "w", "--slice", "::-1"]).exits(2);
    run(&["show", &fixture("torch/mlp.pt"), "epoch", "--slice", "0"]).exits(1);
}

/// An npy file with the date that lies one `unit` after the epoch.
pub(crate) fn dates(scratch: &Scratch, unit: &str) -> String {
    let header =
        format!("{:117}\n", format!("{{'descr': '<M8[{unit}]', 'fortran_order': False, 'shape': (1,), }}"));
    scratch.write(
        &format!("{unit}.npy"),
        [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), &1i64.to_le_bytes()].concat(),
    )
}

#[test]
fn dates_keep_their_unit_or_say_that_they_lose_it() {
    let scratch = Scratch::new();
    let [seconds, days] = ["s", "D"].map(|unit| dates(&scratch, unit));
    run(&["diff", &seconds, &days, "--ignore-dtype"]).exits(1).prints("datetime64[s] -> datetime64[D]");
    run(&["convert", &days, &scratch.path("copy.npy")]).exits(0);
    assert_eq!(std::fs::read(scratch.path("copy.npy")).unwrap(), std::fs::read(&days).unwrap());
    run(&["convert", &days, &scratch.path("copy.pt")]).exits(0).says("without their unit");
}
