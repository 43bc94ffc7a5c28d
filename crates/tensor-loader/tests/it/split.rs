//! Checkpoints in one piece for each rank: whole, damaged, and a file at a time.

use std::borrow::Cow;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;
use tempfile::TempDir;
use tensor_loader::{DType, ErrorKind, SaveOptions, Tensor, Weights, load};

use crate::{contents, fixture, open, sha256};

fn cases() -> Vec<(PathBuf, serde_json::Value)> {
    let case = |file: PathBuf| {
        let folder = file.to_str()?.strip_suffix(".expect.json")?.into();
        Some((folder, serde_json::from_slice(&fs::read(file).unwrap()).unwrap()))
    };
    let cases: Vec<_> =
        fixture("split").read_dir().unwrap().filter_map(|file| case(file.unwrap().path())).collect();
    assert!(cases.len() > 10);
    cases
}

fn copy_folder(source: &Path, target: &Path) {
    fs::create_dir_all(target).unwrap();
    for entry in source.read_dir().unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => copy_folder(&entry.path(), &target.join(entry.file_name())),
            false => drop(fs::copy(entry.path(), target.join(entry.file_name())).unwrap()),
        }
    }
}

fn copy_of(case: &str) -> TempDir {
    let copy = crate::scratch();
    copy_folder(&fixture("split").join(case), copy.path());
    copy
}

#[track_caller]
fn assert_refused(folder: &TempDir, words: &str) {
    let error = Weights::open(folder.path()).unwrap_err();
    assert!(error.to_string().contains(words), "{error}");
    assert!(matches!(error.kind(), ErrorKind::Malformed | ErrorKind::Unsupported), "{error:?}");
}

const ZERO_OPTIMIZER: &str = "global_step7/bf16_zero_pp_rank_#_mp_rank_00_optim_states.pt";
const ZERO_MODEL: &str = "global_step7/zero_pp_rank_#_mp_rank_00_model_states.pt";

/// Each case with the names of its ranks' files, and how many there are.
const RANK_FILES: [(&str, &str, usize); 9] = [
    ("zero2", ZERO_OPTIMIZER, 3),
    ("zero3", ZERO_OPTIMIZER, 3),
    ("zero3", ZERO_MODEL, 3),
    ("fsdp1", "model_world_size_3_rank_#.pt", 3),
    ("fsdp2", "model_world_size_4_rank_#.pt", 4),
    ("dtensor", "model_world_size_4_rank_#.pt", 4),
    ("meta-llama3", "consolidated.0#.pth", 3),
    ("dcp-uncoordinated", "__#.metadata", 4),
    ("dcp-uncoordinated", "__#_0.distcp", 4),
];

fn of_rank(folder: &Path, pattern: &str, rank: usize) -> PathBuf {
    folder.join(pattern.replace('#', &rank.to_string()))
}

#[test]
fn a_folder_is_the_model_that_was_split() {
    for (path, expected) in cases() {
        let weights = Weights::open(&path).unwrap();
        let describe = |tensor: Tensor| {
            let digest = sha256(&tensor.bytes().unwrap());
            (
                tensor.name().to_owned(),
                json!({"dtype": tensor.dtype().name(), "shape": tensor.shape(), "sha256": digest}),
            )
        };
        let found = load(&weights).unwrap().into_iter().map(describe).collect();
        assert_eq!(serde_json::Value::Object(found), expected["tensors"], "{path:?}");
        assert!(weights.skipped().is_empty() && weights.part_of().is_none(), "{path:?}");
        assert!(weights.files().iter().all(|(name, _)| !name.contains("rank")), "{path:?}");
        assert_eq!(contents(&weights.state_dict().unwrap()), contents(&weights), "{path:?}");
    }
    assert_eq!(open("split/dcp-zstd").metadata().get("step").unwrap().as_i64(), Some(7));
    assert!(open("split/fsdp2").files().get("config.json").is_some());
}

#[test]
fn every_element_can_be_read_alone() {
    for (path, _) in cases() {
        for tensor in Weights::open(&path).unwrap().tensors() {
            let (whole, flat) = (tensor.bytes().unwrap(), tensor.reshape(&[tensor.len()]).unwrap());
            for (index, expected) in whole.chunks(tensor.dtype().size()).enumerate() {
                assert_eq!(
                    flat.narrow(0, index..=index).unwrap().bytes().unwrap(),
                    expected,
                    "{path:?} {tensor:?}"
                );
            }
        }
    }
}

#[test]
fn what_lies_in_one_rank_is_borrowed_and_ties_hold() {
    for case in ["zero2", "zero3", "fsdp2"] {
        let weights = open(&format!("split/{case}"));
        let words = weights.tensor("words.weight").unwrap();
        let is_borrowed = matches!(words.narrow(0, ..2).unwrap().bytes().unwrap(), Cow::Borrowed(_));
        assert!(is_borrowed || !crate::MAPS_FILES, "{case}");
        assert_eq!(words.view_id(), weights.tensor("head.weight").unwrap().view_id(), "{case}");
    }
}

#[test]
fn a_step_opens_by_its_own_folder_too() {
    assert_eq!(contents(&open("split/zero3/global_step7")), contents(&open("split/zero3")));
}

#[test]
fn a_missing_rank_is_named() {
    for (case, pattern, ranks) in RANK_FILES {
        for rank in 0..ranks {
            let folder = copy_of(case);
            fs::remove_file(of_rank(folder.path(), pattern, rank)).unwrap();
            assert_refused(&folder, &format!("rank {rank} is missing"));
        }
    }
    let folder = copy_of("dcp-safetensors");
    for file in 1..=2 {
        fs::remove_file(folder.path().join(format!("shard-00002-model-0000{file}-of-00002.safetensors")))
            .unwrap();
        assert_refused(&folder, "rank 1 is missing");
    }
}

#[test]
fn a_repeated_rank_is_named() {
    let safetensors = ("dcp-safetensors", "shard-0000#-model-00001-of-00002.safetensors", 4);
    for (case, pattern, ranks) in RANK_FILES[..8].iter().copied().chain([safetensors]) {
        let folder = copy_of(case);
        let [source, target] = [1, ranks - 1].map(|rank| of_rank(folder.path(), pattern, rank));
        fs::copy(source, target).unwrap();
        assert_refused(&folder, &format!("rank {} is repeated", usize::from(case != safetensors.0)));
    }
}

#[test]
fn a_rank_of_another_run_is_named() {
    for (case, other, pattern) in [
        ("zero2", "zero1", ZERO_OPTIMIZER),
        ("zero3", "zero2", ZERO_OPTIMIZER),
        ("fsdp2", "dtensor", "model_world_size_4_rank_#.pt"),
        ("meta-llama3", "meta-llama2", "consolidated.0#.pth"),
    ] {
        let folder = copy_of(case);
        fs::copy(of_rank(&fixture("split").join(other), pattern, 1), of_rank(folder.path(), pattern, 1))
            .unwrap();
        assert_refused(&folder, "rank 1 is from another run");
    }
}

#[test]
fn renamed_ranks_are_merged_only_if_they_know_their_places() {
    let swapped = |case: &str, pattern: &str| {
        let folder = copy_of(case);
        for (from, to) in [(0, 9), (1, 0), (9, 1)] {
            fs::rename(of_rank(folder.path(), pattern, from), of_rank(folder.path(), pattern, to)).unwrap();
        }
        folder
    };
    let mesh = swapped("dtensor", "model_world_size_4_rank_#.pt");
    assert_eq!(contents(&Weights::open(mesh.path()).unwrap()), contents(&open("split/dtensor")));
    assert_refused(&swapped("zero3", ZERO_OPTIMIZER), "swapped");
}

#[test]
fn other_kinds_of_parallelism_are_refused() {
    for (file, kind) in
        [("mp_rank_01_model_states.pt", "tensor"), ("layer_01-model_00-model_states.pt", "pipeline")]
    {
        let folder = copy_of("zero2");
        fs::write(folder.path().join("global_step7").join(file), "").unwrap();
        assert_refused(&folder, &format!("{kind} parallelism"));
    }
}

#[test]
fn one_file_says_that_it_is_a_part() {
    let others = [
        ("zero2", "global_step7/mp_rank_00_model_states.pt", 0),
        ("dcp-safetensors", "shard-00001-model-00001-of-00002.safetensors", 0),
    ];
    for (case, pattern, _) in RANK_FILES.into_iter().chain(others) {
        let file = of_rank(&fixture("split").join(case), pattern, 0);
        let weights = Weights::open(&file).unwrap();
        let folder = weights.part_of().unwrap_or_else(|| panic!("{file:?}")).folder().unwrap();
        assert_eq!(contents(&Weights::open(folder).unwrap()), contents(&open(&format!("split/{case}"))));
    }
    // These are known by their contents.
    for (case, pattern, _) in &RANK_FILES[..6] {
        let bytes = fs::read(of_rank(&fixture("split").join(case), pattern, 1)).unwrap();
        assert_eq!(Weights::from_bytes(bytes).unwrap().part_of().unwrap().folder(), None);
    }
    let placeholders = Weights::open(of_rank(&fixture("split/zero3"), ZERO_MODEL, 0)).unwrap();
    let module = placeholders.subtree("module").unwrap();
    assert!(module.part_of().is_some());
    assert!(module.state_dict().unwrap_err().to_string().contains("only a part"));
}

#[test]
fn files_that_merely_look_like_parts_are_models() {
    let folder = crate::scratch();
    let file = folder.path().join("mp_rank_00_model_states.pt");
    fs::copy(fixture("split/zero2/global_step7/mp_rank_00_model_states.pt"), &file).unwrap();
    fs::write(folder.path().join("latest"), "news").unwrap();
    assert!(Weights::open(&file).unwrap().part_of().is_none());
    assert_eq!(contents(&Weights::open(folder.path()).unwrap()), contents(&Weights::open(&file).unwrap()));
}

#[test]
fn meta_repeats_key_heads_and_skips_what_has_no_known_cut() {
    let folder = crate::scratch();
    fs::write(folder.path().join("params.json"), r#"{"dim": 4, "n_heads": 4, "n_kv_heads": 2}"#).unwrap();
    for rank in 0..4u8 {
        let row = |name: &str, value: u8| Tensor::from_vec(name, vec![value; 4], &[1, 4]).unwrap();
        let rows = [("attention.wq", rank), ("attention.wk", rank / 2), ("gate", 9), ("router", rank)];
        let tensors = rows.map(|(layer, value)| row(&format!("layers.0.{layer}.weight"), value));
        SaveOptions::default()
            .save(folder.path().join(format!("consolidated.0{rank}.pth")), &tensors)
            .unwrap();
    }
    let weights = Weights::open(folder.path()).unwrap();
    let column = |layer: &str| {
        weights
            .tensor(&format!("layers.0.{layer}.weight"))
            .unwrap()
            .narrow(1, ..1)
            .unwrap()
            .to_vec::<u8>()
            .unwrap()
    };
    assert_eq!(
        [column("attention.wq"), column("attention.wk"), column("gate")],
        [&[0, 1, 2, 3][..], &[0, 1], &[9]]
    );
    assert_eq!(weights.skipped()[0].name(), "layers.0.router.weight");
    assert_eq!(weights.tensors().map(|tensor| tensor.dtype()).collect::<Vec<_>>(), [DType::UInt8; 3]);
}
