//! The memory that loaded tensors lie in.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;
use std::vec;

use super::pager::Pager;
use crate::catalog::{Array, Entry, Table};
use crate::source::memory::{Buffer, HugePages, OwnedBytes, aligned_start, cut};
use crate::source::{Region, Storage};
use crate::view::{Stored, View};
use crate::{Result, Tensor};

/// Neighbouring tensors share an allocation until it is this large, so that small ones get huge pages too.
const SLAB: usize = 64 << 20;

/// Where one tensor goes.
struct Place {
    slab: usize,
    bytes: Range<usize>,
}

pub(super) struct Slabs {
    places: Vec<Place>,
    buffers: Vec<Buffer>,
}

fn ranges_by_slab(places: &[Place]) -> impl Iterator<Item = impl Iterator<Item = Range<usize>>> {
    places.chunk_by(|a, b| a.slab == b.slab).map(|places| places.iter().map(|place| place.bytes.clone()))
}

impl Slabs {
    pub(super) fn allocate(tensors: &[&Tensor]) -> Result<Self> {
        for tensor in tensors {
            tensor.view().require_fit_in_memory().map_err(|error| tensor.here(error))?;
        }
        let mut lens = Vec::new();
        let place = |tensor: &&Tensor| {
            let start = aligned_start(
                lens.pop_if(|used| *used < SLAB).unwrap_or(0),
                tensor.byte_len(),
                tensor.dtype().size(),
            );
            lens.push(start + tensor.byte_len());
            Place { slab: lens.len() - 1, bytes: start..start + tensor.byte_len() }
        };
        let places = tensors.iter().map(place).collect();
        Ok(Self { places, buffers: lens.into_iter().map(Buffer::zeroed).collect::<Result<_>>()? })
    }

    pub(super) fn pager(&self) -> Pager {
        Pager::new(self.buffers.iter().map(|buffer| HugePages::within(buffer.as_ref())).collect())
    }

    /// The memory of each tensor.
    pub(super) fn places(&mut self) -> impl Iterator<Item = &mut [u8]> {
        self.buffers
            .iter_mut()
            .zip(ranges_by_slab(&self.places))
            .flat_map(|(buffer, ranges)| cut(buffer.as_mut(), ranges))
    }

    pub(super) fn into_owned(self) -> Vec<OwnedBytes> {
        self.buffers
            .into_iter()
            .zip(ranges_by_slab(&self.places))
            .flat_map(|(buffer, ranges)| buffer.divide(ranges))
            .collect()
    }

    /// `tensors` as views of the slabs. Each that has data has the number of its place in `numbers`, and
    /// `scales` are the bytes of their [`scales`].
    pub(super) fn assemble(
        self,
        tensors: &[Tensor],
        numbers: &[Option<u32>],
        scales: Vec<OwnedBytes>,
    ) -> Result<Vec<Tensor>> {
        let Some(context) = tensors.first().map(Tensor::context) else { return Ok(Vec::new()) };
        let slabs =
            self.buffers.into_iter().map(|buffer| Storage::new(Region::held(context, buffer))).collect();
        let filled = Filled { places: self.places, slabs, scales: RefCell::new(scales.into_iter()) };
        let slab_of = |index: usize| numbers[index].map(|number| filled.places[number as usize].slab);
        let mut loaded = Vec::with_capacity(tensors.len());
        // A table keeps all of its slabs alive, so each run of tensors within one slab gets its own.
        while let Some(first) = tensors.get(loaded.len()) {
            let (start, names) = (loaded.len(), &first.table().names);
            let belongs = |&index: &usize| {
                slab_of(index) == slab_of(start) && Arc::ptr_eq(&tensors[index].table().names, names)
            };
            let count = (start..tensors.len()).take_while(belongs).count();
            let mut entries = Vec::with_capacity(count);
            for (tensor, &number) in tensors.iter().zip(numbers).skip(start).take(count) {
                let array = filled.array(tensor, number).map_err(|error| tensor.here(error))?;
                entries.push(Entry { array, name: tensor.entry().name, role: tensor.entry().role });
            }
            let table = Arc::new(Table { context: first.context().clone(), names: names.clone(), entries });
            loaded.extend((0..count as u32).map(|position| Tensor::at(&table, position)));
        }
        Ok(loaded)
    }
}

/// The scales and zero points of those `tensors` that have data, in the order in which they are assembled.
pub(super) fn scales(tensors: &[Tensor]) -> Result<Vec<Tensor>> {
    let scales = RefCell::new(Vec::new());
    for tensor in tensors.iter().filter(|tensor| tensor.has_data()) {
        let note = |scale: &View| {
            scales.borrow_mut().push(tensor.with_array(Ok(scale.clone().into()))?);
            Ok(scale.clone())
        };
        tensor.entry().array.own_quantization().map(|quantization| quantization.map(note)).transpose()?;
    }
    Ok(scales.into_inner())
}

struct Filled {
    places: Vec<Place>,
    slabs: Vec<Arc<Storage>>,
    scales: RefCell<vec::IntoIter<OwnedBytes>>,
}

impl Filled {
    fn array(&self, tensor: &Tensor, number: Option<u32>) -> Result<Array> {
        let Some(part) = number else { return Ok(tensor.view().clone().into()) };
        let Place { slab, bytes } = &self.places[part as usize];
        let view = tensor
            .view()
            .copied_to(Stored { part, ..Stored::new(self.slabs[*slab].clone(), bytes.start as u64) });
        let own = |scale: &View| {
            let bytes = self.scales.borrow_mut().next().map(|bytes| Region::held(tensor.context(), bytes));
            Ok(bytes
                .map_or_else(|| scale.clone(), |bytes| scale.copied_to(Stored::new(Storage::new(bytes), 0))))
        };
        Ok(Array::quantized(
            view,
            tensor.entry().array.own_quantization().map(|quantization| quantization.map(own)).transpose()?,
        )
        .copied_from(&tensor.entry().array))
    }
}
