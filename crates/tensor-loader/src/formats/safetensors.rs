use safetensors::tensor::TensorInfo;
use safetensors::{Dtype, SafeTensorError, SafeTensors};

use crate::catalog::Builder;
use crate::error::{bail, error};
use crate::source::{Region, Storage};
use crate::view::{Dims, View};
use crate::{DType, Error, Format, Limit, Result, Value};

/// The types that safetensors and PyTorch have in common.
pub(crate) const DTYPES: &[(Dtype, DType)] = &[
    (Dtype::F32, DType::Float32),
    (Dtype::BF16, DType::BFloat16),
    (Dtype::F16, DType::Float16),
    (Dtype::F64, DType::Float64),
    (Dtype::BOOL, DType::Bool),
    (Dtype::U8, DType::UInt8),
    (Dtype::U16, DType::UInt16),
    (Dtype::U32, DType::UInt32),
    (Dtype::U64, DType::UInt64),
    (Dtype::I8, DType::Int8),
    (Dtype::I16, DType::Int16),
    (Dtype::I32, DType::Int32),
    (Dtype::I64, DType::Int64),
    (Dtype::C64, DType::Complex64),
    (Dtype::F8_E4M3, DType::Float8E4M3Fn),
    (Dtype::F8_E5M2, DType::Float8E5M2),
    (Dtype::F8_E4M3FNUZ, DType::Float8E4M3Fnuz),
    (Dtype::F8_E5M2FNUZ, DType::Float8E5M2Fnuz),
    (Dtype::F8_E8M0, DType::Float8E8M0Fnu),
    (Dtype::F4, DType::Float4E2M1FnX2),
];

pub(super) fn read(builder: &mut Builder, file: &Region) -> Result<()> {
    builder.set_format(Format::Safetensors);
    let header_len = file.first_chunk().copied().map_or(0, u64::from_le_bytes);
    if header_len > file.len() as u64 {
        bail!(Malformed, "truncated: the safetensors header claims {header_len} bytes of {}", file.len());
    }
    builder.context.check(Limit::HeaderBytes, header_len)?;
    let (header_len, header) = SafeTensors::read_metadata(file).map_err(explain)?;

    let mut texts: Vec<_> = header.metadata().iter().flatten().collect();
    texts.sort();
    for (key, text) in texts {
        builder.under("__metadata__", |builder| {
            builder.under(key, |builder| builder.add_metadata(Value::Str(text.clone())))
        })?;
    }
    let mut tensors: Vec<_> = header.tensors().into_iter().collect();
    tensors.sort_unstable_by(|a, b| (a.1.data_offsets, &a.0).cmp(&(b.1.data_offsets, &b.0)));
    builder.reserve_tensors(tensors.len());
    let data = file.after(8 + header_len)?;
    tensors.into_iter().try_for_each(|(name, info)| {
        builder.under(name, |builder| add(builder, &data, info).map_err(|error| builder.here(error)))
    })
}

fn add(builder: &mut Builder, data: &Region, info: &TensorInfo) -> Result<()> {
    let Some(&(_, dtype)) = DTYPES.iter().find(|(theirs, _)| *theirs == info.dtype) else {
        return builder.skip(format_args!("the type {} is not supported", info.dtype));
    };
    let mut shape = Dims::from(&*info.shape);
    if info.dtype == Dtype::F4 {
        match shape.last_mut() {
            Some(nibbles) if *nibbles % 2 == 0 => *nibbles /= 2,
            _ => return builder.skip("rows of 4-bit floats that end within a byte are not supported"),
        }
    }
    let (start, end) = info.data_offsets;
    builder.add_tensor(View::row_major(dtype, &shape, Storage::new(data.claim(start, end - start)?))?)
}

fn explain(cause: SafeTensorError) -> Error {
    match cause {
        SafeTensorError::MetadataIncompleteBuffer => {
            error!(
                Malformed,
                "truncated or overlong: the data does not end where the safetensors header says"
            )
        }
        cause => Error::malformed(cause).at("safetensors header"),
    }
}
