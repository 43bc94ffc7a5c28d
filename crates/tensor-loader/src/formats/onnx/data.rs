//! Views of a model's tensors, in its own file or in those beside it.

use std::collections::BTreeSet;

use onnx_format::{Data, External, Model, Sparse, Tensor};

use crate::container::protobuf;
use crate::container::{Folder, name_inside};
use crate::error::bail;
use crate::formats::open::Surroundings;
use crate::source::{Region, Storage};
use crate::view::{SparseParts, View, dims};
use crate::{DType, Result};

pub(super) struct Files<'f, 'z> {
    model: &'f Region,
    folder: Option<Folder<'z>>,
}

impl<'f, 'z> Files<'f, 'z> {
    pub(super) fn new(
        file: &'f Region,
        model: &Model,
        surroundings: &mut Surroundings<'_, 'z>,
    ) -> Result<Self> {
        let location = |tensor| match Tensor::data(tensor) {
            Data::External(external) => Some(external.location.as_str()),
            _ => None,
        };
        let locations: BTreeSet<_> = model.tensors.iter().filter_map(location).collect();
        let has_sparse = model.tensors.iter().any(|tensor| matches!(tensor.data(), Data::Sparse(_)));
        let mut folder = if has_sparse || !locations.is_empty() { surroundings.folder()? } else { None };
        folder.iter_mut().try_for_each(|folder| folder.expect_data(locations.iter().copied()))?;
        Ok(Self { model: file, folder })
    }

    /// What cannot be a tensor is [`Unsupported`](crate::ErrorKind::Unsupported).
    pub(super) fn view(&mut self, tensor: &Tensor) -> Result<View> {
        let (shape, data_type) = (dims(tensor.shape())?, tensor.data_type());
        let storage = match tensor.data() {
            Data::Raw(range) => Storage::new(protobuf::part(self.model, range)?),
            Data::Encoded(numbers) => protobuf::decoded(self.model, numbers)?,
            Data::Inline(bytes) => Storage::new(Region::held(self.model.context(), bytes.clone())),
            Data::External(external) => Storage::new(self.external(external)?),
            Data::Sparse(parts) => return self.sparse(&shape, parts),
            _ => bail!(Unsupported, "the type {data_type} is not supported"),
        };
        View::of_named_type(data_type.name().unwrap_or_default(), &shape, storage)
    }

    fn external(&mut self, external: &External) -> Result<Region> {
        let External { location, offset, len, ends_file, .. } = external;
        // A scan looks at each file alone, and data holds no code.
        let is_scanned = self.model.context().is_scanned();
        let file = match &mut self.folder {
            Some(folder) => folder.open_data(location)?.as_file()?,
            None if is_scanned && name_inside(location).is_none() => {
                bail!(Malformed, "the file name {location:?} is unsafe: it leads outside its folder")
            }
            None if is_scanned => bail!(Unsupported, "its data lies in another file"),
            None => {
                bail!(Malformed, "its data file {location:?} is missing; open the model by its path or URL")
            }
        };
        let data = file.claim(*offset, *len).map_err(|error| error.at(format_args!("{location:?}")))?;
        let rest = file.len() - offset;
        if *ends_file && rest != data.len() {
            bail!(Malformed, "its shape needs {len} bytes, but it is given the last {rest} of {location:?}");
        }
        Ok(data)
    }

    fn sparse(&mut self, shape: &[usize], parts: &Sparse) -> Result<View> {
        let (context, values) = (self.model.context(), self.view(&parts.values)?);
        if values.dtype() == DType::Float4E2M1FnX2 {
            bail!(Unsupported, "sparse 4-bit floats are not supported");
        }
        if values.len() == 0 {
            return View::zeros(context, values.dtype(), shape);
        }
        let indices = self.view(&parts.indices)?;
        let (indexed, indices) = match *indices.shape() {
            [count] => (&[View::absent(values.dtype(), shape)?.len()][..], indices.reshape(&[1, count])?),
            [_, _] => (shape, indices.permute(&[1, 0])?),
            _ => bail!(Malformed, "its sparse indices have the shape {:?}", indices.shape()),
        };
        View::sparse(context, indexed, SparseParts::Coordinates { indices, values })?.reshape(shape)
    }
}
