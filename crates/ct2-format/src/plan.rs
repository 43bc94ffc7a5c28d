//! Deciding what a requantized file holds. Every refusal happens here, before a byte is written.

use std::borrow::Cow;
use std::ptr;

use foldhash::HashSet;

use crate::dequantize::Values;
use crate::encode::check_variable;
use crate::model::{Companion, FIRST_WITH_SPEC, FIRST_WITH_TYPE_IDS};
use crate::{DType, Error, ErrorKind, Mode, Model, Quantization, Result, Variable};

pub(crate) struct Plan<'m> {
    pub(crate) version: u32,
    /// Sorted bytewise by name, as the converter does.
    pub(crate) outputs: Vec<Output<'m>>,
    /// In the source's order, where each target comes before its aliases. The converter's are sorted already.
    pub(crate) aliases: Vec<(&'m str, &'m str)>,
}

/// One variable of the new file.
pub(crate) struct Output<'m> {
    pub(crate) name: Cow<'m, str>,
    pub(crate) dtype: DType,
    pub(crate) shape: &'m [usize],
    pub(crate) source: Values<'m>,
    pub(crate) step: Step,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Step {
    Copy,
    Cast,
    Quantize,
    /// The scales of the source, once it is quantized to this type.
    Scales(DType),
}

impl<'m> Plan<'m> {
    pub(crate) fn new(model: &'m Model<'_>, mode: Mode) -> Result<Self> {
        if let Some(name) = model.repeated_name() {
            return Err(refusal(name, "the name occurs twice, so the model cannot be requantized"));
        }
        if model.spec().starts_with("Drama3") {
            let message =
                "a Drama3 model cannot be requantized: its config.json records the type of its matrices";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }

        let in_use = scales_in_use(model);
        let outputs = model.variables().iter().map(|variable| convert(model, variable, mode, &in_use));
        let mut outputs = outputs.collect::<Result<Vec<_>>>()?;
        let obsolete = obsolete_scales(model, &outputs)?;
        outputs.retain(|output| !obsolete.contains(&*output.name));
        let quantized = outputs.iter().filter(|output| output.step == Step::Quantize);
        let scales = quantized.map(|weight| scales_of(model, weight)).collect::<Result<Vec<_>>>()?;
        outputs.extend(scales);
        outputs.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        for output in &outputs {
            check_variable(&output.name, output.dtype, output.shape)?;
        }

        let aliases = model.aliases().map(|alias| (alias.name(), alias.target()));
        let aliases: Vec<_> = aliases.filter(|(name, _)| !obsolete.contains(*name)).collect();
        if let Some((name, target)) = aliases.iter().find(|(_, target)| obsolete.contains(*target)) {
            return Err(refusal(
                name,
                &format!("it is an alias of the scale {target:?}, which would change"),
            ));
        }
        Ok(Self { version: version_for(model, &outputs)?, outputs, aliases })
    }
}

fn convert<'m>(
    model: &'m Model<'_>,
    variable: &'m Variable<'_>,
    mode: Mode,
    scales: &HashSet<&str>,
) -> Result<Output<'m>> {
    let name = variable.name();
    if variable.dtype == DType::Int32 && model.companion(name, Companion::Zero).is_some() {
        return Err(refusal(name, "AWQ weights cannot be requantized"));
    }
    let quantization = model.quantization(name, None)?;
    let is_float_tensor = variable.dtype.is_float() && !variable.shape.is_empty();
    let dtype = if quantization.is_some() || (is_float_tensor && model.is_weight(variable)) {
        mode.weight_type()
    } else if is_float_tensor && !scales.contains(name) {
        mode.float_type().unwrap_or(variable.dtype)
    } else {
        variable.dtype
    };
    let step = match dtype {
        _ if dtype == variable.dtype => Step::Copy,
        _ if dtype.is_float() => Step::Cast,
        _ => Step::Quantize,
    };
    Ok(Output {
        name: name.into(),
        dtype,
        shape: variable.shape(),
        source: Values { variable, quantization },
        step,
    })
}

/// Scales stay `float32` in every mode. The suffix alone does not tell: some options and norms have it too.
fn scales_in_use<'m>(model: &'m Model<'_>) -> HashSet<&'m str> {
    let names = model.variables().iter().map(Variable::name).chain(model.aliases().map(|alias| alias.name()));
    // Many aliases may share one scale with a long name, which must not be hashed for each of them.
    let mut seen = HashSet::default();
    names
        .filter_map(|name| match model.quantization(name, None) {
            Ok(Some(Quantization::Rows { scale })) if seen.insert(ptr::from_ref(scale)) => Some(scale.name()),
            _ => None,
        })
        .collect()
}

/// The names of the scales that go away with the integers they belong to.
fn obsolete_scales(model: &Model<'_>, outputs: &[Output<'_>]) -> Result<HashSet<String>> {
    let (mut obsolete, mut rescaled) = (HashSet::default(), HashSet::default());
    for Output { name, source, step, .. } in outputs.iter().filter(|output| output.step != Step::Copy) {
        if source.quantization.is_some() {
            obsolete.insert(Companion::Scale.name_for(name));
        }
        if source.quantization.is_some() || *step == Step::Quantize {
            rescaled.insert(ptr::from_ref(source.variable));
        }
    }

    // An alias will take its target's new scale, so it must not have had another one.
    for alias in model.aliases().filter(|alias| rescaled.contains(&ptr::from_ref(alias.variable()))) {
        let scale = |name| model.companion(name, Companion::Scale).map(ptr::from_ref);
        if scale(alias.name()) != scale(alias.target()) {
            return Err(refusal(alias.name(), "it is an alias with a scale of its own, which would be lost"));
        }
        obsolete.insert(Companion::Scale.name_for(alias.name()));
    }
    Ok(obsolete)
}

fn scales_of<'m>(model: &Model<'_>, weight: &Output<'m>) -> Result<Output<'m>> {
    let name = Companion::Scale.name_for(&weight.name);
    if weight.source.quantization.is_none() && model.get(&name).is_some() {
        return Err(refusal(&weight.name, &format!("its scale needs the name {name:?}, which is taken")));
    }
    // The converter fails on these too, and a few bytes of header could ask for gigabytes of scales.
    if weight.source.variable.row_len() == 0 {
        return Err(refusal(&weight.name, "its rows are empty, so it cannot be quantized"));
    }
    let shape = if weight.dtype == DType::Int8 { &weight.shape[..1] } else { &[] };
    let step = Step::Scales(weight.dtype);
    Ok(Output { name: name.into(), dtype: DType::Float32, shape, source: weight.source, step })
}

/// The source's version, which tells the engine where to find the model's options. Versions 2 to 4 differ only in
/// what the container can hold, so 2 and 3 may become 4.
fn version_for(model: &Model<'_>, outputs: &[Output<'_>]) -> Result<u32> {
    match outputs.iter().find(|output| DType::from_width(output.dtype.size()) != Some(output.dtype)) {
        None => Ok(model.version()),
        Some(_) if model.version() >= FIRST_WITH_SPEC => Ok(model.version().max(FIRST_WITH_TYPE_IDS)),
        Some(Output { name, dtype, .. }) => {
            Err(refusal(name, &format!("binary version 1 cannot hold {dtype}, only float32, int16 and int8")))
        }
    }
}

fn refusal(name: &str, reason: &str) -> Error {
    Error::new(ErrorKind::Unsupported, reason).in_variable(name)
}
