//! What a name and the first bytes say about the pickles in a file or a member.

use pickle_vm::{ErrorKind as PickleErrorKind, Opcode};

use crate::Format;
use crate::container::{self, Codec};
use crate::formats::{FORMATS, HEAD};

/// How much of a file [`may_hold_pickles`] needs.
pub(super) const START: usize = 4 << 10;

/// How much it takes for bytes to count as a pickle. Text and raw numbers often start like one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Expect {
    /// They must be one.
    Pickle,
    /// Somebody is going to load them, so a bare import counts.
    Weights,
    /// It takes a call or the mark of a protocol: the three lines `cat`, `dog` and `.` import `at.dog`.
    Anything,
}

impl Expect {
    pub(super) fn of_member(name: &str) -> Self {
        let is_pickle = [".pkl", "_pkl", ".pickle", ".metadata"].iter().any(|suffix| name.ends_with(suffix));
        if is_pickle && !name.contains("__MACOSX/") { Self::Pickle } else { Self::of_file(name) }
    }

    pub(super) fn of_file(name: &str) -> Self {
        if WEIGHTS.contains(&&*extension(name)) { Self::Weights } else { Self::Anything }
    }

    /// For the one file that the caller asks about.
    pub(super) fn of_chosen_file(name: &str) -> Self {
        if TEXT.contains(&&*extension(name)) { Self::Anything } else { Self::Weights }
    }
}

const WEIGHTS: &[&str] = &[
    "bin",
    "ckpt",
    "dill",
    "distcp",
    "gguf",
    "h5",
    "hdf5",
    "jit",
    "joblib",
    "keras",
    "nemo",
    "npy",
    "npz",
    "onnx",
    "pdparams",
    "pickle",
    "pkl",
    "pt",
    "pt2",
    "pth",
    "ptl",
    "safetensors",
    "tflite",
];
const TEXT: &[&str] = &["csv", "md", "names", "tsv", "txt", "vocab"];

fn extension(name: &str) -> String {
    name.rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase()).unwrap_or_default()
}

fn is_text(head: &[u8]) -> bool {
    !head.contains(&0) && str::from_utf8(head).is_ok()
}

/// Whether a file of no known format has a name under which a runtime loads a graph, whose operators may run code.
pub(super) fn is_in_place_of_graph(path: &str, head: &[u8]) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default();
    let is_graph = match &*extension(name) {
        "onnx" | "ort" | "tflite" => true,
        "pb" => name != "fingerprint.pb",
        "pbtxt" => matches!(name, "saved_model.pbtxt" | "graph.pbtxt"),
        "meta" => !is_text(head),
        _ => false,
    };
    is_graph && !name.starts_with("._")
}

/// Whether a file of no known format stands where weights should be.
pub(super) fn is_in_place_of_weights(name: &str, head: &[u8]) -> bool {
    // Many programs keep raw data in `.bin` files, but none keeps text there.
    let is_raw_data = extension(name) == "bin" && !is_text(head) && !name.starts_with("pytorch_model");
    // macOS keeps a file's attributes in another, whose name starts like this.
    Expect::of_file(name) == Expect::Weights && !is_raw_data && !name.starts_with("._")
        || is_in_place_of_graph(name, head)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Container {
    Zip,
    Compressed(Codec),
    Npy,
    Json,
    Pickle,
    Other,
    /// No signature at all, which is how pickles of protocols 0 and 1 look.
    Unmarked,
}

impl Container {
    pub(super) fn of(bytes: &[u8]) -> Self {
        match FORMATS.signed(&bytes[..bytes.len().min(HEAD)]).map(|row| row.format) {
            Some(Format::Archive) if container::is_zip(bytes) => Self::Zip,
            Some(Format::Npy) => Self::Npy,
            Some(Format::Shards) => Self::Json,
            Some(Format::Pickle | Format::PyTorchLegacy) => Self::Pickle,
            Some(_) => Self::Other,
            None => Codec::of(bytes).map_or(Self::Unmarked, Self::Compressed),
        }
    }
}

/// False if bytes with this start hold no pickle whatever follows, so that they need not be inflated or
/// fetched. `is_whole` says that nothing follows.
pub(super) fn may_hold_pickles(start: &[u8], is_whole: bool) -> bool {
    let has_pickles_by_sign = match Container::of(start) {
        Container::Zip | Container::Compressed(_) | Container::Pickle => true,
        Container::Npy => !npy_format::Header::read(start).is_ok_and(|header| header.data_len().is_some()),
        Container::Json | Container::Other | Container::Unmarked => false,
    };
    let import = first_import(start);
    has_pickles_by_sign
        || container::is_tar(start)
        || import == Import::Found
        || (import == Import::Unknown && !is_whole)
}

#[derive(PartialEq, Eq)]
pub(super) enum Import {
    Found,
    None,
    /// The bytes end before one does.
    Unknown,
}

/// Whether bytes, taken as opcodes, get as far as an import or the mark of a protocol. Unlike evaluating
/// them, this takes no memory: raw data can be one opcode a million times over.
pub(super) fn first_import(bytes: &[u8]) -> Import {
    const TELLING: [Opcode; 7] = [
        Opcode::PROTO,
        Opcode::GLOBAL,
        Opcode::STACK_GLOBAL,
        Opcode::INST,
        Opcode::EXT1,
        Opcode::EXT2,
        Opcode::EXT4,
    ];
    for instruction in pickle_vm::instructions(bytes) {
        match instruction {
            // It takes its name from the stack, and is also the first byte of every npy file.
            Ok(first) if first.offset() == 0 && first.opcode() == Opcode::STACK_GLOBAL => break,
            Ok(instruction) if TELLING.contains(&instruction.opcode()) => return Import::Found,
            Err(error) if *error.kind() == PickleErrorKind::Truncated => return Import::Unknown,
            _ => {}
        }
    }
    Import::None
}
