//! PyTorch's zip checkpoint: the pickle of a flat `OrderedDict`, and one entry for each distinct view.

use std::io::Write;

use zipview::{EntryOptions, Writer};

use super::pickler::{Op, Pickler};
use super::plan::Plan;
use crate::formats::CLASSIC_TORCH_TYPES;
use crate::tensor::Views;
use crate::tensor::Work;
use crate::{DType, Error, Result, Tensor, Value};

/// What `torch.save` aligns to, and what `mmap=True` relies on.
const ALIGNMENT: u16 = 64;

pub(super) struct Checkpoint<'t> {
    pickle: Vec<u8>,
    /// A storage's key is its position.
    storages: Vec<&'t Tensor>,
}

impl<'t> Checkpoint<'t> {
    pub(super) fn new<'m>(
        tensors: &[&'t Tensor],
        metadata: impl Iterator<Item = (&'m str, &'m Value)>,
    ) -> Result<Self> {
        let (mut pickler, mut views) = (Pickler::new(), Views::default());
        push_ordered_dict(&mut pickler);
        // In batches, as Python does it, so that the reader's stack stays small.
        for batch in tensors.chunks(1000) {
            pickler.op(Op::Mark);
            for tensor in batch {
                push_tensor(pickler.text(tensor.name())?, tensor, views.number(tensor))?;
            }
            pickler.op(Op::SetItems);
        }
        for (name, value) in metadata {
            pickler.op(Op::Mark).text(name)?.value(value)?.op(Op::SetItems);
        }
        Ok(Self { pickle: pickler.finish(), storages: views.distinct })
    }
}

impl Plan for Checkpoint<'_> {
    fn payload(&self) -> &[&Tensor] {
        &self.storages
    }

    fn write(&self, work: &Work, out: &mut dyn Write) -> Result<()> {
        let mut zip = Writer::new(out);
        for (name, bytes) in [("data.pkl", &self.pickle[..]), ("byteorder", b"little"), ("version", b"3\n")] {
            start(&mut zip, name, bytes.len())?;
            zip.write_all(bytes).map_err(Error::io)?;
        }
        for (key, tensor) in self.storages.iter().enumerate() {
            start(&mut zip, &format!("data/{key}"), tensor.byte_len())?;
            tensor.stream(work, &mut zip)?;
        }
        zip.finish().map(drop).map_err(|cause| Error::io(cause.into()))
    }
}

fn start(zip: &mut Writer<impl Write>, name: &str, len: usize) -> Result<()> {
    let options = EntryOptions::stored().align(ALIGNMENT).size_hint(len as u64);
    zip.start(&format!("archive/{name}"), options).map_err(|cause| Error::io(cause.into()))
}

fn push_ordered_dict(pickler: &mut Pickler) {
    pickler.global("collections", "OrderedDict").op(Op::EmptyTuple).op(Op::Reduce);
}

/// The shape was checked, so every length and stride fits an `i64`.
fn push_tensor(pickler: &mut Pickler, tensor: &Tensor, key: usize) -> Result<()> {
    let class = storage_class(tensor.dtype());
    let (rebuild, module, storage, count) = match class {
        Some(class) => ("_rebuild_tensor_v2", "torch", class, tensor.len()),
        None => ("_rebuild_tensor_v3", "torch.storage", "UntypedStorage", tensor.byte_len()),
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
