//! What Keras would import or run while it rebuilds a model from its configuration.

use serde_json::{Map, Value};

use crate::Result;
use crate::catalog::{parse_json, without_bom};

/// Keras's own classes that hold code, or load it from elsewhere.
const RUN_CODE: &[&str] = &[
    "ClassMethod",
    "InstanceMethod",
    "InstanceProperty",
    "Lambda",
    "TFSMLayer",
    "TensorFlowOpLayer",
    "TorchModuleWrapper",
    "__lambda__",
];
/// These call the function of TensorFlow that they name.
const CALL_BY_NAME: &[&str] = &["SlicingOpLambda", "TFOpLambda"];
const ARITHMETIC: &[&str] = &["__operators__.", "linalg.", "math.", "nn."];
const SHAPING: &[&str] = &[
    "cast",
    "clip_by_value",
    "concat",
    "convert_to_tensor",
    "expand_dims",
    "gather",
    "pad",
    "reshape",
    "shape",
    "split",
    "squeeze",
    "stack",
    "tile",
    "transpose",
    "where",
];

/// The parts of Keras that only compute. Others, such as `keras.utils`, fetch files and change settings.
const PACKAGES: &[&str] = &[
    "activations",
    "constraints",
    "dtype_policies",
    "engine",
    "initializers",
    "layers",
    "losses",
    "metrics",
    "mixed_precision",
    "models",
    "ops",
    "optimizers",
    "quantizers",
    "regularizers",
];
const AT_THE_TOP: &[&str] = &["Function", "Model", "Sequential"];
/// The functions without an underscore that Keras says are from `builtins`. All of Python's own lack one too.
const ONE_WORD: &[&str] = &[
    "celu",
    "ctc",
    "dice",
    "elu",
    "exponential",
    "gelu",
    "glu",
    "hinge",
    "huber",
    "linear",
    "mish",
    "poisson",
    "relu",
    "relu6",
    "selu",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "softsign",
    "sparsemax",
    "squareplus",
    "swish",
    "tanh",
    "threshold",
    "tversky",
];

/// Whether JSON with this text, or this start, may describe a model.
pub(super) fn may_be_config(text: &[u8]) -> bool {
    let has = |word: &[u8]| text.windows(word.len()).any(|window| window == word);
    let is_escaped = || [br"\u005", br"\u006", br"\u007"].into_iter().any(|letter| has(letter));
    let is_json = without_bom(text).trim_ascii_start().starts_with(b"{") && !text.contains(&0);
    is_json && (has(b"\"class_name\"") || is_escaped())
}

/// The names in a configuration that are not known to be harmless.
pub(super) fn code(text: &[u8]) -> Result<Vec<String>> {
    let root = parse_json(text)?;
    let (mut found, mut pending) = (Vec::new(), vec![&root]);
    while let Some(value) = pending.pop() {
        match value {
            Value::Array(items) => pending.extend(items.iter().rev()),
            Value::Object(object) => {
                found.extend(suspect(object));
                pending.extend(object.values().rev());
            }
            _ => {}
        }
    }
    Ok(found)
}

fn suspect(object: &Map<String, Value>) -> Option<String> {
    let (class, config) = (object.get("class_name")?.as_str()?, object.get("config")?);
    let name = config.as_str().filter(|_| class == "function").unwrap_or(class);
    if RUN_CODE.contains(&name) {
        return Some(format!("keras.layers.{}", if name == "__lambda__" { "Lambda" } else { name }));
    }
    // This is how Keras 2 marks the bytecode of a function, also in the wrappers of recurrent cells.
    if config.as_object().into_iter().flatten().any(|(key, kind)| key.ends_with("_type") && kind == "lambda")
    {
        return Some(format!("keras.layers.{class}, which holds a lambda"));
    }
    if CALL_BY_NAME.contains(&class) {
        let function = config["function"].as_str().unwrap_or_default();
        let plain = function.trim_start_matches("compat.v1.");
        let is_known = SHAPING.contains(&plain) || ARITHMETIC.iter().any(|start| plain.starts_with(start));
        if !is_known {
            return Some(format!("tensorflow.{function}"));
        }
    }
    if config["vocabulary"].is_string() {
        return Some(format!("keras.layers.{class}, which reads its vocabulary from a path"));
    }
    // Without a module, a name is looked up among what Keras has and what its caller has registered.
    let module = object.get("module")?.as_str()?;
    (!is_harmless(module, name)).then(|| format!("{module}.{name}"))
}

fn is_harmless(module: &str, name: &str) -> bool {
    let mut path = module.split('.').filter(|part| !matches!(*part, "src" | "legacy"));
    match (path.next(), path.next()) {
        // A module also has the names that it imports, and those of classes start with a capital.
        (Some("keras" | "tf_keras"), Some(package)) => {
            let has_functions = matches!(package, "activations" | "losses" | "metrics" | "ops");
            PACKAGES.contains(&package) && (has_functions || name.starts_with(char::is_uppercase))
        }
        (Some("keras" | "tf_keras"), None) => AT_THE_TOP.contains(&name) || name.ends_with("Policy"),
        (Some("builtins"), None) => ONE_WORD.contains(&name) || name.contains('_') && !name.starts_with('_'),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::{code, may_be_config};

    #[test]
    fn only_what_is_known_to_compute_passes() {
        let found = |module: &str, class: &str, config: &str| {
            let text = format!(
                r#"{{"layers": [{{"module": {module}, "class_name": "{class}", "config": {config}}}]}}"#
            );
            assert!(may_be_config(text.as_bytes()));
            code(text.as_bytes()).unwrap().concat()
        };
        assert_eq!(found("\"keras.layers\"", "Dense", "{}"), "");
        assert_eq!(found("null", "Block", "{}"), "");
        assert_eq!(found("\"builtins\"", "function", "\"mean_squared_error\""), "");
        assert_eq!(found("null", "TFOpLambda", r#"{"function": "math.add"}"#), "");
        assert_eq!(found("null", "L\\u0061mbda", "{}"), "keras.layers.Lambda");
        assert_eq!(found("\"builtins\"", "function", "\"eval\""), "builtins.eval");
        assert_eq!(found("\"keras.utils\"", "get_file", "{}"), "keras.utils.get_file");
        assert_eq!(found("\"subprocess\"", "Popen", "{}"), "subprocess.Popen");
        assert_eq!(
            found("null", "TFOpLambda", r#"{"function": "io.write_file"}"#),
            "tensorflow.io.write_file"
        );
        assert_eq!(found("\"builtins\"", "function", "\"huber\""), "");
        assert_eq!(found("\"keras.layers\"", "function", "\"TFSMLayer\""), "keras.layers.TFSMLayer");
        assert!(found("null", "ResidualWrapper", r#"{"residual_fn_type": "lambda"}"#).contains("lambda"));
        assert!(found("\"keras.layers\"", "StringLookup", r#"{"vocabulary": "a"}"#).contains("path"));
    }
}
