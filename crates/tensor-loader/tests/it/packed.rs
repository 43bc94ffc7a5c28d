//! Layers as a runtime takes them that keeps its weights packed, and what GGUF's blocks need beside them.

use std::fs;

use gguf_format::{Array, ByteOrder, Header, TensorType, ValueType};
use proptest::prelude::*;
use proptest::sample::Index;
use tensor_loader::{ErrorKind, QuantizedLayer, SaveOptions, Tensor, Weights, bare_codes};

use crate::gguf_reading::crafted;
use crate::schemes::{folders, with_tensors};
use crate::{contents, open, seeded};

fn layer(model: &str, name: &str) -> QuantizedLayer {
    let layers = open(model).quantized_layers().unwrap();
    layers.into_iter().find(|layer| layer.name() == name).unwrap()
}

fn values(tensor: &Tensor) -> (Vec<usize>, Vec<u8>) {
    (tensor.shape().to_vec(), tensor.bytes().unwrap().into())
}

#[test]
fn a_layer_tells_its_bits_its_group_and_the_role_of_each_part() {
    let name = |part: Option<Tensor>| {
        part.map_or(String::new(), |part| part.name().rsplit('.').next().unwrap().into())
    };
    for (model, weight, bits, group, roles) in [
        ("quantized/gptq-3bit-act-order", "mlp.up.weight", 3, [1, 32], "scales qzeros g_idx"),
        ("quantized/awq-gemv", "mlp.up.weight", 4, [1, 32], "scales qzeros"),
        ("quantized/fp8-blocks", "mlp.up.weight", 8, [16, 32], "weight_scale_inv"),
        ("quantized/fp8-inverse", "mlp.up.weight", 8, [1, 32], "weight_scale_inv"),
        ("quantized/compressed-nvfp4", "mlp.up.weight", 4, [1, 16], "weight_scale weight_global_scale"),
        ("quantized/mlx-affine", "model.layers.3.up.weight", 5, [1, 32], "scales biases"),
        ("quantized/bitsandbytes-gpt2", "h.0.mlp.c_fc.weight", 8, [16, 1], "SCB"),
        ("gguf/blocks.gguf", "Q6_K", 6, [1, 256], ""),
    ] {
        let layer = layer(model, weight);
        let parts =
            [layer.scales(), layer.zero_points(), layer.biases(), layer.group_index(), layer.global_scale()];
        let parts: Vec<_> = parts.map(name).into_iter().filter(|name| !name.is_empty()).collect();
        assert_eq!((layer.bits(), layer.group(), &*parts.join(" ")), (bits, &group[..], roles), "{model}");
    }
}

/// The slice is saved and opened again, so that its values come from its own parts.
#[test]
fn a_packed_slice_dequantizes_to_the_slice_of_the_values() {
    const NEVER: [&str; 5] =
        ["bitsandbytes nf4", "bitsandbytes fp4", "comfy int8 rotated", "comfy nvfp4", "comfy mxfp8"];
    for folder in folders() {
        let weights = Weights::open(&folder).unwrap();
        let mut layers = weights.quantized_layers().unwrap();
        layers.dedup_by_key(|layer| (layer.scheme().to_owned(), layer.group().to_vec()));
        for layer in layers {
            let is_supported =
                !matches!(layer.narrow(0, ..1), Err(error) if error.kind() == ErrorKind::Unsupported);
            assert!(
                is_supported || NEVER.contains(&layer.scheme()) || folder.ends_with("mxfp4"),
                "{layer:?}"
            );
            proptest!(seeded(5), |(cuts: [[Index; 2]; 3])| if is_supported {
                let (mut packed, mut expected) = (layer.clone(), layer.dequantized().clone());
                for (axis, ends) in cuts.iter().enumerate().take(layer.shape().len()) {
                    let (len, group) = (layer.shape()[axis], layer.group()[axis]);
                    // Any 32 codes are whole words.
                    let step = if group < len { group } else { 1 };
                    let step = if layer.narrow(axis, ..step.min(len)).is_ok() { step } else { group.max(32) };
                    let [a, b] = ends.map(|end| end.index(len.div_ceil(step)));
                    let range = a.min(b) * step..len.min((a.max(b) + 1) * step);
                    (packed, expected) = (packed.narrow(axis, range.clone())?, expected.narrow(axis, range)?);
                }
                prop_assert!(bare_codes(packed.stored()).is_empty());
                prop_assert!(values(&packed.codes().dequantized()?) == values(&expected));
                let copy = with_tensors(&weights, packed.stored().iter().cloned());
                let found = Weights::open(copy.path())?.dequantized()?.tensor(layer.name())?;
                prop_assert!(values(&found) == values(&expected), "{:?} {:?}", folder, packed);
            });
        }
    }
}

#[test]
fn a_slice_of_blocks_or_of_channels_dequantizes_to_the_slice_of_the_values() {
    let models =
        ["gguf/blocks.gguf", "ct2/seq2seq-int8.bin"].map(|name| open(name).quantized_layers().unwrap());
    proptest!(seeded(6), |(axis: Index, ends: [Index; 2])| for layer in models.iter().flatten() {
        let axis = axis.index(layer.shape().len());
        let step = if layer.scales().is_some() { 1 } else { layer.group()[axis] };
        let [a, b] = ends.map(|end| end.index(layer.shape()[axis] / step));
        let range = a.min(b) * step..(a.max(b) + 1) * step;
        let packed = layer.narrow(axis, range.clone())?;
        prop_assert_eq!((packed.scheme(), packed.stored().len()), (layer.scheme(), layer.stored().len()));
        prop_assert!(values(packed.dequantized()) == values(&layer.dequantized().narrow(axis, range)?));
    });
}

#[test]
fn a_cut_through_a_group_a_block_or_a_word_is_an_error() {
    for (model, name, axis, words) in [
        ("gguf/blocks.gguf", "Q4_K", 1, "blocks of 256"),
        ("quantized/awq-gemm", "mlp.up.weight", 1, "group of 32"),
        ("quantized/awq-gemm", "mlp.up.weight", 0, "word"),
        ("quantized/fp8-blocks", "mlp.up.weight", 0, "group of 16"),
    ] {
        let error = layer(model, name).narrow(axis, 4..).unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidArgument && error.to_string().contains(words), "{error}");
    }
}

#[test]
fn the_codes_of_a_transposed_square_do_not_pass_for_its_values() {
    let square = layer("quantized/bitsandbytes-gpt2", "h.0.attn.c_proj.weight");
    assert!(square.codes().narrow(0, ..4).unwrap().dequantized().is_err());
}

fn saved(model: &Weights, options: &SaveOptions) -> tensor_loader::Result<Weights> {
    let folder = crate::scratch();
    options.save_model(folder.path().join("model.gguf"), model)?;
    let first = folder.path().read_dir().unwrap().next().unwrap().unwrap().path();
    Weights::options().mmap(false).open(first)
}

#[test]
fn nvfp4_takes_its_second_scale_from_any_part_of_the_model() {
    let file = crafted(ByteOrder::Little, |writer| {
        writer.add_tensor("x.weight", TensorType::NVFP4, &[3, 2, 64])?;
        writer.add_tensor("x.scale", TensorType::F16, &[3])?;
        writer.add_tensor("x.input_scale", TensorType::F16, &[3])
    });
    let model = Weights::from_bytes(file).unwrap();
    let alone = model.filtered(|name| name == "x.weight").unwrap();
    assert!(saved(&alone, &SaveOptions::new()).unwrap_err().to_string().contains("scales"));
    assert!(
        saved(&model.renamed(|name| name.replace("x.weight", "y.weight")).unwrap(), &SaveOptions::new())
            .is_err()
    );
    let bare = saved(&alone, &SaveOptions::new().keep_integers(true)).unwrap().dequantized().unwrap();
    let bare = bare.tensor("x.weight").unwrap().to_vec::<f32>().unwrap();
    let factors = model.tensor("x.scale").unwrap().to_vec::<half::f16>().unwrap();
    let expected: Vec<_> =
        bare.iter().enumerate().map(|(at, value)| value * factors[at / 128].to_f32()).collect();
    assert_ne!(bare, expected);

    for model in [saved(&model, &SaveOptions::new().max_shard_size(1)).unwrap(), model] {
        let real = model.dequantized().unwrap();
        assert!(real.names().eq(["x.weight"]));
        assert_eq!(real.tensor("x.weight").unwrap().to_vec::<f32>().unwrap(), expected);
        let expert = model.quantized_layers().unwrap()[0].narrow(0, 2..).unwrap();
        assert_eq!(expert.dequantized().to_vec::<f32>().unwrap(), expected[256..]);
    }
}

#[test]
fn a_scale_in_gguf_is_applied_and_dropped_or_refused() {
    let with_scale = |tensor_type| {
        let file = crafted(ByteOrder::Little, |writer| {
            writer.add_tensor("a.weight", tensor_type, &[2, 64])?;
            writer.add_tensor("a.weight_scale", TensorType::F32, &[1])
        });
        saved(&Weights::from_bytes(file).unwrap(), &SaveOptions::new()).unwrap().dequantized()
    };
    assert!(with_scale(TensorType::F8_E4M3).unwrap().names().eq(["a.weight"]));
    assert!(with_scale(TensorType::NVFP4).unwrap_err().to_string().contains("a.weight_scale"));
    assert!(saved(&open("quantized/fp8-blocks"), &SaveOptions::new()).is_err());
}

#[test]
fn the_true_shapes_of_comfyui_follow_a_renaming() {
    let file = crafted(ByteOrder::Little, |writer| {
        for (name, tensor_type) in [("net.a.weight", TensorType::Q8_0), ("net.b.weight", TensorType::F16)] {
            let lengths = [4, 32, 2, 2].map(gguf_format::Value::I32);
            let shape = Array::new(ValueType::I32, &lengths)?;
            writer.add_metadata(&*format!("comfy.gguf.orig_shape.{name}"), shape)?;
            writer.add_tensor(name, tensor_type, &[2, 256])?;
        }
        Ok(())
    });
    let model = Weights::from_bytes(file).unwrap();
    assert_eq!(model.tensor("net.b.weight").unwrap().shape(), [2, 256]);
    let renamed = model.renamed(|name| name.replace("net", "unet")).unwrap();
    for model in [renamed, model.subtree("net").unwrap(), model.state_dict().unwrap(), model] {
        let copy = saved(&model, &SaveOptions::new()).unwrap();
        let late = model.dequantized().unwrap().state_dict().unwrap();
        for real in [copy.state_dict().unwrap().dequantized().unwrap(), late] {
            assert!(real.tensors().map(|tensor| tensor.shape().to_vec()).eq([[4, 32, 2, 2]; 2]));
            assert!(real.metadata().is_empty(), "{:?}", real.metadata());
        }
    }
}

#[test]
fn an_unknown_type_is_split_merged_and_copied_but_never_decoded() {
    // No type has the number 77, and as 40 the tensor would run into the next.
    for type_id in [77, 40] {
        let file = crafted(ByteOrder::Little, |writer| {
            writer.add_tensor("first", TensorType::F32, &[8])?;
            writer.add_tensor_by_id("fork", type_id, &[4, 64], 64)?;
            writer.add_tensor("last", TensorType::F32, &[8])
        });
        let model = Weights::from_bytes(file.clone()).unwrap();
        assert!(model.names().eq(["first", "last"]) && model.skipped()[0].reason().contains("fork"));
        let folder = crate::scratch();
        let split = saved(&model, &SaveOptions::new().max_shard_size(if type_id == 77 { 1 } else { 128 }));
        let merged = folder.path().join("merged.gguf");
        SaveOptions::new().save_model(&merged, &split.unwrap()).unwrap();
        assert!(fs::read(&merged).unwrap() == file, "{type_id}");

        let renamed = saved(&model.renamed(str::to_uppercase).unwrap(), &SaveOptions::new()).unwrap();
        assert_eq!(renamed.skipped()[0].name(), "FORK");
        assert!(saved(&model.dequantized().unwrap(), &SaveOptions::new()).is_err());
        assert!(SaveOptions::new().save_model(folder.path().join("other.safetensors"), &model).is_err());
        let without = saved(&model, &SaveOptions::new().skip_unsupported(true)).unwrap();
        assert!(without.skipped().is_empty() && contents(&without) == contents(&model));
        assert_eq!(Header::parse(&file).unwrap().tensors()[1].tensor_type(), None);
    }
}
