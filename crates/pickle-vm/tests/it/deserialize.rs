//! Values through `serde`.

use std::collections::BTreeMap;

use pickle_vm::Pickle;
use serde::Deserialize;

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Min,
    Every(u8),
}

#[derive(Debug, PartialEq, Deserialize)]
struct Run<'p> {
    name: &'p str,
    seed: u64,
    betas: (f32, f32),
    modes: Vec<Mode>,
    resumed: Option<bool>,
    steps: BTreeMap<i32, Option<u8>>,
}

#[derive(Debug, Deserialize)]
struct Nested(#[expect(dead_code)] Vec<Nested>);

#[test]
fn an_object_fills_a_struct_and_what_is_not_asked_for_is_passed_over() {
    let pickle = b"cargparse\nNamespace\n)R(Vname\nVrun\nVseed\nL18446744073709551615L\nVbetas\n(F0.5\nI1\nt\
        Vmodes\n(cm\nMode\n(Vmin\ntR(Vevery\nI3\ndlVresumed\nNVtensor\nPoutside\n\
        Vsteps\nccollections\nOrderedDict\n)R(I-1\nNI2\nI9\nudb.";
    let pickle = Pickle::parse(pickle).unwrap();
    let (modes, steps) = (vec![Mode::Min, Mode::Every(3)], BTreeMap::from([(-1, None), (2, Some(9))]));
    let expected = Run { name: "run", seed: u64::MAX, betas: (0.5, 1.0), modes, resumed: None, steps };
    assert_eq!(pickle.root().deserialize(), Ok(expected));
    assert!(pickle.root().deserialize::<BTreeMap<String, u8>>().is_err());
}

#[test]
fn a_cycle_and_a_bomb_are_errors() {
    let error =
        |bytes: &[u8]| Pickle::parse(bytes).unwrap().root().deserialize::<Nested>().unwrap_err().to_string();
    assert!(error(b"]2a.").contains("cycle"));
    assert!(error(&[b"]", &*b"2\x86".repeat(50), b"."].concat()).contains("unfold"));
}
