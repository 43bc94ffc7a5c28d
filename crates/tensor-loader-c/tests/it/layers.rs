use std::mem::MaybeUninit;
use std::slice;

use tensor_loader_c::Role::*;
use tensor_loader_c::Status::*;
use tensor_loader_c::*;

use crate::support::*;

fn describe(layer: &LayerHandle) -> LayerInfo {
    output(|out| tl_layer_describe(Some(layer), out))
}

fn layer(model: &str, name: &str) -> Box<LayerHandle> {
    let weights = open(model);
    let at = |index| made(|out| tl_weights_layer_at(Some(&weights), index, out));
    let count = output(|out| tl_weights_layer_count(Some(&weights), out));
    assert_eq!(
        handle(|out| tl_weights_layer_at(Some(&weights), count, out)).unwrap_err(),
        TL_INVALID_ARGUMENT
    );
    (0..count).map(at).find(|layer| bytes(describe(layer).name).ends_with(name.as_bytes())).unwrap()
}

fn part(layer: &LayerHandle, role: Role) -> Option<Box<TensorHandle>> {
    output(|out| unsafe { tl_layer_part(Some(layer), MaybeUninit::new(role), out) })
}

#[test]
fn a_layer_is_described_and_gives_the_producers_values() {
    let layer = layer("quantized/awq-gemm", "mlp.up.weight");
    let info = describe(&layer);
    let shapes = unsafe {
        [slice::from_raw_parts(info.shape, info.rank), slice::from_raw_parts(info.group, info.group_rank)]
    };
    assert_eq!((shapes, info.bits, info.stored_count), ([&[32, 96][..], &[1, 32]], 4, 3));
    assert_eq!(info.byte_len, 96 * 4 * 4 + 3 * 4 * 4 + 3 * 32 * 2);
    assert!(bytes(info.scheme).starts_with(b"awq"));
    assert_eq!(name(&made(|out| tl_layer_stored_at(Some(&layer), 0, out))), "mlp.up.qweight");

    let expected = tensor(&open("quantized/awq-gemm.dequantized.safetensors"), c"mlp.up.weight");
    let real = made(|out| tl_layer_dequantize(Some(&layer), out));
    let rounded = made(|out| unsafe { tl_tensor_cast(Some(&real), tl_tensor_dtype(Some(&expected)), out) });
    assert_eq!(read(&rounded), read(&expected));
}

#[test]
fn each_role_finds_its_tensor() {
    for (model, role, ending) in [
        ("gptq-4bit-act-order", TL_ROLE_CODES, Some("qweight")),
        ("gptq-4bit-act-order", TL_ROLE_SCALES, Some("scales")),
        ("gptq-4bit-act-order", TL_ROLE_ZERO_POINTS, Some("qzeros")),
        ("gptq-4bit-act-order", TL_ROLE_GROUP_INDEX, Some("g_idx")),
        ("gptq-4bit-act-order", TL_ROLE_BIASES, None),
        ("mlx-affine", TL_ROLE_BIASES, Some("biases")),
        ("compressed-nvfp4", TL_ROLE_GLOBAL_SCALE, Some("weight_global_scale")),
    ] {
        let found = part(&layer(&format!("quantized/{model}"), ""), role).map(|its| name(&its));
        assert_eq!(found.as_ref().and_then(|name| name.rsplit('.').next()), ending);
    }
    let unknown =
        handle(|out| unsafe { tl_layer_part(Some(&layer("quantized/awq-gemm", "")), forged(6), out) });
    assert_fails(unknown.unwrap_err(), TL_INVALID_ARGUMENT, "6 is no tl_role");
}

#[test]
fn a_share_stays_packed_and_cuts_no_group() {
    let layer = layer("quantized/awq-gemm", "mlp.up.weight");
    let share = made(|out| tl_layer_narrow(Some(&layer), 1, 32, 96, out));
    let [whole, half] = [&layer, &share].map(|its| part(its, TL_ROLE_CODES).unwrap());
    assert_eq!(read(&half).unwrap(), read(&whole).unwrap()[32 * 4 * 4..]);
    assert!(handle(|out| tl_layer_narrow(Some(&layer), 1, 48, 96, out)).is_err());

    assert_eq!(tl_tensor_part_count(Some(&whole)), 2);
    let mut parts = [0, 1].map(|index| name(&made(|out| tl_tensor_part_at(Some(&whole), index, out))));
    parts.sort();
    assert_eq!(parts, ["mlp.up.qzeros", "mlp.up.scales"]);
}
