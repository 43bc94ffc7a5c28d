//! CTranslate2 models.

use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;

use ct2_format::{Awq, Outline, Variable};
use foldhash::HashMap;

use super::open::Surroundings;
use crate::catalog::{Array, Builder};
use crate::context::Context;
use crate::error::error;
use crate::source::{Region, Storage, parse_stream};
use crate::view::{self, Quantization, View};
use crate::{DType, Error, ErrorKind, Limit, Result, Value};

pub(super) fn read(
    builder: &mut Builder,
    file: &Region,
    surroundings: &mut Surroundings<'_, '_>,
) -> Result<()> {
    let headers = Metered { headers: file.reader(), payer: (!file.is_input()).then(|| file.context()) };
    let parse = |headers: &mut _| Outline::parse(headers, file.len());
    let model = file.scattered(|| parse_stream(headers, parse))?.map_err(convert_error)?;
    for (name, value) in [
        ("binary_version", Value::Int(model.version().into())),
        ("spec", Value::Str(model.spec().to_owned())),
        ("revision", Value::Int(model.revision().into())),
    ] {
        builder.under(name, |builder| builder.add_metadata(value))?;
    }

    let is_packed =
        |variable: &Variable<'_>| variable.dtype() == ct2_format::DType::Int32 && variable.shape().len() == 2;
    let awq = if model.variables().iter().any(is_packed) { read_config(surroundings) } else { Ok(None) };
    if let Err(error) = &awq
        && error.kind() == ErrorKind::Io
    {
        return Err(error.clone());
    }
    let views = model.variables().iter().map(|variable| Ok((variable.offset(), view(file, variable)?)));
    let reader = Reader { model: &model, file, awq, views: views.collect::<Result<_>>()? };
    for variable in model.variables() {
        builder
            .under(variable.name(), |builder| builder.add_tensor(reader.array(variable.name(), variable)))?;
    }
    for alias in model.aliases() {
        builder.under(alias.name(), |builder| {
            builder.add_alias(alias.target())?;
            builder.add_tensor(reader.array(alias.name(), alias.variable()))
        })?;
    }
    let len = file.len() - model.end();
    if !file.after(model.end())?.is_blank()? {
        builder
            .under("#2", |builder| builder.skip(format_args!("{len} bytes follow the end of the model")))?;
    }
    Ok(())
}

/// Pays for headers as they are parsed, since inflated bytes can hold millions.
struct Metered<'c, R> {
    headers: R,
    payer: Option<&'c Arc<Context>>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.payer
            .map_or(Ok(()), |payer| payer.charge(Limit::Steps, out.len() / 2))
            .map_err(io::Error::other)?;
        self.headers.read(out)
    }
}

impl<R: Seek> Seek for Metered<'_, R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.headers.seek(to)
    }
}

pub(crate) fn convert_error(cause: ct2_format::Error) -> Error {
    match cause.kind() {
        ct2_format::ErrorKind::UnsupportedVersion | ct2_format::ErrorKind::Unsupported => {
            Error::new(ErrorKind::Unsupported, cause)
        }
        ct2_format::ErrorKind::OutOfMemory => Error::new(ErrorKind::OutOfMemory, cause),
        _ => Error::malformed(cause),
    }
}

fn read_config(surroundings: &mut Surroundings<'_, '_>) -> Result<Option<Awq>> {
    let Some(mut folder) = surroundings.folder()? else { return Ok(None) };
    let Some(config) = folder.read_if_present(crate::hub::CONFIG)? else { return Ok(None) };
    config.context().charge_header(config.len() as u64)?;
    Awq::from_config(&config).map_err(convert_error)
}

fn view(file: &Region, variable: &Variable<'_>) -> Result<View> {
    let dtype = match variable.dtype() {
        ct2_format::DType::Float32 => DType::Float32,
        ct2_format::DType::Float16 => DType::Float16,
        ct2_format::DType::BFloat16 => DType::BFloat16,
        ct2_format::DType::Int8 => DType::Int8,
        ct2_format::DType::Int16 => DType::Int16,
        ct2_format::DType::Int32 => DType::Int32,
        other => return Err(error!(Unsupported, "variable {:?} has the type {other:?}", variable.name())),
    };
    View::row_major(
        dtype,
        variable.shape(),
        Storage::new(file.claim(variable.offset(), variable.byte_len() as u64)?),
    )
}

struct Reader<'r> {
    model: &'r Outline,
    file: &'r Region,
    awq: Result<Option<Awq>>,
    /// By the variable's position in the file, so that an alias shares its target's storage.
    views: HashMap<u64, View>,
}

impl Reader<'_> {
    fn view(&self, variable: &Variable<'_>) -> View {
        self.views[&variable.offset()].clone()
    }

    /// Scales that do not fit are an error of `dequantized`, since the integers can still be read.
    fn array(&self, name: &str, variable: &Variable<'_>) -> Array {
        let is_shadowed = self.model.get(name).is_none_or(|first| first.offset() != variable.offset());
        let quantization = if is_shadowed { Ok(None) } else { self.quantization(name, variable) };
        Array::quantized(
            self.view(variable),
            quantization.unwrap_or_else(|error| Some(Quantization::Unknown(error))),
        )
    }

    fn quantization(&self, name: &str, variable: &Variable<'_>) -> Result<Option<Quantization>> {
        let awq = if variable.dtype() == ct2_format::DType::Int32 { self.awq.clone()? } else { None };
        let Some(found) = self.model.quantization(name, awq).map_err(convert_error)? else { return Ok(None) };
        let scheme = self.view(variable).dtype().name();
        Ok(Some(match found {
            ct2_format::Quantization::Rows { scale } => {
                Quantization::linear(scheme, variable.shape(), Some(0), self.view(scale), None)?
            }
            ct2_format::Quantization::Whole { scale, variable: stored } => {
                let listed = stored.and_then(|stored| self.view(stored).as_stored().cloned());
                let scale = match listed {
                    Some(listed) => View::stored(DType::Float32, &[1], &[1], listed)?,
                    None => View::of_values(self.file.context(), vec![scale])?,
                };
                Quantization::linear(scheme, variable.shape(), None, scale, None)?
            }
            ct2_format::Quantization::Awq(weight) => Quantization::Awq {
                layout: view::Awq {
                    is_gemm: weight.layout().is_gemm(),
                    group_size: weight.layout().group_size(),
                },
                value_shape: weight.layout().shape(),
                scale: self.view(weight.scale()),
                zero: self.view(weight.zero()),
            },
            _ => return Err(error!(Unsupported, "its quantization is not supported")),
        }))
    }
}
