//! Which tensors of a model a format takes. None is lost unless the caller has given it up.

use std::cell::LazyCell;

use foldhash::HashMap;

use super::formats::SaveFormat;
use super::options::SaveOptions;
use crate::catalog::KeyPath;
use crate::error::error;
use crate::{DType, Error, Notice, Remedy, Result, Skipped, Tensor, Weights, bare_codes};

pub(super) struct Contents {
    /// Each has data, and a type that the format holds.
    pub(super) tensors: Vec<Tensor>,
    pub(super) notices: Vec<Notice>,
}

impl Contents {
    pub(super) fn of(options: &SaveOptions, format: SaveFormat, model: &Weights) -> Result<Self> {
        let (writer, mut notices) = (format.writer()?, Vec::new());
        // A format can take back what it was read from, even without knowing what that means.
        let is_copied = |skipped: &&Skipped| {
            skipped.stored.is_some() && format.as_read() == model.format() && !options.skip_unsupported
        };
        let (copied, lost): (Vec<_>, Vec<_>) = model.skipped().iter().partition(is_copied);
        let mut unsupported: Vec<_> = lost.iter().map(|skipped| skipped.name().to_owned()).collect();
        if let Some(skipped) = lost.first().filter(|_| !options.skip_unsupported) {
            let refusal =
                error!(Unsupported, "{}: {}", listed("cannot read", &unsupported), skipped.reason());
            return Err(refusal.with_remedies([Remedy::SkipUnsupported]));
        }
        let mut tensors = with_copies(model, &copied);
        notices.extend(Notice::about(
            "copied, although their types are unknown",
            copied.iter().map(|its| its.name()),
        ));
        notices.extend(check_scales(options, format, &tensors)?);
        let is_held = |tensor: &Tensor| writer.holds(tensor) || writer.takes_back(tensor, model);
        for unfit in tensors.extract_if(.., |tensor| !tensor.has_data() || !is_held(tensor)) {
            if !options.skip_unsupported {
                return Err(refusal_of(&unfit, format));
            }
            unsupported.push(unfit.name().to_owned());
        }
        // Dropping one part of a layer would leave its codes bare.
        if !unsupported.is_empty() && notices.is_empty() {
            notices.extend(check_scales(options, format, &tensors)?);
        }
        if tensors.is_empty() && !unsupported.is_empty() {
            return Err(error!(InvalidArgument, "nothing is left that {format} can hold"));
        }
        if !writer.holds_several() && tensors.len() > 1 {
            let refusal = error!(InvalidArgument, "an {format} holds one tensor, not {}", tensors.len());
            return Err(refusal.with_remedies([Remedy::Filter, Remedy::Format(crate::Format::Npz)]));
        }

        let mut widened = Vec::new();
        for tensor in &mut tensors {
            let original =
                tensor.entry().array.unrounded().filter(|original| original.view.dtype() != tensor.dtype());
            if let Some(original) =
                original.filter(|original| writer.needs_unrounded(tensor.name(), original, model))
            {
                widened.push(tensor.name().to_owned());
                *tensor = tensor.with_array(Ok(original.clone()))?;
            }
        }
        let such = |is: &dyn Fn(&Tensor) -> bool| {
            tensors.iter().filter(|tensor| is(tensor)).map(Tensor::name).collect::<Vec<_>>()
        };
        let changes = [
            Notice::about("left out as unsupported", unsupported),
            Notice::about("not cast, as the model would not run", widened),
            Notice::about("sparse tensors written dense", such(&Tensor::is_sparse)),
            Notice::about(
                "dates and durations written without their unit",
                such(&|tensor| tensor.time_type().is_some() && !writer.keeps_times()),
            ),
        ];
        notices.extend(changes.into_iter().flatten());
        check_names_and_shapes(options, format, model, &tensors)?;
        Ok(Self { tensors, notices })
    }
}

/// The model's tensors, with the bytes of each of `copied` where that lay among them.
fn with_copies(model: &Weights, copied: &[&Skipped]) -> Vec<Tensor> {
    let (mut own, mut all, mut taken) = (model.tensors(), Vec::new(), 0);
    for (skipped, stored) in copied.iter().filter_map(|skipped| Some((skipped, skipped.stored.as_ref()?))) {
        all.extend(own.by_ref().take(stored.after.saturating_sub(taken)));
        taken = taken.max(stored.after);
        let mut path = KeyPath::default();
        path.push(skipped.name());
        all.push(Tensor::named(&model.catalog().table.context, &path, stored.bytes.clone()));
    }
    all.extend(own);
    all
}

fn listed(what: &str, names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    Notice::about(what, names).map(|notice| notice.to_string()).unwrap_or_default()
}

fn check_scales(options: &SaveOptions, format: SaveFormat, tensors: &[Tensor]) -> Result<Option<Notice>> {
    let mut bare = bare_codes(tensors);
    let by_name =
        LazyCell::new(|| tensors.iter().map(|tensor| (tensor.name(), tensor)).collect::<HashMap<_, _>>());
    // A reader finds it by its name.
    let lacks_second_scale = |tensor: &Tensor| {
        let beside = || by_name.get(&*format!("{}.scale", tensor.name().strip_suffix(".weight")?))?.storage();
        tensor.blocks().is_some_and(|blocks| blocks.scale().is_some())
            && beside().is_none_or(|storage| Some(storage) != tensor.parts()[0].storage())
    };
    bare.retain(|tensor| !format.keeps_scales(tensor) || lacks_second_scale(tensor));
    let names = bare.iter().map(|tensor| tensor.name());
    if bare.is_empty() || options.keep_integers {
        return Ok(Notice::about("integers written without their scales", names));
    }
    let lost =
        listed("the scales of quantized tensors would be lost, unless they are dequantized first", names);
    Err(error!(InvalidArgument, "{lost}").with_remedies([Remedy::Dequantize, Remedy::KeepIntegers]))
}

fn refusal_of(tensor: &Tensor, format: SaveFormat) -> Error {
    let dtype = tensor.dtype();
    if let Err(no_data) = tensor.view().require_data() {
        return tensor.here(no_data).with_remedies([Remedy::SkipUnsupported]);
    }
    let remedies = [
        (dtype.is_float() && !tensor.is_quantized()).then_some(Remedy::Cast(DType::Float32)),
        tensor.is_quantized().then_some(Remedy::Dequantize),
        SaveFormat::ALL.iter().find(|other| other.supports(dtype)).map(|able| Remedy::Format(able.as_read())),
        Some(Remedy::SkipUnsupported),
    ];
    let name: String = tensor.name().chars().take(200).collect();
    error!(WrongType, "{format} cannot hold {name:?}, which is {dtype}")
        .with_remedies(remedies.into_iter().flatten())
}

fn check_names_and_shapes(
    options: &SaveOptions,
    format: SaveFormat,
    model: &Weights,
    tensors: &[Tensor],
) -> Result<()> {
    let writer = format.writer()?;
    for tensor in tensors {
        // Only an empty tensor can have such a shape, which the readers of every format refuse.
        let extent = |bytes: i64, &len: &usize| bytes.checked_mul(i64::try_from(len.max(1)).ok()?);
        if tensor.shape().iter().try_fold(tensor.dtype().size() as i64, extent).is_none() {
            return Err(tensor.here(error!(InvalidArgument, "its shape is too large for {format}")));
        }
    }
    for (name, value) in options.metadata.iter() {
        if !writer.holds_metadata(value) {
            return Err(error!(InvalidArgument, "{format} cannot hold the metadata {name:?}"));
        }
        if writer.mixes_metadata_with_tensors() && model.get(name).is_some() {
            return Err(error!(InvalidArgument, "{name:?} names both a tensor and a piece of metadata"));
        }
    }
    Ok(())
}
