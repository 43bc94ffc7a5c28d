//! The schemes of compressed-tensors that need no calibration, and their settings.

use serde_json::{Value, json};

use crate::error::error;
use crate::kernels::quantize::{Levels, Scaling};
use crate::view::WHOLE;
use crate::view::encoded::ScaledForm;
use crate::{DType, Result, Tensor};

#[derive(Debug, PartialEq)]
pub(crate) struct Scheme {
    pub(super) form: ScaledForm,
    /// The name of its group in the settings: that of llm-compressor's preset.
    preset: &'static str,
    format: &'static str,
}

const fn scheme(
    name: &'static str,
    preset: &'static str,
    levels: Levels,
    group: [usize; 2],
    scaling: Scaling,
) -> Scheme {
    let (dtype, format) = match (levels, scaling) {
        (Levels::E4M3, _) => (DType::Float8E4M3Fn, "float-quantized"),
        (Levels::Int8, _) => (DType::Int8, "int-quantized"),
        (Levels::Int4, _) => (DType::Int32, "pack-quantized"),
        (Levels::E2M1, Scaling::TwoLevel) => (DType::UInt8, "nvfp4-pack-quantized"),
        (Levels::E2M1, _) => (DType::UInt8, "mxfp4-pack-quantized"),
    };
    Scheme { form: ScaledForm { name, levels, scaling, group, dtype }, preset, format }
}

pub(crate) const SCHEMES: &[Scheme] = &[
    scheme("fp8", "FP8_DYNAMIC", Levels::E4M3, [1, WHOLE], Scaling::Plain),
    scheme("fp8-block", "FP8_BLOCK", Levels::E4M3, [128, 128], Scaling::Plain),
    scheme("int8", "W8A8", Levels::Int8, [1, WHOLE], Scaling::Plain),
    scheme("int4", "W4A16", Levels::Int4, [1, 128], Scaling::Plain),
    scheme("int4-g64", "W4A16_G64", Levels::Int4, [1, 64], Scaling::Plain),
    scheme("int4-g32", "W4A16_G32", Levels::Int4, [1, 32], Scaling::Plain),
    scheme("nvfp4", "NVFP4A16", Levels::E2M1, [1, 16], Scaling::TwoLevel),
    scheme("mxfp4", "MXFP4A16", Levels::E2M1, [1, 32], Scaling::Exponent),
];

/// The release of compressed-tensors whose settings these are.
const VERSION: &str = "0.20.1";
/// transformers takes the scheme of experts from the group that has such a pattern, and otherwise from the first.
const EXPERTS: &str = r"re:.*\.experts\.\d+\..*";

impl Scheme {
    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        SCHEMES.iter().find(|scheme| scheme.name() == name)
    }

    pub(crate) fn name(&self) -> &'static str {
        self.form.name
    }

    /// One with smaller groups of the same codes, which rows of `columns` fit.
    pub(super) fn finer_for(&self, columns: usize) -> Option<&'static Self> {
        let fits = |scheme: &Self| columns.is_multiple_of(scheme.form.group[1]);
        SCHEMES.iter().find(|other| {
            other.format == self.format && self.form.levels.bits() == 4 && !fits(self) && fits(other)
        })
    }

    /// A block may end short, but runtimes cut the activations that meet it into whole groups.
    pub(super) fn require_servable(&self, weight: &Tensor) -> Result<()> {
        match (self.form.group, weight.shape()) {
            ([height, width], &[_, columns]) if height > 1 && !columns.is_multiple_of(width) => Err(weight.here(error!(
                InvalidArgument,
                "its rows of {columns} are no multiple of {}'s groups of {width} activations; fp8 fits them",
                self.name()
            ))),
            _ => Ok(()),
        }
    }

    fn group(&self, targets: &[String]) -> Value {
        let ScaledForm { levels, scaling, group, .. } = self.form;
        let numbers = |dynamic: bool, strategy: &str, group_size: Option<usize>| {
            json!({
                "dynamic": dynamic,
                "group_size": group_size,
                "num_bits": levels.bits(),
                "strategy": strategy,
                "symmetric": true,
                "type": if matches!(levels, Levels::Int8 | Levels::Int4) { "int" } else { "float" },
            })
        };
        // Weights of 8 bits meet activations of 8 bits, which the runtime scales as they come.
        let (mut weights, inputs) = match (group, scaling) {
            ([1, WHOLE], _) => (numbers(false, "channel", None), numbers(true, "token", None)),
            ([1, width], Scaling::TwoLevel) => (numbers(false, "tensor_group", Some(width)), Value::Null),
            ([1, width], _) => (numbers(false, "group", Some(width)), Value::Null),
            ([_, width], _) => (numbers(false, "block", None), numbers(true, "group", Some(width))),
        };
        if group[0] > 1 {
            weights["block_structure"] = json!(group);
        }
        if scaling != Scaling::Plain {
            weights["scale_dtype"] = format!("torch.{}", scaling.dtype(DType::Float32)).into();
        }
        json!({
            "format": self.format,
            "input_activations": inputs,
            "output_activations": null,
            "targets": targets,
            "weights": weights,
        })
    }
}

/// The text of `quantization_config`. `main` takes every linear layer that is not `ignored`, nor among `others`.
pub(super) fn settings(
    main: &Scheme,
    others: &[(&Scheme, Vec<String>)],
    of_experts: Option<&Scheme>,
    ignored: &[String],
) -> String {
    let group = |scheme: &Scheme, mut targets: Vec<String>| {
        targets.extend((of_experts == Some(scheme)).then(|| EXPERTS.into()));
        (scheme.preset.to_owned(), scheme.group(&targets))
    };
    let mut groups = serde_json::Map::new();
    groups.extend(others.iter().map(|(scheme, layers)| group(scheme, layers.clone())));
    groups.extend([group(main, vec!["Linear".into()])]);
    let is_uniform = others.iter().all(|(scheme, _)| scheme.format == main.format);
    let settings = json!({
        "config_groups": groups,
        "format": if is_uniform { main.format } else { "mixed-precision" },
        "ignore": ignored,
        "kv_cache_scheme": null,
        "quant_method": "compressed-tensors",
        "quantization_status": "compressed",
        "version": VERSION,
    });
    format!("{settings:#}").replace('\n', "\n  ")
}
