//! The experts that transformers stacks as it loads them. It decodes them by rules of its own, all in one scheme.

use super::Scheme;
use crate::error::error;
use crate::kernels::quantize::{Levels, Scaling};
use crate::{Notice, Result, Tensor};

/// The name of each of their weights, and its scheme unless it is kept.
#[derive(Default)]
pub(super) struct Experts(Vec<(String, Option<&'static Scheme>)>);

/// transformers 5.27 leaves out the global scale, and reports nothing.
fn is_misread(scheme: &Scheme) -> bool {
    scheme.form.scaling == Scaling::TwoLevel
}

impl Experts {
    /// `is_named` if a pattern gave the scheme, which is how to ask for one that only vLLM reads.
    pub(super) fn add(
        &mut self,
        weight: &Tensor,
        scheme: Option<&'static Scheme>,
        is_named: bool,
    ) -> Result<()> {
        if let Some(name) = scheme.filter(|scheme| !is_named && is_misread(scheme)).map(Scheme::name) {
            return Err(weight.here(error!(
                Unsupported,
                "transformers would compute wrong values from experts in {name}; give the pattern `experts` the \
                 type mxfp4, or {name} if only vLLM is to load them"
            )));
        }
        self.0.push((weight.name().to_owned(), scheme));
        Ok(())
    }

    fn are_alike(&self) -> bool {
        self.0.windows(2).all(|pair| pair[0].1 == pair[1].1)
    }

    /// The one that all of them have.
    pub(super) fn scheme(&self) -> Option<&'static Scheme> {
        self.0.first()?.1.filter(|_| self.are_alike())
    }

    /// `others` are the schemes of all quantized layers.
    pub(super) fn caution<'s>(&self, mut others: impl Iterator<Item = &'s Scheme>) -> Option<Notice> {
        let why = match self.scheme() {
            _ if !self.are_alike() => "transformers cannot load experts of different types",
            Some(scheme) if is_misread(scheme) => "transformers computes wrong values from experts in nvfp4",
            Some(scheme) if matches!(scheme.name(), "fp8-block" | "int8") => {
                "transformers fails on experts in fp8-block or int8"
            }
            None if others.any(|scheme| scheme.form.levels != Levels::E4M3) => {
                "transformers loads kept experts only beside 8-bit floats"
            }
            _ => return None,
        };
        Notice::about(&format!("only for vLLM, as {why}"), self.0.iter().map(|(name, _)| name))
    }
}
