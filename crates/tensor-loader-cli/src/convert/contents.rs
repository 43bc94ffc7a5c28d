//! Decides what goes into the target, and refuses to lose anything that the flags did not give up.

use anyhow::{Result, bail, ensure};
use tensor_loader::{DType, SaveFormat, Tensor, bare_codes};

use super::{Convert, rename};
use crate::failure::Failure;
use crate::output::text::{a_few, shortened};
use crate::selection::Selected;

const SKIP_HINT: &str = "--skip-unsupported leaves out what cannot be written";

pub(super) struct Contents {
    /// Not cast yet, so that the library can tell if a value is too large for the new type.
    pub(super) tensors: Vec<Tensor>,
    /// How the target will differ from the source.
    pub(super) notes: Vec<String>,
}

impl Contents {
    pub(super) fn choose(flags: &Convert, selected: &Selected, format: SaveFormat) -> Result<Self> {
        ensure!(!selected.is_all_filtered_out(), "no tensor matches --filter");
        let mut contents = Self { tensors: Vec::new(), notes: Vec::new() };
        contents.check_scales(flags, selected, format)?;
        contents.check_casts(flags, selected)?;
        contents.add_tensors(flags, selected, format)?;
        if !format.holds_several() && contents.tensors.len() > 1 {
            let several = format!("an {format} holds one tensor, not {}", contents.tensors.len());
            bail!(Failure::refusal(several).hint("--filter NAME picks one, and an npz holds them all"));
        }
        let unused = rename::apply(&flags.rename, &mut contents.tensors)?;
        contents.note("no name matches --rename", unused.into_iter());
        Ok(contents)
    }

    fn note<'n>(&mut self, what: &str, names: impl Iterator<Item = &'n str>) {
        let names = a_few(names);
        if !names.is_empty() {
            self.notes.push(format!("{what}: {names}"));
        }
    }

    fn add_tensors(&mut self, flags: &Convert, selected: &Selected, format: SaveFormat) -> Result<()> {
        if let Some(skipped) = selected.skipped().next().filter(|_| !flags.skip_unsupported) {
            let names = a_few(selected.skipped().map(|skipped| skipped.name()));
            bail!(
                Failure::refusal(format_args!("cannot read {names}: {}", skipped.reason())).hint(SKIP_HINT)
            );
        }
        let (mut unsupported, mut sparse) = (Vec::new(), Vec::new());
        for stored in &selected.tensors {
            let real = if flags.dequantize { stored.dequantized()? } else { stored.clone() };
            let tensor =
                real.cast(flags.dtype.filter(|_| real.dtype().is_float()).unwrap_or(real.dtype()))?;
            if !tensor.has_data() || !format.holds(&tensor) {
                ensure!(flags.skip_unsupported, refusal_of(&tensor, format));
                unsupported.push(stored.name());
                continue;
            }
            sparse.extend(stored.is_sparse().then(|| stored.name()));
            self.tensors.push(real);
        }
        unsupported.extend(selected.skipped().map(|skipped| skipped.name()));
        ensure!(!self.tensors.is_empty() || unsupported.is_empty(), "nothing is left that {format} can hold");
        self.note("left out as unsupported", unsupported.into_iter());
        self.note("sparse tensors written dense", sparse.into_iter());
        Ok(())
    }

    /// Codes and scales that are listed as plain floats would be cast as if they were weights.
    fn check_casts(&mut self, flags: &Convert, selected: &Selected) -> Result<()> {
        let Some(dtype) = flags.dtype.filter(|_| !flags.dequantize) else { return Ok(()) };
        // Layers that cannot be dequantized can still be copied.
        let mut layers = selected.weights.quantized_layers().unwrap_or_default();
        layers.retain(|layer| {
            !layer.stored()[0].is_quantized() && selected.get(layer.stored()[0].name()).is_some()
        });
        for layer in &layers {
            let codes = &layer.stored()[0];
            if codes.dtype().is_float() && codes.dtype() != dtype && codes.shape() != layer.shape() {
                let name = shortened(codes.name());
                let packed = Failure::refusal(format_args!(
                    "\"{name}\" holds packed codes, which a cast would destroy"
                ));
                bail!(packed.hint("--dequantize writes their real values"));
            }
        }
        self.note("still quantized, as --dequantize was not given", layers.iter().map(|layer| layer.name()));
        Ok(())
    }

    fn check_scales(&mut self, flags: &Convert, selected: &Selected, format: SaveFormat) -> Result<()> {
        let bare = bare_codes(&selected.tensors).into_iter().filter(|tensor| !format.keeps_scales(tensor));
        let bare = a_few(bare.map(Tensor::name));
        if bare.is_empty() || flags.dequantize {
            return Ok(());
        }
        if !flags.keep_integers {
            let lost =
                Failure::refusal(format_args!("the scales of quantized tensors would be lost: {bare}"));
            bail!(
                lost.hint("--dequantize writes their real values")
                    .hint("--keep-integers writes their bare integers")
            );
        }
        self.notes.push(format!("integers written without their scales: {bare}"));
        Ok(())
    }
}

fn refusal_of(tensor: &Tensor, format: SaveFormat) -> Failure {
    let (name, dtype) = (shortened(tensor.name()), tensor.dtype());
    if !tensor.has_data() {
        return Failure::refusal(format_args!("\"{name}\" is a meta tensor, which has no data"))
            .hint(SKIP_HINT);
    }
    let mut refusal = Failure::refusal(format_args!("{format} cannot hold \"{name}\", which is {dtype}"));
    if dtype.is_float() {
        refusal = refusal.hint(format!("--dtype {} casts it", DType::Float32));
    }
    if let Some(able) = SaveFormat::ALL.iter().find(|format| format.supports(dtype)) {
        refusal = refusal.hint(format!("--format {able} holds it"));
    }
    refusal.hint(SKIP_HINT)
}
