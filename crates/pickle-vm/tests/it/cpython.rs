//! What CPython wrote, against what CPython says of it.

use pickle_vm::{Kind, Pickle, instructions};

use crate::{fixture, printed};

fn text(name: &str) -> String {
    String::from_utf8(fixture(name)).unwrap().trim_end().to_owned()
}

#[test]
fn every_protocol_gives_the_value_that_python_prints() {
    for protocol in 0..=5 {
        assert_eq!(
            printed(&fixture(&format!("values-{protocol}.pkl"))),
            text("values.repr.txt"),
            "{protocol}"
        );
    }
}

#[test]
fn opcodes_and_offsets_are_those_of_pickletools() {
    for stem in (0..=5).flat_map(|protocol| [format!("values-{protocol}"), format!("objects-{protocol}")]) {
        let bytes = fixture(&format!("{stem}.pkl"));
        let lines: Vec<_> = instructions(&bytes)
            .map(Result::unwrap)
            .map(|at| format!("{} {}", at.offset(), at.opcode()))
            .collect();
        assert_eq!(lines.join("\n"), text(&format!("{stem}.ops.txt")), "{stem}");
        let pickle = Pickle::parse(&bytes).unwrap();
        assert_eq!((pickle.end(), pickle.opcode_count()), (bytes.len(), lines.len()), "{stem}");
    }
}

#[test]
fn objects_keep_their_state_and_outside_references() {
    for protocol in 0..=5 {
        let bytes = fixture(&format!("objects-{protocol}.pkl"));
        let pickle = Pickle::parse(&bytes).unwrap();
        let has = |wanted: fn(Kind<'_>) -> bool| pickle.values().any(|value| wanted(value.kind()));
        assert!(has(|kind| matches!(kind, Kind::Object(object) if object.state().is_some())));
        assert!(has(|kind| matches!(kind, Kind::Persistent(_))));
        assert_eq!(has(|kind| matches!(kind, Kind::Extension(_))), protocol >= 2);
        assert_eq!(
            has(|kind| matches!(kind, Kind::Object(object) if object.keywords().is_some())),
            protocol >= 4
        );
    }
}

#[test]
fn out_of_band_buffers_are_numbered_in_order() {
    let bytes = fixture("buffers-5.pkl");
    let pickle = Pickle::parse(&bytes).unwrap();
    let index =
        |value: pickle_vm::Value<'_>| if let Kind::Buffer(index) = value.kind() { Some(index) } else { None };
    assert_eq!(pickle.values().filter_map(index).take(2).collect::<Vec<_>>(), [0, 1]);
}
