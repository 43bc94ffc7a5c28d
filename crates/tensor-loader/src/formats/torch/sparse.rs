use std::sync::Arc;

use pickle_vm::Items;

use super::rebuild::{Rebuild, arguments};
use crate::Result;
use crate::catalog::{Array, Extra};
use crate::error::bail;
use crate::formats::python::scalars::sizes;
use crate::view::{SparseParts, View};

impl<'p> Rebuild<'_, '_, 'p> {
    /// `(layout, (indices…, values, shape, …))`.
    pub(super) fn sparse(&mut self, given: &Items<'p>, depth: usize) -> Result<Array> {
        let [layout, saved] = arguments(given)?;
        let Some(saved) = saved.as_sequence() else {
            bail!(Malformed, "the parts of a sparse tensor are not a tuple")
        };
        // The layout is `_get_layout("torch.sparse_coo")`, or the global of that name.
        let by_call = || layout.as_object()?.arguments().get(0)?.as_str()?.strip_prefix("torch.");
        let (parts, shape) =
            match layout.as_global().map(|layout| layout.name()).or_else(by_call).unwrap_or_default() {
                "sparse_coo" => {
                    let [indices, values, shape] = arguments(&saved)?;
                    (
                        SparseParts::Coordinates {
                            indices: self.plain(indices, depth)?,
                            values: self.plain(values, depth)?,
                        },
                        shape,
                    )
                }
                layout @ ("sparse_csr" | "sparse_csc" | "sparse_bsr" | "sparse_bsc") => {
                    let [pointers, indices, values, shape] = arguments(&saved)?;
                    let parts = SparseParts::Compressed {
                        by_rows: layout.ends_with('r'),
                        has_blocks: layout.starts_with("sparse_b"),
                        pointers: self.plain(pointers, depth)?,
                        indices: self.plain(indices, depth)?,
                        values: self.plain(values, depth)?,
                    };
                    (parts, shape)
                }
                _ => bail!(Unsupported, "its sparse layout is not supported"),
            };
        let view = View::sparse(&self.walker.builder.context, &sizes(shape, "a dimension")?, parts.clone())?;
        Ok(Array { view, extra: Some(Arc::new(Extra::Sparse(parts.named()))) })
    }
}
