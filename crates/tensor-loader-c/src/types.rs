//! The types of elements and of GGUF's blocks, as enums.

use std::ffi::{CString, c_char, c_int};
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::LazyLock;

use tensor_loader::DType;

use self::BlockType::*;
use self::Type::*;
use crate::pointers::{meaning, number, put, string};
use crate::status::{Result, Status, guard};

/// The type of a tensor's elements, under PyTorch's name. A value never changes; later versions may add some.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(non_camel_case_types, missing_docs, reason = "the names are PyTorch's")]
pub enum Type {
    TL_TYPE_NONE = 0,
    TL_TYPE_BOOL = 1,
    TL_TYPE_UINT8 = 2,
    TL_TYPE_UINT16 = 3,
    TL_TYPE_UINT32 = 4,
    TL_TYPE_UINT64 = 5,
    TL_TYPE_INT8 = 6,
    TL_TYPE_INT16 = 7,
    TL_TYPE_INT32 = 8,
    TL_TYPE_INT64 = 9,
    TL_TYPE_FLOAT16 = 10,
    TL_TYPE_BFLOAT16 = 11,
    TL_TYPE_FLOAT32 = 12,
    TL_TYPE_FLOAT64 = 13,
    TL_TYPE_COMPLEX32 = 14,
    TL_TYPE_BCOMPLEX32 = 15,
    TL_TYPE_COMPLEX64 = 16,
    TL_TYPE_COMPLEX128 = 17,
    TL_TYPE_FLOAT8_E4M3FN = 18,
    TL_TYPE_FLOAT8_E5M2 = 19,
    TL_TYPE_FLOAT8_E4M3FNUZ = 20,
    TL_TYPE_FLOAT8_E5M2FNUZ = 21,
    TL_TYPE_FLOAT8_E8M0FNU = 22,
    TL_TYPE_FLOAT8_E5M3FNU = 23,
    TL_TYPE_FLOAT4_E2M1FN_X2 = 24,
    TL_TYPE_BITS8 = 25,
    TL_TYPE_BITS16 = 26,
    TL_TYPE_BITS1X8 = 27,
    TL_TYPE_BITS2X4 = 28,
    TL_TYPE_BITS4X2 = 29,
}

const TYPES: &[(Type, DType)] = &[
    (TL_TYPE_BOOL, DType::Bool),
    (TL_TYPE_UINT8, DType::UInt8),
    (TL_TYPE_UINT16, DType::UInt16),
    (TL_TYPE_UINT32, DType::UInt32),
    (TL_TYPE_UINT64, DType::UInt64),
    (TL_TYPE_INT8, DType::Int8),
    (TL_TYPE_INT16, DType::Int16),
    (TL_TYPE_INT32, DType::Int32),
    (TL_TYPE_INT64, DType::Int64),
    (TL_TYPE_FLOAT16, DType::Float16),
    (TL_TYPE_BFLOAT16, DType::BFloat16),
    (TL_TYPE_FLOAT32, DType::Float32),
    (TL_TYPE_FLOAT64, DType::Float64),
    (TL_TYPE_COMPLEX32, DType::Complex32),
    (TL_TYPE_BCOMPLEX32, DType::BComplex32),
    (TL_TYPE_COMPLEX64, DType::Complex64),
    (TL_TYPE_COMPLEX128, DType::Complex128),
    (TL_TYPE_FLOAT8_E4M3FN, DType::Float8E4M3Fn),
    (TL_TYPE_FLOAT8_E5M2, DType::Float8E5M2),
    (TL_TYPE_FLOAT8_E4M3FNUZ, DType::Float8E4M3Fnuz),
    (TL_TYPE_FLOAT8_E5M2FNUZ, DType::Float8E5M2Fnuz),
    (TL_TYPE_FLOAT8_E8M0FNU, DType::Float8E8M0Fnu),
    (TL_TYPE_FLOAT8_E5M3FNU, DType::Float8E5M3Fnu),
    (TL_TYPE_FLOAT4_E2M1FN_X2, DType::Float4E2M1FnX2),
    (TL_TYPE_BITS8, DType::Bits8),
    (TL_TYPE_BITS16, DType::Bits16),
    (TL_TYPE_BITS1X8, DType::Bits1x8),
    (TL_TYPE_BITS2X4, DType::Bits2x4),
    (TL_TYPE_BITS4X2, DType::Bits4x2),
];

/// A type of blocks in GGUF. Each value but the first is that of `enum ggml_type`.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(non_camel_case_types, missing_docs, reason = "the names are ggml's")]
pub enum BlockType {
    TL_BLOCK_NONE = -1,
    TL_BLOCK_Q4_0 = 2,
    TL_BLOCK_Q4_1 = 3,
    TL_BLOCK_Q5_0 = 6,
    TL_BLOCK_Q5_1 = 7,
    TL_BLOCK_Q8_0 = 8,
    TL_BLOCK_Q8_1 = 9,
    TL_BLOCK_Q2_K = 10,
    TL_BLOCK_Q3_K = 11,
    TL_BLOCK_Q4_K = 12,
    TL_BLOCK_Q5_K = 13,
    TL_BLOCK_Q6_K = 14,
    TL_BLOCK_Q8_K = 15,
    TL_BLOCK_IQ2_XXS = 16,
    TL_BLOCK_IQ2_XS = 17,
    TL_BLOCK_IQ3_XXS = 18,
    TL_BLOCK_IQ1_S = 19,
    TL_BLOCK_IQ4_NL = 20,
    TL_BLOCK_IQ3_S = 21,
    TL_BLOCK_IQ2_S = 22,
    TL_BLOCK_IQ4_XS = 23,
    TL_BLOCK_IQ1_M = 29,
    TL_BLOCK_TQ1_0 = 34,
    TL_BLOCK_TQ2_0 = 35,
    TL_BLOCK_MXFP4 = 39,
    TL_BLOCK_NVFP4 = 40,
    TL_BLOCK_Q1_0 = 41,
    TL_BLOCK_Q2_0 = 42,
}

const BLOCK_TYPES: &[(BlockType, &str)] = &[
    (TL_BLOCK_Q4_0, "Q4_0"),
    (TL_BLOCK_Q4_1, "Q4_1"),
    (TL_BLOCK_Q5_0, "Q5_0"),
    (TL_BLOCK_Q5_1, "Q5_1"),
    (TL_BLOCK_Q8_0, "Q8_0"),
    (TL_BLOCK_Q8_1, "Q8_1"),
    (TL_BLOCK_Q2_K, "Q2_K"),
    (TL_BLOCK_Q3_K, "Q3_K"),
    (TL_BLOCK_Q4_K, "Q4_K"),
    (TL_BLOCK_Q5_K, "Q5_K"),
    (TL_BLOCK_Q6_K, "Q6_K"),
    (TL_BLOCK_Q8_K, "Q8_K"),
    (TL_BLOCK_IQ2_XXS, "IQ2_XXS"),
    (TL_BLOCK_IQ2_XS, "IQ2_XS"),
    (TL_BLOCK_IQ3_XXS, "IQ3_XXS"),
    (TL_BLOCK_IQ1_S, "IQ1_S"),
    (TL_BLOCK_IQ4_NL, "IQ4_NL"),
    (TL_BLOCK_IQ3_S, "IQ3_S"),
    (TL_BLOCK_IQ2_S, "IQ2_S"),
    (TL_BLOCK_IQ4_XS, "IQ4_XS"),
    (TL_BLOCK_IQ1_M, "IQ1_M"),
    (TL_BLOCK_TQ1_0, "TQ1_0"),
    (TL_BLOCK_TQ2_0, "TQ2_0"),
    (TL_BLOCK_MXFP4, "MXFP4"),
    (TL_BLOCK_NVFP4, "NVFP4"),
    (TL_BLOCK_Q1_0, "Q1_0"),
    (TL_BLOCK_Q2_0, "Q2_0"),
];

impl Type {
    pub(crate) fn of(dtype: Option<DType>) -> Self {
        TYPES.iter().find(|row| Some(row.1) == dtype).map_or(TL_TYPE_NONE, |row| row.0)
    }
}

impl BlockType {
    pub(crate) fn named(scheme: &str) -> Option<Self> {
        BLOCK_TYPES.iter().find(|row| row.1 == scheme).map(|row| row.0)
    }
}

/// # Safety
///
/// As [`number`].
pub(crate) unsafe fn dtype(code: MaybeUninit<Type>) -> Result<DType> {
    // SAFETY: by this function's contract.
    unsafe { meaning(TYPES, code, "tl_type of elements") }
}

/// # Safety
///
/// As [`number`].
pub(crate) unsafe fn optional_dtype(code: MaybeUninit<Type>) -> Result<Option<DType>> {
    // SAFETY: by this function's contract.
    unsafe { (number(&code) != TL_TYPE_NONE as c_int).then(|| dtype(code)).transpose() }
}

pub(crate) fn name_of(dtype: DType) -> *const c_char {
    static NAMES: LazyLock<Vec<(DType, CString)>> = LazyLock::new(|| {
        DType::ALL.iter().map(|&dtype| (dtype, CString::new(dtype.name()).unwrap_or_default())).collect()
    });
    NAMES.iter().find(|row| row.0 == dtype).map_or(ptr::null(), |row| row.1.as_ptr())
}

/// PyTorch's name of a type, such as "bfloat16". Always valid. NULL if there is no such type.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_type_name(of: MaybeUninit<Type>) -> *const c_char {
    // SAFETY: by the header's rules.
    unsafe { dtype(of) }.map_or(ptr::null(), name_of)
}

/// The bytes of one element. 0 if there is no such type.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_type_size(of: MaybeUninit<Type>) -> usize {
    // SAFETY: by the header's rules.
    unsafe { dtype(of) }.map_or(0, DType::size)
}

/// The type with this name, which may be a short one such as "bf16".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tl_type_from_name(
    name: *const c_char,
    out: Option<&mut MaybeUninit<Type>>,
) -> Status {
    // SAFETY: by the header's rules.
    guard(|| put(out, "out", Type::of(Some(unsafe { string(name, "name") }?.parse()?))))
}
