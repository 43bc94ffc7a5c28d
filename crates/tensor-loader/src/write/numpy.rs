//! npy and npz.

use std::io::Write;

use foldhash::HashSet;
use npy_format::{Header, NpzWriter, Order, TypeStr};

use super::SaveFormat;
use super::plan::{Plan, lacks_type};
use crate::error::error;
use crate::tensor::Work;
use crate::{DType, Error, Result, Tensor};

const SUFFIX: &str = ".npy";

pub(super) fn type_of(dtype: DType) -> Option<TypeStr> {
    // A type that NumPy has goes by the same name there.
    dtype.name().parse().ok()
}

pub(super) struct Npy<'t> {
    tensors: Vec<&'t Tensor>,
}

impl<'t> Npy<'t> {
    pub(super) fn new(tensors: Vec<&'t Tensor>) -> Result<Self> {
        tensors.iter().try_for_each(|tensor| header(tensor).map(drop))?;
        Ok(Self { tensors })
    }
}

impl Plan for Npy<'_> {
    fn payload(&self) -> &[&Tensor] {
        &self.tensors
    }

    fn write(&self, work: &Work, out: &mut dyn Write) -> Result<()> {
        self.tensors.iter().try_for_each(|tensor| {
            header(tensor)?.write(&mut *out).map_err(failed)?;
            tensor.stream(work, out)
        })
    }
}

pub(super) struct Npz<'t> {
    tensors: Vec<&'t Tensor>,
    is_compressed: bool,
}

impl<'t> Npz<'t> {
    pub(super) fn new(tensors: Vec<&'t Tensor>, is_compressed: bool) -> Result<Self> {
        let stems: HashSet<_> =
            tensors.iter().filter_map(|tensor| tensor.name().strip_suffix(SUFFIX)).collect();
        for tensor in &tensors {
            header(tensor)?;
            if let Some(fault) = fault_in_key(tensor.name(), &stems) {
                return Err(tensor.here(error!(InvalidArgument, "an npz cannot hold this name: {fault}")));
            }
        }
        Ok(Self { tensors, is_compressed })
    }
}

impl Plan for Npz<'_> {
    fn payload(&self) -> &[&Tensor] {
        &self.tensors
    }

    fn write(&self, work: &Work, out: &mut dyn Write) -> Result<()> {
        let mut npz = NpzWriter::new(out).compressed(self.is_compressed).threads(work.threads());
        for tensor in &self.tensors {
            npz.start(tensor.name(), &header(tensor)?).map_err(failed)?;
            tensor.stream(work, &mut npz)?;
        }
        npz.finish().map(drop).map_err(failed)
    }
}

/// `stems` are the keys that another key repeats with `.npy` at its end.
fn fault_in_key(key: &str, stems: &HashSet<&str>) -> Option<&'static str> {
    let is_rooted = matches!(key.as_bytes(), [b'/' | b'\\', ..] | [b'a'..=b'z' | b'A'..=b'Z', b':', ..]);
    if key.contains('\0') {
        Some("NumPy would cut it at its NUL")
    } else if key.len() + SUFFIX.len() > usize::from(u16::MAX) {
        Some("it is too long for a zip")
    } else if is_rooted || key.rsplit(['/', '\\']).skip(1).any(|folder| folder == "..") {
        Some("unzipping it would write outside the chosen folder")
    } else if stems.contains(key) {
        Some("NumPy would confuse it with the one that adds `.npy`")
    } else {
        None
    }
}

fn header(tensor: &Tensor) -> Result<Header> {
    let dtype = type_of(tensor.dtype()).ok_or_else(|| lacks_type(SaveFormat::Npy, tensor))?;
    Header::new(dtype, tensor.shape(), Order::C)
        .map_err(|cause| tensor.here(error!(InvalidArgument, "{cause}")))
}

fn failed(cause: npy_format::Error) -> Error {
    Error::io(cause.into())
}
