//! Reading many tensors into memory at once.

use std::borrow::Borrow;
use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use super::{Views, Work};
use crate::catalog::{Array, Entry, Table};
use crate::source::memory::{ALIGNMENT, Buffer, zeroed_vec};
use crate::source::{Region, Storage};
use crate::view::{Stored, View};
use crate::{Limit, Result, Tensor};

/// Neighbouring tensors share an allocation until it is this large, so that small ones get huge pages too.
const SLAB: usize = 64 << 20;

/// Reads tensors into memory of their own: row-major, little-endian and aligned, on all cores.
///
/// The result is in the same order and no longer depends on the file. Tied tensors stay tied and are read
/// once. Quantized tensors keep their scales, sparse ones become dense, and `meta` tensors stay as they
/// are. Neighbours share allocations of about 64 MiB, each of which is freed with the last of its tensors.
///
/// ```
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/torch/mlp.pt");
/// use tensor_loader::{DType, Weights};
///
/// let weights = Weights::open(path)?;
/// let halves: Vec<_> = weights.tensors().map(|tensor| tensor.cast(DType::Float16)).collect::<Result<_, _>>()?;
/// for tensor in tensor_loader::load(halves)? {
///     assert!(matches!(tensor.values::<half::f16>()?, std::borrow::Cow::Borrowed(_)));
/// }
/// # Ok::<(), tensor_loader::Error>(())
/// ```
///
/// # Errors
///
/// If a storage is damaged, the tensors together exceed [`Limit::Expansion`], or
/// memory runs out.
pub fn load(tensors: impl IntoIterator<Item = impl Borrow<Tensor>>) -> Result<Vec<Tensor>> {
    let tensors: Vec<Tensor> = tensors.into_iter().map(|tensor| tensor.borrow().clone()).collect();
    let plan = Plan::new(&tensors);
    let work = Work::on(plan.placements.iter().map(|placement| placement.tensor))?;
    let mut buffers: Vec<_> = plan.slab_lens.iter().map(|&len| Buffer::zeroed(len)).collect::<Result<_>>()?;

    let slabs = plan.placements.chunk_by(|a, b| a.slab == b.slab).zip(&mut buffers);
    let jobs = slabs.flat_map(|(placements, buffer)| {
        let (mut rest, mut taken) = (buffer.as_mut(), 0);
        placements.iter().flat_map(move |Placement { tensor, bytes, .. }| {
            let (out, after) = std::mem::take(&mut rest)[bytes.start - taken..].split_at_mut(bytes.len());
            (rest, taken) = (after, bytes.end);
            Work::jobs(tensor, &tensor.view().whole(), out)
        })
    });
    work.run(plan.slab_lens.iter().sum(), jobs)?;

    let Some(context) = tensors.first().map(Tensor::context) else { return Ok(tensors) };
    let slabs: Vec<_> =
        buffers.into_iter().map(|buffer| Storage::new(Region::held(context, buffer))).collect();
    plan.assemble(&tensors, &slabs)
}

/// Where one distinct view goes.
struct Placement<'t> {
    tensor: &'t Tensor,
    slab: usize,
    bytes: Range<usize>,
}

#[derive(Default)]
struct Plan<'t> {
    placements: Vec<Placement<'t>>,
    /// For each tensor that has data, its place in `placements`.
    placement_of: Vec<Option<u32>>,
    slab_lens: Vec<usize>,
    parameter_bytes: Cell<u64>,
}

impl<'t> Plan<'t> {
    fn new(tensors: &'t [Tensor]) -> Self {
        let mut plan = Self { placement_of: Vec::with_capacity(tensors.len()), ..Self::default() };
        let mut views = Views::default();
        for tensor in tensors {
            let placement = tensor.has_data().then(|| views.number(tensor) as u32);
            if views.distinct.len() > plan.placements.len() {
                plan.place(tensor);
            }
            plan.placement_of.push(placement);
        }
        plan
    }

    fn place(&mut self, tensor: &'t Tensor) {
        let len = tensor.byte_len();
        let used = self.slab_lens.pop_if(|used| *used < SLAB).unwrap_or(0);
        let start = used.next_multiple_of(len.min(ALIGNMENT).next_power_of_two().max(tensor.dtype().size()));
        self.placements.push(Placement { tensor, slab: self.slab_lens.len(), bytes: start..start + len });
        self.slab_lens.push(start + len);
    }

    /// A table keeps all of its slabs alive, so each run of tensors within one slab gets its own.
    fn assemble(&self, tensors: &[Tensor], slabs: &[Arc<Storage>]) -> Result<Vec<Tensor>> {
        let slab_of =
            |index: usize| self.placement_of[index].map(|placement| self.placements[placement as usize].slab);
        let mut loaded = Vec::with_capacity(tensors.len());
        while let Some(first) = tensors.get(loaded.len()) {
            let start = loaded.len();
            let belongs = |&index: &usize| {
                slab_of(index) == slab_of(start)
                    && Arc::ptr_eq(&tensors[index].table.names, &first.table.names)
            };
            let count = (start..tensors.len()).take_while(belongs).count();
            let mut entries = Vec::with_capacity(count);
            for (tensor, &placement) in tensors.iter().zip(&self.placement_of).skip(start).take(count) {
                let array = self.array(tensor, placement, slabs).map_err(|error| tensor.here(error))?;
                entries.push(Entry { array, name: tensor.entry().name, role: tensor.entry().role });
            }
            let table = Arc::new(Table {
                context: first.context().clone(),
                names: first.table.names.clone(),
                entries,
            });
            loaded.extend((0..count as u32).map(|position| Tensor::at(&table, position)));
        }
        Ok(loaded)
    }

    fn array(&self, tensor: &Tensor, placement: Option<u32>, slabs: &[Arc<Storage>]) -> Result<Array> {
        let Some(part) = placement else { return Ok(tensor.view().clone().into()) };
        let Placement { slab, bytes, .. } = &self.placements[part as usize];
        let view = tensor.view().copied_to(Stored { part, ..Stored::new(slabs[*slab].clone(), bytes.start) });
        let own = |parameter: &View| {
            // Many names can share scales, and each gets its own.
            self.parameter_bytes.set(self.parameter_bytes.get().saturating_add(parameter.byte_len() as u64));
            tensor.context().check(Limit::Expansion, self.parameter_bytes.get())?;
            let mut bytes = zeroed_vec::<u8>(parameter.byte_len())?;
            parameter.fill(&parameter.whole(), &mut bytes)?;
            Ok(parameter.copied_to(Stored::new(Storage::new(Region::held(tensor.context(), bytes)), 0)))
        };
        Ok(Array::quantized(
            view,
            tensor.quantization().map(|quantization| quantization.map(own)).transpose()?,
        )
        .with_time_of(&tensor.entry().array))
    }
}
