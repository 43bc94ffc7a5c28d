//! The Python names that only build data.

use crate::DType;

const EXACT: &[(&str, &[&str])] = &[
    ("_codecs", &["encode"]),
    ("accelerate.utils.dataclasses", &["DistributedType"]),
    ("argparse", &["Namespace"]),
    (
        "builtins",
        &[
            "bool",
            "bytearray",
            "bytes",
            "complex",
            "dict",
            "Ellipsis",
            "float",
            "frozenset",
            "int",
            "list",
            "long",
            "object",
            "range",
            "set",
            "slice",
            "str",
            "tuple",
            "unicode",
            "xrange",
        ],
    ),
    ("collections", &["Counter", "OrderedDict", "defaultdict", "deque"]),
    ("copyreg", &["_reconstructor"]),
    ("datetime", &["date", "datetime", "time", "timedelta", "timezone"]),
    ("decimal", &["Decimal"]),
    ("fractions", &["Fraction"]),
    ("joblib.numpy_pickle", &["NumpyArrayWrapper"]),
    ("numpy", &["dtype", "matrix", "ndarray"]),
    ("numpy._core.multiarray", &["_reconstruct", "scalar"]),
    ("numpy._core.numeric", &["_frombuffer"]),
    ("numpy.core.multiarray", &["_reconstruct", "scalar"]),
    ("numpy.core.numeric", &["_frombuffer"]),
    ("pathlib", &["PosixPath", "PurePosixPath", "PureWindowsPath", "WindowsPath"]),
    (
        "torch",
        &[
            "Size",
            "Tensor",
            "device",
            "per_channel_affine",
            "per_channel_affine_float_qparams",
            "per_tensor_affine",
            "qint32",
            "qint8",
            "quint2x4",
            "quint4x2",
            "quint8",
        ],
    ),
    ("torch._tensor", &["_rebuild_from_type", "_rebuild_from_type_v2"]),
    (
        "torch._utils",
        &[
            "_rebuild_device_tensor_from_cpu_tensor",
            "_rebuild_device_tensor_from_numpy",
            "_rebuild_meta_tensor_no_storage",
            "_rebuild_nested_tensor",
            "_rebuild_parameter",
            "_rebuild_parameter_with_state",
            "_rebuild_qtensor",
            "_rebuild_sparse_csr_tensor",
            "_rebuild_sparse_tensor",
            "_rebuild_tensor",
            "_rebuild_tensor_v2",
            "_rebuild_tensor_v3",
            "_rebuild_wrapper_subclass",
        ],
    ),
    ("torch.distributed.checkpoint.filesystem", &["_StorageInfo"]),
    (
        "torch.distributed.checkpoint.metadata",
        &[
            "BytesStorageMetadata",
            "ChunkStorageMetadata",
            "Metadata",
            "MetadataIndex",
            "StorageMeta",
            "TensorProperties",
            "TensorStorageMetadata",
            "_MEM_FORMAT_ENCODING",
        ],
    ),
    (
        "torch.jit._pickle",
        &["build_boollist", "build_doublelist", "build_intlist", "build_tensorlist", "restore_type_tag"],
    ),
    ("torch.nn.parameter", &["Parameter"]),
    ("torch.serialization", &["_get_layout"]),
    // `_load_from_bytes` unpickles its argument, which the scan therefore insists on seeing.
    ("torch.storage", &["TypedStorage", "UntypedStorage", "_load_from_bytes"]),
    // Enums. Calling one looks up a member.
    ("transformers.debug_utils", &["DebugOption"]),
    (
        "transformers.trainer_utils",
        &["FSDPOption", "HubStrategy", "IntervalStrategy", "SaveStrategy", "SchedulerType"],
    ),
    ("transformers.training_args", &["OptimizerNames"]),
    ("types", &["SimpleNamespace"]),
];

/// The module must be spelled as in Python 3.
pub(super) fn is_harmless(module: &str, name: &str) -> bool {
    if EXACT.iter().any(|(listed, names)| *listed == module && names.contains(&name)) {
        return true;
    }
    // A dotted name can reach any module that this one has imported.
    let is_class = name.starts_with(|first: char| first.is_ascii_uppercase())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric());
    match module.strip_prefix("torch.nn.modules.") {
        Some(layers) => is_class && LAYER_MODULES.contains(&layers),
        None if matches!(module, "torch" | "torch.cuda") => {
            DType::named(name).is_some()
                || (is_class && (name.ends_with("Storage") || name.ends_with("Tensor")))
        }
        None => false,
    }
}

const LAYER_MODULES: &[&str] = &[
    "activation",
    "adaptive",
    "batchnorm",
    "channelshuffle",
    "container",
    "conv",
    "distance",
    "dropout",
    "flatten",
    "fold",
    "instancenorm",
    "linear",
    "loss",
    "module",
    "normalization",
    "padding",
    "pixelshuffle",
    "pooling",
    "rnn",
    "sparse",
    "transformer",
    "upsampling",
];
