//! Reads `DTensor` and `ShardedTensor` from a pickle: a rank's share of a tensor, and where that belongs.

use std::cell::RefCell;
use std::hash::Hash;

use foldhash::HashMap;
use pickle_vm::Value;
use smallvec::SmallVec;

use super::placements::Placement;
use crate::catalog::{Builder, Catalog};
use crate::container::{self, Folder};
use crate::error::{bail, error};
use crate::formats::numpy::NumPy;
use crate::formats::python::scalars::{size, sizes};
use crate::formats::python::{self, Call, Hook, Walker, attribute, attribute_dicts, named_call};
use crate::formats::torch::checkpoint::Records;
use crate::formats::torch::rebuild::arguments;
use crate::formats::torch::{PyTorch, storage};
use crate::source::Region;
use crate::view::window::{self, Window};
use crate::view::{Dims, Identity, View};
use crate::{Error, ErrorKind, Result};

pub(super) enum Share {
    /// Of a `DTensor`. A rank outside the mesh has no coordinate.
    InMesh { local: View, placements: SmallVec<[Placement; 2]>, coordinate: Option<Dims> },
    /// Of a `ShardedTensor`, which says which rank saved it.
    Boxes { boxes: Vec<(Window, View)>, rank: Option<usize> },
}

impl Share {
    /// What tells this rank from the others, if anything does.
    pub(super) fn place(&self) -> Option<&[usize]> {
        match self {
            Self::InMesh { coordinate, .. } => coordinate.as_deref(),
            Self::Boxes { rank, .. } => rank.as_ref().map(std::slice::from_ref),
        }
    }

    pub(super) fn placements(&self) -> Option<&[Placement]> {
        if let Self::InMesh { placements, .. } = self { Some(placements) } else { None }
    }

    /// Equal for the shares of tied weights.
    pub(super) fn identity(&self) -> impl Eq + Hash {
        let pieces: Vec<_> = match self {
            Self::InMesh { local, .. } => vec![(None, local.identity())],
            Self::Boxes { boxes, .. } => {
                boxes.iter().map(|(bounds, view)| (Some(bounds), view.identity())).collect()
            }
        };
        (pieces, self.placements(), self.place())
    }
}

/// Lists one rank's checkpoint, in which distributed tensors have no data, and gives their shares by name.
pub(super) fn read_rank(builder: &mut Builder, file: &Region) -> Result<(Catalog, Vec<(String, Share)>)> {
    let mut part = builder.for_part();
    let found = container::with_zip(file, |archive| {
        if part.context.options.verify_checksums {
            archive.verify()?;
        }
        let mut folder = Folder::of_zip(archive);
        let root = folder.names().find_map(|(_, name)| Some(name.strip_suffix("data.pkl")?.to_owned()));
        let root = root.ok_or_else(|| error!(Malformed, "it is no PyTorch checkpoint"))?;
        folder.within(&root, |folder| {
            let bytes = folder.read("data.pkl")?;
            let pickle = python::evaluate(&mut part, &bytes, 0)?;
            let mut records = Records::new(folder, ["data/", ""])?;
            let pytorch = PyTorch::new(&mut records);
            let shares = Shares { pytorch: &pytorch, found: RefCell::default() };
            python::list(&mut part, &bytes, &[&shares, &pytorch, &NumPy], &pickle)?;
            Ok(shares.found.into_inner())
        })
    });
    let mut found = found.map_err(|error| error.in_file(file.path()))?;
    builder.notes.globals.extend(part.notes.globals.drain(..));
    let part = part.finish();
    let shares = part
        .arrays()
        .filter_map(|(name, array)| Some((name.to_owned(), found.remove(&array.view.identity())?.1)))
        .collect();
    Ok((part, shares))
}

/// Lists each distributed tensor without data, in its whole shape, and keeps the share under the identity of
/// that view. The rest of such a value, which grows with the number of ranks, is never walked.
struct Shares<'s, 't> {
    pytorch: &'s PyTorch<'t>,
    found: RefCell<HashMap<Identity, (View, Share)>>,
}

fn require<'p>(object: Value<'p>, name: &str) -> Result<Value<'p>> {
    attribute(object, name).ok_or_else(|| error!(Malformed, "the distributed tensor lacks {name}"))
}

impl Hook for Shares<'_, '_> {
    fn visit_call<'p>(&self, walker: &mut Walker<'_, 'p>, call: Call<'p>) -> Result<bool> {
        let given =
            call.object.arguments().first_chunk().filter(|_| call.name.starts_with("_rebuild_from_type"));
        let Some([_, class, wrapper, state]) = given else { return Ok(false) };
        let read = match class.as_global().map(|class| class.name()) {
            Some("DTensor") => Self::dtensor,
            Some("ShardedTensor") => Self::sharded_tensor,
            _ => return Ok(false),
        };
        // The walker would list what is unsupported as skipped, and go on.
        let (whole, share) = read(self, walker, wrapper, state).map_err(|error| match error.kind() {
            ErrorKind::Unsupported => Error::malformed(error),
            _ => error,
        })?;
        self.found.borrow_mut().insert(whole.identity(), (whole.clone(), share));
        walker.builder.add_tensor(whole).map(|()| true)
    }
}

/// `wrapper` is `(class, dtype, shape, …)`.
fn whole(wrapper: Value<'_>) -> Result<View> {
    let given = wrapper
        .as_sequence()
        .ok_or_else(|| error!(Malformed, "the arguments of a tensor subclass are malformed"))?;
    let [_, dtype, shape] = arguments(&given)?;
    View::absent(storage::dtype(dtype)?, &sizes(shape, "a dimension")?)
}

impl Shares<'_, '_> {
    fn dtensor<'p>(
        &self,
        walker: &mut Walker<'_, 'p>,
        wrapper: Value<'p>,
        state: Value<'p>,
    ) -> Result<(View, Share)> {
        let slot = |name: &str| {
            let dicts = attribute_dicts(state).into_iter().flatten();
            let found = dicts.flat_map(|dict| dict.assignments().take(64)).find(|(key, _)| *key == name);
            found.map(|(_, value)| value).ok_or_else(|| error!(Malformed, "the DTensor lacks {name}"))
        };
        let (whole, local, spec) =
            (whole(wrapper)?, self.pytorch.plain(walker, slot("_local_tensor")?)?, slot("_spec")?);
        let listed = require(spec, "placements")?.as_sequence();
        walker.builder.charge(listed.as_ref().map_or(0, |listed| listed.len()), 0)?;
        let placements: SmallVec<_> = listed
            .into_iter()
            .flatten()
            .map(|listed| placement(listed, whole.shape().len()))
            .collect::<Result<_>>()?;
        let orders = attribute(spec, "shard_order").and_then(Value::as_sequence).into_iter().flatten();
        for entry in orders.take(placements.len()) {
            let mesh_axes = entry.as_object().and_then(|entry| entry.arguments().get(1));
            if let Some(mesh_axes) = mesh_axes.or(attribute(entry, "mesh_dims"))
                && !sizes(mesh_axes, "an axis")?.is_sorted()
            {
                bail!(
                    Malformed,
                    "its shard_order cuts in another order than that of the mesh, which is not supported"
                );
            }
        }
        let coordinate =
            Some(require(require(spec, "mesh")?, "_coordinate_on_dim")?).filter(|value| !value.is_none());
        let coordinate = coordinate.map(|coordinate| sizes(coordinate, "a coordinate")).transpose()?;
        if coordinate.as_ref().is_some_and(|coordinate| coordinate.len() != placements.len()) {
            bail!(Malformed, "it has not one placement for each axis of its mesh");
        }
        Ok((whole, Share::InMesh { local, placements, coordinate }))
    }

    /// The state is `(local shards, metadata, process group, …)`.
    fn sharded_tensor<'p>(
        &self,
        walker: &mut Walker<'_, 'p>,
        wrapper: Value<'p>,
        state: Value<'p>,
    ) -> Result<(View, Share)> {
        let Some([shards, metadata, group]) = state.as_sequence().and_then(|state| state.first_chunk())
        else {
            bail!(Malformed, "the state of a ShardedTensor is malformed");
        };
        let mut boxes = Vec::new();
        for shard in shards.as_sequence().into_iter().flatten() {
            let local = self.pytorch.plain(walker, require(shard, "tensor")?)?;
            let corner = sizes(require(require(shard, "metadata")?, "shard_offsets")?, "an offset")?;
            let bounds = window::at(&corner, local.shape());
            boxes.push((
                bounds.ok_or_else(|| error!(Malformed, "a shard's offsets {corner:?} do not fit it"))?,
                local,
            ));
        }
        let whole =
            View::absent(whole(wrapper)?.dtype(), &sizes(require(metadata, "size")?, "a dimension")?)?;
        let rank = attribute(group, "global_rank").map(|rank| size(rank, "a rank")).transpose()?;
        Ok((whole, Share::Boxes { boxes, rank }))
    }
}

/// `axes` is how many the tensor has.
fn placement(value: Value<'_>, axes: usize) -> Result<Placement> {
    let parts = match named_call(value).map(|(_, class)| class.name()).unwrap_or_default() {
        "Replicate" => return Ok(Placement::Replicate),
        "Shard" => 1,
        "_StridedShard" => size(require(value, "split_factor")?, "a split_factor")?,
        other => {
            bail!(Malformed, "its placement {other:?} does not make the ranks' values pieces of a whole")
        }
    };
    // Python counts a negative axis from the end.
    let axis = require(value, "dim")?.as_i64().map(|axis| if axis < 0 { axis + axes as i64 } else { axis });
    match axis.and_then(|axis| usize::try_from(axis).ok()) {
        Some(axis) if axis < axes && parts > 0 => Ok(Placement::Shard { axis, parts }),
        _ => bail!(Malformed, "a placement does not fit its {axes} axes"),
    }
}
