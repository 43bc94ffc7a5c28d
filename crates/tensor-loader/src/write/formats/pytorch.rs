//! PyTorch's zip checkpoint: the pickle of a flat `OrderedDict`, and one entry for each distinct view.

use std::io::{self, Write};

use zipview::EntryOptions;

use super::pickler::{self, Op, Pickler};
use crate::catalog::Setting;
use crate::formats::CLASSIC_TORCH_TYPES;
use crate::hub::keys::HEADER_PREFIX;
use crate::tensor::Views;
use crate::write::writer::{Encoder, FileContents, FileLayout, Output, Writer};
use crate::{DType, Error, Result, Tensor, Value, Weights};

/// What `torch.save` aligns to, and what `mmap=True` relies on.
const ALIGNMENT: u16 = 64;

pub(super) struct PyTorch;

impl Writer for PyTorch {
    fn supports(&self, _dtype: DType) -> bool {
        true
    }

    fn keeps_ties(&self) -> bool {
        true
    }

    fn holds_metadata(&self, value: &Value) -> bool {
        pickler::holds(value)
    }

    /// A safetensors file is a state dict, and `load_state_dict` rejects further keys.
    fn carried_key<'n>(&self, name: &'n str, _model: &Weights) -> Option<&'n str> {
        Some(name).filter(|name| !name.starts_with(HEADER_PREFIX))
    }

    fn mixes_metadata_with_tensors(&self) -> bool {
        true
    }

    fn lay_out(&self, file: &FileContents<'_>) -> Result<Box<dyn FileLayout>> {
        let (mut pickler, mut views) = (Pickler::new(), Views::default());
        push_ordered_dict(&mut pickler);
        // In batches, as Python does it, so that the reader's stack stays small.
        for batch in file.tensors.chunks(1000) {
            pickler.op(Op::Mark);
            for tensor in batch {
                push_tensor(pickler.text(tensor.name())?, tensor, views.number(tensor))?;
            }
            pickler.op(Op::SetItems);
        }
        for (name, value) in file.metadata() {
            pickler.op(Op::Mark).text(name)?.value(value)?.op(Op::SetItems);
        }
        if file.position == 0 {
            push_module_settings(&mut pickler, file.model)?;
        }
        let storages = views.distinct.into_iter().cloned().collect();
        Ok(Box::new(Checkpoint { pickle: pickler.finish(), storages }))
    }
}

struct Checkpoint {
    pickle: Vec<u8>,
    /// A storage's key is its position.
    storages: Vec<Tensor>,
}

impl FileLayout for Checkpoint {
    fn payload(&self) -> &[Tensor] {
        &self.storages
    }

    fn begin<'o>(&'o self, out: Output<'o>, threads: usize) -> Result<Box<dyn Encoder + 'o>> {
        let mut archive = Archive { zip: zipview::Writer::new(out).threads(threads), storages: 0 };
        for (name, bytes) in [("data.pkl", &self.pickle[..]), ("byteorder", b"little"), ("version", b"3\n")] {
            archive.start_entry(name, bytes.len() as u64)?;
            archive.write_all(bytes).map_err(Error::io)?;
        }
        Ok(Box::new(archive))
    }
}

struct Archive<'o> {
    zip: zipview::Writer<Output<'o>>,
    /// How many storages have been started.
    storages: usize,
}

impl Archive<'_> {
    fn start_entry(&mut self, name: &str, len: u64) -> Result<()> {
        let options = EntryOptions::stored().align(ALIGNMENT).size_hint(len);
        self.zip.start(&format!("archive/{name}"), options).map_err(|cause| Error::io(cause.into()))
    }
}

impl Encoder for Archive<'_> {
    fn start(&mut self, tensor: &Tensor) -> Result<()> {
        self.storages += 1;
        self.start_entry(&format!("data/{}", self.storages - 1), tensor.byte_len_u64())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.zip.finish().map(drop).map_err(|cause| Error::io(cause.into()))
    }
}

impl Write for Archive<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.zip.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.zip.flush()
    }
}

fn push_ordered_dict(pickler: &mut Pickler) {
    pickler.global("collections", "OrderedDict").op(Op::EmptyTuple).op(Op::Reduce);
}

/// Sets the attribute `_metadata` of the dictionary on the stack.
fn push_module_settings(pickler: &mut Pickler, model: &Weights) -> Result<()> {
    let modules = &model.catalog().notes.state.modules;
    if modules.is_empty() {
        return Ok(());
    }
    push_ordered_dict(pickler.op(Op::EmptyDict).op(Op::Mark).text("_metadata")?);
    push_settings(pickler, modules.iter().collect())?;
    pickler.op(Op::SetItems).op(Op::Build);
    Ok(())
}

/// Adds them to the dictionary on the stack. Reading has bounded their depth.
fn push_settings(pickler: &mut Pickler, settings: Vec<(&str, &Setting)>) -> Result<()> {
    pickler.op(Op::Mark);
    for (key, setting) in settings {
        match setting {
            Setting::Value(value) if pickler::holds(value) => {
                pickler.text(key)?.value(value)?;
            }
            Setting::Value(_) => {}
            Setting::Dict(inner) => {
                let inner = inner.iter().map(|(key, setting)| (&**key, setting)).collect();
                push_settings(pickler.text(key)?.op(Op::EmptyDict), inner)?;
            }
        }
    }
    pickler.op(Op::SetItems);
    Ok(())
}

/// The shape was checked, so every length and stride fits an `i64`.
fn push_tensor(pickler: &mut Pickler, tensor: &Tensor, key: usize) -> Result<()> {
    let class = storage_class(tensor.dtype());
    let (rebuild, module, storage, count) = match class {
        Some(class) => ("_rebuild_tensor_v2", "torch", class, tensor.len_u64()),
        None => ("_rebuild_tensor_v3", "torch.storage", "UntypedStorage", tensor.byte_len_u64()),
    };
    pickler.global("torch._utils", rebuild).op(Op::Mark);
    pickler.op(Op::Mark).text("storage")?.global(module, storage).text(&key.to_string())?.text("cpu")?;
    pickler.int(count as i64).op(Op::Tuple).op(Op::PersistentId);

    let shape = tensor.shape().iter().map(|&len| len as i64);
    let next_stride = |stride: &mut i64, len: i64| Some(std::mem::replace(stride, *stride * len.max(1)));
    let innermost_first: Vec<_> = shape.clone().rev().scan(1, next_stride).collect();
    let (offset, requires_grad) = (0, Op::False);
    pickler.int(offset).int_tuple(shape).int_tuple(innermost_first.into_iter().rev()).op(requires_grad);
    // The backward hooks.
    push_ordered_dict(pickler);
    if class.is_none() {
        pickler.global("torch", tensor.dtype().name());
    }
    pickler.op(Op::Tuple).op(Op::Reduce);
    Ok(())
}

/// Types from PyTorch 2 on have no class of their own.
fn storage_class(dtype: DType) -> Option<&'static str> {
    CLASSIC_TORCH_TYPES.iter().find(|(_, classic)| *classic == dtype).map(|&(class, _)| class)
}
