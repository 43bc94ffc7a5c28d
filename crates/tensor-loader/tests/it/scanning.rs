//! The scan must see every import, wherever it hides. None of these files is ever loaded in Python.

use tensor_loader::{Scan, Weights, scan};
use zipview::EntryOptions;

use crate::craft::{self, bytes, call, checkpoint, dict, global, pickle, tensor, text, tuple};
use crate::{cases, fixture};

fn scan_of(file: &[u8]) -> Scan {
    let folder = crate::scratch();
    std::fs::write(folder.path().join("file"), file).unwrap();
    scan(folder.path().join("file"), &Weights::options()).unwrap()
}

fn findings(scan: &Scan) -> Vec<&str> {
    scan.imports().iter().filter(|import| !import.is_harmless()).map(|import| import.name()).collect()
}

#[test]
fn real_files_have_no_problems_and_show_all_that_opening_imports() {
    for (path, _) in cases() {
        let found = scan(&path, &Weights::options()).unwrap();
        assert!(found.problems().is_empty(), "{path:?}: {:?}", found.problems());
        for name in Weights::open(&path).unwrap().globals() {
            assert!(found.imports().iter().any(|import| import.name() == name), "{path:?}: {name}");
        }
    }
}

#[test]
fn plain_weights_are_clean() {
    for name in [
        "mlp.pt",
        "views-legacy-torch1.pt",
        "quantized-torch2.pt",
        "sparse-torch2.pt",
        "dcp-two-ranks",
        "nemo-gzip-torch2.nemo",
        "dtypes.safetensors",
    ] {
        let found = scan(fixture(&format!("torch/{name}")), &Weights::options()).unwrap();
        assert!(found.is_clean(), "{name}: {found:?}");
    }
}

#[test]
fn import_is_found_wherever_it_hides() {
    let marker = pickle(&call("os.getcwd", &[]));
    let legacy = std::fs::read(fixture("torch/views-legacy-torch1.pt")).unwrap();
    for (place, file) in [
        ("popped", checkpoint(&[call("os.getcwd", &[]), b"0".to_vec(), tensor()].concat())),
        ("in bytes", checkpoint(&dict(&[("w", tensor()), ("extra", bytes(&marker))]))),
        ("in a storage", pickle(&call("torch.storage._load_from_bytes", &[bytes(&marker)]))),
        ("in protocol 0", craft::zip(EntryOptions::deflated(), &[("weights", b"cos\ngetcwd\n(tR.")])),
        ("in a second pickle", [pickle(b"N"), marker.clone()].concat()),
        ("after raw data", [legacy, marker.clone()].concat()),
        (
            "compressed twice",
            craft::gzip(&craft::zip(EntryOptions::deflated(), &[("a", &craft::gzip(&marker))])),
        ),
    ] {
        assert_eq!(findings(&scan_of(&file)), ["os.getcwd"], "{place}");
    }
}

#[test]
fn broken_pickle_is_a_problem_and_still_shows_its_imports() {
    let found = scan_of(&checkpoint(&[call("os.getcwd", &[]), vec![0xff]].concat()));
    assert_eq!((findings(&found), found.problems().len()), (vec!["os.getcwd"], 1));
}

#[test]
fn loader_of_bytes_that_cannot_be_seen_is_a_problem() {
    let computed = call("_codecs.encode", &[text("x"), text("utf-8")]);
    let loader = global("torch.storage._load_from_bytes");
    for root in [
        call("torch.storage._load_from_bytes", std::slice::from_ref(&computed)),
        call(
            "torch._tensor._rebuild_from_type_v2",
            &[loader, global("torch.Tensor"), tuple(&[computed]), b"N".to_vec()],
        ),
    ] {
        assert!(!scan_of(&pickle(&root)).problems().is_empty());
    }
}

#[test]
fn dotted_names_and_extension_codes_are_findings() {
    let dotted = [text("torch.nn.modules.module"), text("Module.os.getcwd"), b"\x93".to_vec()].concat();
    let found =
        scan_of(&pickle(&tuple(&[dotted, b"\x82\x07".to_vec(), global("torch.nn.modules.linear.Linear")])));
    assert_eq!(findings(&found), ["torch.nn.modules.module.Module.os.getcwd", "<extension 7>"]);
}

#[test]
fn settings_of_a_trainer_are_harmless_unless_they_can_be_called() {
    const NAME: &str = "transformers.training_args.TrainingArguments";
    // As `torch.save` spells an object and a second one of its class.
    let class = [global(NAME), b"q\x01".to_vec()].concat();
    let strategy = call("transformers.trainer_utils.IntervalStrategy", &[text("no")]);
    let state = dict(&[("eval_strategy", strategy), ("other", b"h\x01)\x81".to_vec())]);
    let saved = craft::with_state([&class[..], b")\x81"].concat(), state);
    assert!(scan_of(&checkpoint(&saved)).is_clean());

    let (module, name) = NAME.rsplit_once('.').unwrap();
    for (way, other) in [
        ("called", call(NAME, &[])),
        ("called from the memo", b"h\x01)R".to_vec()),
        ("called from the memo by text", b"g1\n)R".to_vec()),
        ("copied", [&class[..], b"2)\x810)R"].concat()),
        ("named on the stack", [text(module), text(name), b"\x93)R".to_vec()].concat()),
        ("instantiated", format!("(i{module}\n{name}\n").into_bytes()),
        ("handed to another", call("collections.defaultdict", &[b"h\x01".to_vec()])),
        ("called in a later pickle", bytes(&pickle(&call(NAME, &[])))),
    ] {
        assert_eq!(findings(&scan_of(&checkpoint(&tuple(&[saved.clone(), other])))), [NAME], "{way}");
    }
}
