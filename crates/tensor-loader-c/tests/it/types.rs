use std::ffi::CStr;
use std::mem::MaybeUninit;

use gguf_format::TensorType;
use tensor_loader::DType;
use tensor_loader_c::Status::*;
use tensor_loader_c::*;

use crate::support::*;

#[test]
fn every_type_has_its_constant() {
    for dtype in DType::ALL {
        let code = output(|out| unsafe { tl_type_from_name(c_path(dtype.name()).as_ptr(), out) });
        assert_eq!(format!("{code:?}"), format!("TL_TYPE_{}", dtype.name().to_uppercase()));
        assert_eq!(
            unsafe { CStr::from_ptr(tl_type_name(MaybeUninit::new(code))) }.to_str(),
            Ok(dtype.name())
        );
        assert_eq!(unsafe { tl_type_size(MaybeUninit::new(code)) }, dtype.size());
    }
}

#[test]
fn the_values_of_types_never_change() {
    let name = |number| unsafe { CStr::from_ptr(tl_type_name(forged(number))) }.to_str().unwrap();
    assert_eq!(
        Vec::from_iter((1..=29).map(name)).join(" "),
        "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex32 \
         bcomplex32 complex64 complex128 float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz float8_e8m0fnu \
         float8_e5m3fnu float4_e2m1fn_x2 bits8 bits16 bits1x8 bits2x4 bits4x2"
    );
}

#[test]
fn a_number_that_is_no_type_is_refused() {
    let tensor = lend(Type::TL_TYPE_INT8, &[1], &[1]);
    for number in [0, -1, 1000] {
        assert!(unsafe { tl_type_name(forged(number)).is_null() && tl_type_size(forged(number)) == 0 });
        let cast = handle(|out| unsafe { tl_tensor_cast_to(Some(&tensor), forged(number), out) });
        assert_fails(cast.unwrap_err(), TL_INVALID_ARGUMENT, &format!("{number} is no tl_type"));
    }
    assert_eq!(
        (tl_tensor_type(None), tl_tensor_block_type(None)),
        (Type::TL_TYPE_NONE, BlockType::TL_BLOCK_NONE)
    );
}

#[test]
fn every_block_type_has_its_number_in_ggml() {
    let header = include_str!("../../include/tensor_loader.h");
    for blocks in TensorType::ALL.iter().filter(|its| its.is_quantized()) {
        assert!(header.contains(&format!("TL_BLOCK_{blocks} = {},", blocks.id())), "{blocks}");
    }
    for tensor in ["gguf/blocks.gguf", "gguf/grids.gguf", "gguf/plain.gguf"]
        .iter()
        .flat_map(|name| tensors(&open(name)))
    {
        let expected = TensorType::from_name(str::from_utf8(bytes(tl_tensor_scheme(Some(&tensor)))).unwrap());
        assert_eq!(tl_tensor_block_type(Some(&tensor)) as i32, expected.map_or(-1, |its| its.id() as i32));
        assert!(!tl_tensor_has_big_endian_blocks(Some(&tensor)));
    }
    assert!(
        tensors(&open("gguf/big-endian.gguf")).iter().any(|its| tl_tensor_has_big_endian_blocks(Some(its)))
    );
    // These have the names of two types of GGUF, and other layouts.
    for tensor in ["mxfp4", "modelopt-nvfp4", "compressed-nvfp4"]
        .iter()
        .flat_map(|name| tensors(&open(&format!("quantized/{name}"))))
    {
        assert_eq!(tl_tensor_block_type(Some(&tensor)), BlockType::TL_BLOCK_NONE);
    }
}

#[test]
fn the_version_is_the_crates() {
    let number = tl_version_number();
    let dotted = format!("{}.{}.{}", number / 1_000_000, number / 1000 % 1000, number % 1000);
    assert_eq!(
        [unsafe { CStr::from_ptr(tl_version()) }.to_str().unwrap(), &dotted],
        [env!("CARGO_PKG_VERSION"); 2]
    );
}
