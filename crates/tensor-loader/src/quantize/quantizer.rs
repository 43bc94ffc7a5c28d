//! What to quantize to.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

#[cfg(feature = "gguf")]
use model_layouts::mixtures::Mixture;

use crate::derive::quantize::compressed::{SCHEMES, Scheme};
#[cfg(feature = "gguf")]
use crate::derive::quantize::mixture::{self, Importance};
use crate::derive::quantize::{KEEP, Rules};
use crate::error::{bail, error};
use crate::{Error, Result};

/// What [`Weights::quantized`](crate::Weights::quantized) quantizes to. It parses from one of its
/// [`names`](Self::names): a mixture of llama.cpp, or a scheme of compressed-tensors.
///
/// ```
/// use tensor_loader::Quantizer;
///
/// let quantizer = "int4".parse::<Quantizer>()?.with_type("int8", |name| name.contains("down_proj"))?;
/// assert!(!quantizer.is_gguf());
/// # Ok::<(), tensor_loader::Error>(())
/// ```
#[derive(Clone)]
pub struct Quantizer {
    pub(super) target: Target,
    pub(super) rules: Rules,
    #[cfg(feature = "gguf")]
    pub(super) importance: Option<Arc<Importance>>,
}

#[derive(Clone, Copy)]
pub(super) enum Target {
    #[cfg(feature = "gguf")]
    Mixture(Mixture),
    Folder(&'static Scheme),
}

impl Quantizer {
    /// The names that parse. So do `Q3_K`, `Q4_K`, `Q5_K` and `MXFP4`, for the usual mixture of that type. Letter
    /// case matters only between `MXFP4` and `mxfp4`.
    pub fn names() -> impl Iterator<Item = &'static str> {
        let mut names = Vec::new();
        #[cfg(feature = "gguf")]
        names.extend(Mixture::ALL.iter().map(|mixture| mixture.name()));
        names.extend(SCHEMES.iter().map(Scheme::name));
        names.into_iter()
    }

    /// The one of its [`names`](Self::names).
    pub fn name(&self) -> &'static str {
        match self.target {
            #[cfg(feature = "gguf")]
            Target::Mixture(mixture) => mixture.name(),
            Target::Folder(scheme) => scheme.name(),
        }
    }

    /// Whether the result is saved as GGUF. If not, it is saved as a folder.
    pub fn is_gguf(&self) -> bool {
        !matches!(self.target, Target::Folder(_))
    }

    /// Gives another type to the weights whose names `matches`. The first call that matches decides, and each must
    /// decide for some weight. Norms and the other tensors that are always spared are not asked about.
    ///
    /// In a mixture, the names are llama.cpp's, and `type_name` is a type of GGUF such as `Q8_0` or `F16`. In a folder,
    /// it is another scheme. In both, `keep` leaves the weights as they are.
    ///
    /// # Errors
    ///
    /// If there is no such type.
    pub fn with_type(
        mut self,
        type_name: &str,
        matches: impl Fn(&str) -> bool + Send + Sync + 'static,
    ) -> Result<Self> {
        let mut known: Vec<_> = match self.target {
            #[cfg(feature = "gguf")]
            Target::Mixture(_) => mixture::type_names().collect(),
            Target::Folder(_) => SCHEMES.iter().map(Scheme::name).collect(),
        };
        known.push(KEEP);
        let Some(found) = known.iter().find(|known| known.eq_ignore_ascii_case(type_name)) else {
            bail!(
                InvalidArgument,
                "{type_name:?} is no type for a weight of {self}; there are {}",
                known.join(", ")
            );
        };
        self.rules.push(found, Arc::new(matches));
        Ok(self)
    }

    /// Weighs each column's error by the importance matrix in this file, as `llama-imatrix` writes it.
    ///
    /// # Errors
    ///
    /// If this is no mixture, or the file cannot be read or is no importance matrix.
    #[cfg(feature = "gguf")]
    pub fn with_importance(self, path: impl AsRef<std::path::Path>) -> Result<Self> {
        if !self.is_gguf() {
            bail!(InvalidArgument, "an importance matrix is for llama.cpp's mixtures, not for {self}");
        }
        let path = path.as_ref();
        let matrix = read_importance(path).map_err(|error| error.in_file(Some(path)))?;
        // The model will state it, and must not tell where its author keeps files.
        let file_name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self { importance: Some(Arc::new(Importance { file_name, matrix })), ..self })
    }
}

#[cfg(feature = "gguf")]
fn read_importance(path: &std::path::Path) -> Result<gguf_format::ImportanceMatrix> {
    /// That of a model with a trillion weights is a little longer than 1 GiB.
    const LONGEST: u64 = 4 << 30;
    let found = path.metadata()?;
    if !found.is_file() || found.len() > LONGEST {
        bail!(InvalidArgument, "an importance matrix is a file of at most 4 GiB");
    }
    gguf_format::ImportanceMatrix::parse(&std::fs::read(path)?).map_err(Error::malformed)
}

impl FromStr for Quantizer {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let target = Scheme::named(name).map(Target::Folder);
        #[cfg(feature = "gguf")]
        let target = target.or_else(|| Mixture::named(name).map(Target::Mixture));
        let target =
            target.or_else(|| Scheme::named(&name.to_lowercase()).map(Target::Folder)).ok_or_else(|| {
                error!(
                    InvalidArgument,
                    "{name:?} is no quantization; there are {}",
                    Vec::from_iter(Self::names()).join(", ")
                )
            })?;
        Ok(Self {
            target,
            rules: Rules::default(),
            #[cfg(feature = "gguf")]
            importance: None,
        })
    }
}

impl fmt::Display for Quantizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Quantizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Quantizer").field(&self.name()).finish_non_exhaustive()
    }
}
