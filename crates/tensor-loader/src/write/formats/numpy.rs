//! npy and npz.

use foldhash::HashSet;
use npy_format::{Header, NpzWriter, Order, TypeStr};

use crate::error::{bail, error};
use crate::write::writer::{Encoder, FileContents, FileLayout, Flat, Output, Writer, lacks_type};
use crate::{DType, Error, Result, Tensor};

const SUFFIX: &str = ".npy";

fn type_of(dtype: DType) -> Option<TypeStr> {
    // A type that NumPy has goes by the same name there.
    dtype.name().parse().ok()
}

pub(super) struct Npy;

impl Writer for Npy {
    fn supports(&self, dtype: DType) -> bool {
        type_of(dtype).is_some()
    }

    fn keeps_times(&self) -> bool {
        true
    }

    fn holds_several(&self) -> bool {
        false
    }

    fn lay_out(&self, file: &FileContents<'_>) -> Result<Box<dyn FileLayout>> {
        let ([tensor], 1) = (file.tensors, file.shards.len()) else {
            let count: usize = file.shards.iter().map(Vec::len).sum();
            bail!(InvalidArgument, "an npy holds one tensor, not {count}; an npz holds any number");
        };
        let mut bytes = Vec::new();
        header(tensor)?.write(&mut bytes).map_err(failed)?;
        Ok(Box::new(Flat::without_gaps(bytes, vec![tensor.clone()])))
    }
}

pub(super) struct Npz;

impl Writer for Npz {
    fn supports(&self, dtype: DType) -> bool {
        type_of(dtype).is_some()
    }

    fn keeps_times(&self) -> bool {
        true
    }

    fn can_compress(&self) -> bool {
        true
    }

    fn lay_out(
        &self,
        &FileContents { tensors, is_compressed, .. }: &FileContents<'_>,
    ) -> Result<Box<dyn FileLayout>> {
        let stems: HashSet<_> =
            tensors.iter().filter_map(|tensor| tensor.name().strip_suffix(SUFFIX)).collect();
        for tensor in tensors {
            header(tensor)?;
            if let Some(fault) = fault_in_key(tensor.name(), &stems) {
                return Err(tensor.here(error!(InvalidArgument, "an npz cannot hold this name: {fault}")));
            }
        }
        Ok(Box::new(Members { tensors: tensors.to_vec(), is_compressed }))
    }
}

struct Members {
    tensors: Vec<Tensor>,
    is_compressed: bool,
}

impl FileLayout for Members {
    fn payload(&self) -> &[Tensor] {
        &self.tensors
    }

    fn begin<'o>(&'o self, out: Output<'o>, threads: usize) -> Result<Box<dyn Encoder + 'o>> {
        Ok(Box::new(NpzWriter::new(out).compressed(self.is_compressed).threads(threads)))
    }
}

impl Encoder for NpzWriter<Output<'_>> {
    fn start(&mut self, tensor: &Tensor) -> Result<()> {
        NpzWriter::start(self, tensor.name(), &header(tensor)?).map_err(failed)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        NpzWriter::finish(*self).map(drop).map_err(failed)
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
    let time_type = tensor.time_type().and_then(|name| name.parse().ok());
    let dtype = time_type.or(type_of(tensor.dtype())).ok_or_else(|| lacks_type("npy", tensor))?;
    Header::new(dtype, tensor.shape(), Order::C)
        .map_err(|cause| tensor.here(error!(InvalidArgument, "{cause}")))
}

fn failed(cause: npy_format::Error) -> Error {
    Error::io(cause.into())
}
