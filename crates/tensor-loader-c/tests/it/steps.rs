use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};

use tensor_loader_c::LayoutCode::*;
use tensor_loader_c::Status::*;
use tensor_loader_c::Type::*;
use tensor_loader_c::*;

use crate::support::*;

unsafe extern "C" fn contains(part: *mut c_void, name: Text) -> bool {
    let [part, name] =
        [part.cast_const().cast(), name.data].map(|text| unsafe { CStr::from_ptr(text) }.to_str().unwrap());
    name.contains(part)
}

fn part(text: &'static CStr) -> *mut c_void {
    text.as_ptr().cast_mut().cast()
}

#[test]
fn filtering_renaming_and_casting_compose() {
    unsafe extern "C" fn shorten(_: *mut c_void, name: Text) -> *const c_char {
        if bytes(name).ends_with(b"bias") { null() } else { unsafe { name.data.add(4) } }
    }
    let model = made(|out| tl_weights_served(Some(&open("torch/mlp.pt")), out));
    let some = made(|out| unsafe { tl_weights_filter(Some(&model), Some(contains), part(c"mlp.0"), out) });
    let renamed = made(|out| unsafe { tl_weights_rename(Some(&some), Some(shorten), null_mut(), out) });
    assert_eq!(names(&renamed), ["0.weight", "mlp.0.bias"]);
    let wide =
        made(|out| unsafe { tl_weights_cast_to(Some(&renamed), MaybeUninit::new(TL_TYPE_FLOAT64), out) });
    let expected =
        floats(&tensor(&model, c"mlp.0.weight")).into_iter().flat_map(|value| f64::from(value).to_le_bytes());
    assert_eq!(contents(&wide)["0.weight"], Vec::from_iter(expected));
}

#[test]
fn bad_new_names_are_refused() {
    extern "C" fn always(name: *mut c_void, _: Text) -> *const c_char {
        name.cast()
    }
    let model = open("torch/mlp.pt");
    let rename = |callback, name| {
        handle(|out| unsafe { tl_weights_rename(Some(&model), callback, part(name), out) }).unwrap_err()
    };
    assert_fails(rename(Some(always), c"\xff"), TL_INVALID_ARGUMENT, "a new name is not UTF-8");
    assert_fails(rename(Some(always), c"same"), TL_INVALID_ARGUMENT, "same");
    assert_fails(rename(None, c""), TL_INVALID_ARGUMENT, "rename is NULL");
}

#[test]
fn metadata_and_side_files_are_filtered() {
    let (folder, checkpoint) = (open("ct2/seq2seq-folder"), open("torch/values-protocol-4-torch2.pt"));
    let fewer =
        made(|out| unsafe { tl_weights_filter_files(Some(&folder), Some(contains), part(c"config"), out) });
    assert!(tl_weights_file_count(Some(&folder)) > 1 && tl_weights_file_count(Some(&fewer)) == 1);
    let fewer = made(|out| unsafe {
        tl_weights_filter_metadata(Some(&checkpoint), Some(contains), part(c"nowhere"), out)
    });
    assert!(tl_weights_metadata_count(Some(&checkpoint)) > 0 && tl_weights_metadata_count(Some(&fewer)) == 0);
}

#[test]
fn layouts_are_those_of_transformers_and_llama_cpp() {
    let arrange = |name, layout, config| {
        handle(|out| unsafe { tl_weights_in_layout(Some(&open(name)), layout, config, out) })
    };
    let expected = contents(&open("architectures/mixtral.module.safetensors"));
    let config = c_path(std::fs::read_to_string(fixture("architectures/mixtral/config.json")).unwrap());
    let layout = MaybeUninit::new(TL_LAYOUT_TRANSFORMERS);
    assert_eq!(contents(&arrange("architectures/mixtral", layout, null()).unwrap()), expected);
    assert_eq!(
        contents(&arrange("architectures/mixtral/model.safetensors", layout, config.as_ptr()).unwrap()),
        expected
    );

    for (source, layout, name) in [
        ("llama-cpp/llama3", TL_LAYOUT_LLAMA_CPP, "blk.0.attn_q.weight"),
        ("llama-cpp/mixtral.gguf", TL_LAYOUT_HUB, "model.layers.0.block_sparse_moe.experts.0.w1.weight"),
    ] {
        assert!(
            names(&arrange(source, MaybeUninit::new(layout), null()).unwrap()).contains(&name.to_owned())
        );
    }
    assert_fails(
        arrange("torch/mlp.pt", forged(0), null()).unwrap_err(),
        TL_INVALID_ARGUMENT,
        "0 is no tl_layout",
    );
}

#[test]
fn the_declared_type_follows_a_cast() {
    let half = made(|out| unsafe { tl_weights_cast(Some(&open("llama-cpp/llama3")), c"fp16".as_ptr(), out) });
    assert_eq!(output(|out| tl_weights_declared_type(Some(&half), out)), TL_TYPE_FLOAT16);
    assert_eq!(output(|out| tl_weights_declared_type(Some(&open("torch/mlp.pt")), out)), TL_TYPE_NONE);
}

#[test]
fn an_adapter_merges_as_in_peft() {
    let (base, adapter) = (open("lora/attention/base"), open("lora/attention/adapter"));
    let merged = made(|out| tl_weights_with_lora(Some(&base), Some(&adapter), out));
    let halves = [0.25, 0.75].map(|factor| Weighted { weights: Some(&adapter), factor });
    let in_halves =
        made(|out| unsafe { tl_weights_merge(Some(&base), null(), 0, halves.as_ptr(), 2, forged(0), out) });
    assert_ne!(contents(&merged), contents(&base));
    for expected in tensors(&open("lora/attention/merged.safetensors")) {
        for found in [&merged, &in_halves].map(|model| tensor(model, &c_path(name(&expected)))) {
            assert!(
                floats(&found)
                    .iter()
                    .zip(floats(&expected))
                    .all(|(found, expected)| (found - expected).abs() < 1e-5)
            );
        }
    }
}

#[test]
fn checkpoints_are_averaged_by_their_factors() {
    static VALUES: [[u8; 4]; 2] = [1f32.to_le_bytes(), 5f32.to_le_bytes()];
    let [one, five] = [0, 1].map(|index| lend(TL_TYPE_FLOAT32, &VALUES[index], &[1]));
    let base = made(|out| unsafe { tl_weights_from_tensors(&Some(&*one), 1, out) });
    let other = made(|out| unsafe { tl_weights_with_tensors(Some(&base), &Some(&*five), 1, out) });
    let (thrice, to) = (Weighted { weights: Some(&other), factor: 3.0 }, MaybeUninit::new(TL_TYPE_FLOAT64));
    let mean = made(|out| unsafe { tl_weights_merge(Some(&base), &thrice, 1, null(), 0, to, out) });
    assert_eq!(contents(&mean)["t"], 4f64.to_le_bytes());
}

#[test]
fn a_model_is_quantized_by_its_rules_and_tells_the_cost() {
    let (model, mut quantizer) =
        (open("quantizing/llama"), made(|out| unsafe { tl_quantizer_new(c"int4".as_ptr(), out) }));
    let mut add_rule = |name: &CStr| unsafe {
        tl_quantizer_add_rule(Some(&mut quantizer), name.as_ptr(), Some(contains), part(c"o_proj"))
    };
    assert_eq!([c"int3", c"keep"].map(&mut add_rule), [TL_INVALID_ARGUMENT, TL_OK]);
    let small = made(|out| tl_weights_quantize(Some(&model), Some(&quantizer), out));
    assert_eq!(output(|out| tl_weights_layer_count(Some(&small), out)), 6);
    assert_eq!(
        tl_tensor_type(Some(&tensor(&small, c"model.layers.0.self_attn.o_proj.weight"))),
        TL_TYPE_BFLOAT16
    );

    let error = || {
        output(|error| tl_weights_quantization_cost(Some(&small), Some(&mut MaybeUninit::uninit()), error))
    };
    assert!(error().is_nan());
    let bytes: usize = contents(&small).values().map(Vec::len).sum();
    let count: usize = tensors(&model).iter().map(|its| shape(its).iter().product::<usize>()).sum();
    let bits =
        output(|bits| tl_weights_quantization_cost(Some(&small), bits, Some(&mut MaybeUninit::uninit())));
    assert_eq!(bits, 8.0 * bytes as f64 / count as f64);
    assert!((0.01..0.3).contains(&error()), "{}", error());
}

#[test]
fn a_tensor_is_quantized_to_blocks() {
    let codes = lend(TL_TYPE_INT8, &[127; 32], &[1, 32]);
    let real = made(|out| unsafe { tl_tensor_cast(Some(&codes), c"float32".as_ptr(), out) });
    let mut quantizer = made(|out| unsafe { tl_quantizer_new(c"Q8_0".as_ptr(), out) });
    let blocks = made(|out| tl_tensor_quantize(Some(&real), Some(&quantizer), out));
    assert_eq!(tl_tensor_block_type(Some(&blocks)), BlockType::TL_BLOCK_Q8_0);
    // A scale of 1 in float16, and the codes.
    assert_eq!(read(&blocks).unwrap(), [&[0x00, 0x3c][..], &[127; 32]].concat());

    let mut weigh =
        |name| unsafe { tl_quantizer_set_importance(Some(&mut quantizer), c_path(fixture(name)).as_ptr()) };
    assert_eq!(["absent", "importance/experts.gguf"].map(&mut weigh), [TL_NO_SUCH_FILE, TL_OK]);
    assert_fails(
        handle(|out| unsafe { tl_quantizer_new(c"Q9".as_ptr(), out) }).unwrap_err(),
        TL_INVALID_ARGUMENT,
        "Q4_K_M",
    );
}
