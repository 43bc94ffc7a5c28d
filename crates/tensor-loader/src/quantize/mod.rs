//! Quantizing: what to quantize to, the two steps, and what they cost.

mod quantizer;
mod report;

pub use self::quantizer::Quantizer;
use self::quantizer::Target;
pub use self::report::{LayerCost, QuantizationReport};
use crate::derive::quantize::{self, compressed};
use crate::error::bail;
use crate::{Layout, Result, Tensor, Weights};

impl Weights {
    /// The same model with its weights quantized, and settings that say so. Nothing is read before the tensors are.
    ///
    /// A mixture of llama.cpp takes the model to that layout, and is saved as GGUF. A scheme of compressed-tensors
    /// takes it to the Hub's, and is saved as a folder. `docs/quantizing.md` has the details.
    ///
    /// ```no_run
    /// use tensor_loader::{SaveOptions, Weights};
    ///
    /// let small = Weights::open("SmolLM2-135M")?.quantized("Q4_K_M".parse()?)?;
    /// SaveOptions::new().save_model("model.gguf", &small)?;
    /// let report = small.quantization_report().unwrap();
    /// println!("{:.2} bits per weight, error {:?}", report.bits_per_weight(), report.relative_error());
    /// # Ok::<(), tensor_loader::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the model is already quantized, its architecture is not known, or a weight's shape does not fit. A value
    /// that is NaN or infinite fails the read that meets it. Each message names the tensor.
    pub fn quantized(&self, quantizer: Quantizer) -> Result<Self> {
        quantize::require_real(self.catalog()).map_err(|error| self.here(error))?;
        match quantizer.target {
            #[cfg(feature = "gguf")]
            Target::Mixture(mixture) => self.in_layout(Layout::LlamaCpp)?.step(|catalog| {
                quantize::mixture::quantized(
                    catalog,
                    mixture,
                    &quantizer.rules,
                    quantizer.importance.as_deref(),
                )
            }),
            Target::Folder(scheme) => {
                let model = self.served()?.in_layout(Layout::Hub)?;
                model.step(|catalog| compressed::quantized(catalog, scheme, &quantizer.rules))
            }
        }
    }
}

impl Tensor {
    /// Its values as codes, for a runtime that quantizes as it loads. Nothing is read before the result is.
    ///
    /// A type of GGUF gives the bytes of its blocks, and a mixture means its main type. An importance matrix is
    /// looked up by the tensor's name. A scheme of compressed-tensors gives the codes, whose [`parts`](Self::parts)
    /// are the scales; read them in that order.
    ///
    /// ```
    /// # #[cfg(feature = "gguf")] {
    /// use tensor_loader::Tensor;
    ///
    /// let weight = Tensor::from_vec("w", vec![127f32; 4 * 64], &[4, 64])?;
    /// let blocks = weight.quantized("Q8_0".parse()?)?;
    /// assert_eq!(blocks.bytes()?.len(), 4 * 2 * 34);
    /// assert_eq!(blocks.dequantized()?.to_vec::<f32>()?, [127.0; 256]);
    /// # }
    /// # Ok::<(), tensor_loader::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If it holds no floats, or its shape does not fit: there is no fallback to another type. Also if `quantizer`
    /// has types for names, which are for a model. A value that is NaN or infinite fails the read that meets it.
    pub fn quantized(&self, quantizer: Quantizer) -> Result<Self> {
        if !quantizer.rules.is_empty() {
            bail!(InvalidArgument, "types for names are for a model; give a single tensor its own type");
        }
        match quantizer.target {
            #[cfg(feature = "gguf")]
            Target::Mixture(mixture) => {
                let importance = quantizer.importance.as_ref().and_then(|its| its.matrix.get(self.name()));
                quantize::in_blocks(self, mixture.main_type(), importance)
            }
            Target::Folder(scheme) => compressed::codes(self, scheme),
        }
    }
}
