//! Assembling a new model.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::io::Write;

use crate::detect::is_spec_name;
use crate::encode::{Encoder, check_name, check_variable};
use crate::model::{LATEST_VERSION, unresolved};
use crate::variable::Shape;
use crate::{DType, Element, Error, ErrorKind, Mode, Model, Result, Variable};

/// Collects variables and aliases, and writes them as a `model.bin` of version 6.
///
/// The data is borrowed until it is written. Names are sorted as the converter sorts them, so the order of the
/// calls does not matter. To run the model, the engine also needs a `config.json` and a vocabulary beside it.
///
/// ```
/// use ct2_format::{Model, Writer};
///
/// let mut writer = Writer::new("TransformerDecoderSpec", 8)?;
/// writer.add("decoder/num_heads", &[], &[8_i16])?;
/// writer.add("decoder/embeddings/weight", &[2, 2], &[1.0_f32, 2.0, 3.0, 4.0])?;
/// writer.alias("decoder/projection/weight", "decoder/embeddings/weight")?;
/// let mut bytes = Vec::new();
/// writer.write(&mut bytes)?;
///
/// assert_eq!(Model::parse(&bytes)?.variables().len(), 2);
/// # Ok::<(), ct2_format::Error>(())
/// ```
#[derive(Clone)]
pub struct Writer<'a> {
    spec: Box<str>,
    revision: u32,
    variables: BTreeMap<Box<str>, Tensor<'a>>,
    /// Each target is a variable, so that sorting cannot move an alias before its target.
    aliases: BTreeMap<Box<str>, Box<str>>,
}

#[derive(Clone)]
struct Tensor<'a> {
    dtype: DType,
    shape: Shape,
    data: Cow<'a, [u8]>,
}

impl<'a> Writer<'a> {
    /// Starts a model of an architecture that the engine knows by this name and revision.
    ///
    /// # Errors
    ///
    /// Unless `spec` is 1 to 255 printable ASCII characters, which is how readers recognize the format.
    pub fn new(spec: &str, revision: u32) -> Result<Self> {
        if !is_spec_name(spec) {
            let message = format!("the spec name {spec:?} is not 1 to 255 printable ASCII characters");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        Ok(Self { spec: spec.into(), revision, variables: BTreeMap::new(), aliases: BTreeMap::new() })
    }

    /// Adds a variable from its row-major values. An empty shape makes a scalar.
    ///
    /// # Errors
    ///
    /// As for [`add_bytes`](Self::add_bytes).
    pub fn add<T: Element>(&mut self, name: &str, shape: &[usize], values: &'a [T]) -> Result<&mut Self> {
        if cfg!(target_endian = "little") {
            return self.add_bytes(name, T::DTYPE, shape, bytemuck::cast_slice::<T, u8>(values));
        }
        let swapped: Vec<T> = values.iter().map(|value| value.little_endian()).collect();
        self.add_bytes(name, T::DTYPE, shape, bytemuck::cast_slice::<T, u8>(&swapped).to_vec())
    }

    /// Adds a variable from row-major, little-endian bytes, borrowed or owned.
    ///
    /// # Errors
    ///
    /// If the name is taken, the data does not match the shape, or the format cannot hold the variable: 4 GiB or
    /// more, a rank above 255, a name above 65,534 bytes or with a NUL.
    pub fn add_bytes(
        &mut self,
        name: &str,
        dtype: DType,
        shape: &[usize],
        data: impl Into<Cow<'a, [u8]>>,
    ) -> Result<&mut Self> {
        self.check_free(name)?;
        let (len, data) = (check_variable(name, dtype, shape)?, data.into());
        if data.len() != len {
            let message =
                format!("{dtype} of shape {shape:?} takes {len} bytes, but {} were given", data.len());
            return Err(Error::new(ErrorKind::InvalidArgument, message).in_variable(name));
        }
        self.variables.insert(name.into(), Tensor { dtype, shape: shape.into(), data });
        Ok(self)
    }

    /// Adds a second name for a variable or alias that was added before.
    ///
    /// # Errors
    ///
    /// If the name is taken or the format cannot hold it, or if there is no such target.
    pub fn alias(&mut self, name: &str, target: &str) -> Result<&mut Self> {
        self.check_free(name)?;
        check_name(name)?;
        let variable = self.aliases.get(target).map_or(target, |variable| variable);
        if !self.variables.contains_key(variable) {
            return Err(unresolved(name, target));
        }
        self.aliases.insert(name.into(), variable.into());
        Ok(self)
    }

    /// Writes the variables as they were given. `out` needs no buffer.
    ///
    /// # Errors
    ///
    /// If `out` fails.
    pub fn write(&self, out: impl Write) -> Result<()> {
        let model = self.model()?;
        let mut encoder = Encoder::start(out, model.version(), &model, model.variables().len())?;
        for variable in model.variables() {
            encoder.header(variable.name(), variable.dtype, variable.shape())?;
            encoder.bytes(variable.data)?;
        }
        encoder.finish(&model.aliases().map(|alias| (alias.name(), alias.target())).collect::<Vec<_>>())
    }

    /// Writes the variables converted to `mode`.
    ///
    /// # Errors
    ///
    /// As for [`Model::requantize`].
    pub fn write_quantized(&self, mode: Mode, out: impl Write) -> Result<()> {
        self.model()?.requantize(mode, out)
    }

    fn check_free(&self, name: &str) -> Result<()> {
        if self.variables.contains_key(name) || self.aliases.contains_key(name) {
            return Err(Error::new(ErrorKind::InvalidArgument, "the name is taken").in_variable(name));
        }
        Ok(())
    }

    fn model(&self) -> Result<Model<'_>> {
        let variables = self.variables.iter().map(|(name, Tensor { dtype, shape, data })| {
            let is_scalar = *dtype == DType::Float32 && shape.is_empty();
            let scalar = data.first_chunk().filter(|_| is_scalar).map(|bytes| f32::from_le_bytes(*bytes));
            Variable { name: name.clone(), dtype: *dtype, shape: shape.clone(), data, offset: 0, scalar }
        });
        let aliases = self.aliases.iter().map(|(name, target)| Ok((name.clone(), target.clone())));
        Model::new(LATEST_VERSION, self.spec.clone(), self.revision, variables.collect())
            .with_aliases(aliases)
    }
}

impl fmt::Debug for Writer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer")
            .field("spec", &self.spec)
            .field("revision", &self.revision)
            .field("variables", &self.variables.keys())
            .field("aliases", &self.aliases)
            .finish()
    }
}
