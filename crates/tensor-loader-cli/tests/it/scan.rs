use serde_json::json;

use crate::support::{Scratch, fixture, run};

#[test]
fn state_dict_is_clean() {
    let scanned = run(&["scan", &fixture("torch/mlp.pt")]).exits(0);
    scanned.prints("harmless  collections.OrderedDict").prints("clean: 3 imports in 1 pickle\n");
}

#[test]
fn file_without_pickles_is_clean() {
    assert_eq!(run(&["scan", "--json", &fixture("torch/dtypes.safetensors")]).exits(0).json()["pickles"], 0);
}

#[test]
fn unknown_import_is_a_finding() {
    let scratch = Scratch::new();
    let pickle = scratch.write("call.pkl", b"\x80\x02cos\ngetcwd\n)R.");
    run(&["scan", &pickle]).exits(1).prints("FLAGGED  os.getcwd\n").prints("not clean");
    let report = run(&["scan", "--json", &pickle]).exits(1).json();
    assert_eq!(report["imports"], json!([{"name": "os.getcwd", "harmless": false, "place": pickle}]));
    assert_eq!(report["clean"], false);
}

#[test]
fn pickle_that_cannot_be_read_to_its_end_is_a_finding() {
    run(&["scan", &fixture("broken/pickle-byte.pt")]).exits(1).prints("UNREAD").prints("data.pkl");
}

#[test]
fn limit_that_stops_a_scan_names_its_flag() {
    run(&["scan", &fixture("torch/mlp.pt"), "--limit", "values=5"]).exits(1).says("--limit values=");
}
