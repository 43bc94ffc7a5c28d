//! Which inputs of each operator are codes. All numbers here are positions among a node's inputs.

use crate::node::Node;

#[derive(Clone, Copy)]
pub(super) enum Rule {
    /// The scale and the zero point are inputs.
    Scaled {
        scale: usize,
        zero: usize,
        axis: Axis,
    },
    /// The scale is applied some nodes later, and is found by its name.
    ScaledLater {
        zero: usize,
        axis: Axis,
    },
    /// An embedding is quantized only if it is called so.
    Embedding,
    /// `int32`, in units of the product of two scales.
    Bias {
        input_scale: usize,
        weight_scale: usize,
    },
    MatMulNBits,
    GatherBlocks,
    Unsupported,
}

/// What several scales run along.
#[derive(Clone, Copy)]
pub(super) enum Axis {
    /// Negative ones count from the end.
    Fixed(i64),
    /// The attributes `axis` and `block_size` say.
    Stated,
    /// The outputs, by the attribute `transB`.
    Gemm,
    /// The first axis, and for a matrix of scales the last one too.
    Directions,
}

const FIRST: Axis = Axis::Fixed(0);
const ROWS: Axis = Axis::Fixed(-2);
const LAST: Axis = Axis::Fixed(-1);

fn scaled(codes: usize, scale: usize, zero: usize, axis: Axis) -> (usize, Rule) {
    (codes, Rule::Scaled { scale, zero, axis })
}

fn scaled_later(codes: usize, zero: usize, axis: Axis) -> (usize, Rule) {
    (codes, Rule::ScaledLater { zero, axis })
}

fn bias(codes: usize) -> (usize, Rule) {
    (codes, Rule::Bias { input_scale: 1, weight_scale: 4 })
}

pub(super) fn rules(node: &Node) -> Vec<(usize, Rule)> {
    let is_known_domain = node.is_standard() || node.domain == "com.microsoft";
    let name = &*node.op_type;
    match if is_known_domain { name } else { "" } {
        "DequantizeLinear" => vec![scaled(0, 1, 2, Axis::Stated)],
        "MatMulInteger" => vec![scaled_later(0, 2, ROWS), scaled_later(1, 3, LAST)],
        "ConvInteger" => vec![scaled_later(1, 3, FIRST)],
        "Gather" => vec![(0, Rule::Embedding)],
        "MatMulNBits" => vec![(1, Rule::MatMulNBits)],
        "GatherBlockQuantized" => vec![(0, Rule::GatherBlocks)],
        "QLinearConv" => vec![scaled(3, 4, 5, FIRST), bias(8)],
        "QGemm" => vec![scaled(0, 1, 2, ROWS), scaled(3, 4, 5, Axis::Gemm), bias(6)],
        "QLinearMatMul" | "QLinearAdd" | "QLinearMul" => vec![scaled(0, 1, 2, ROWS), scaled(3, 4, 5, LAST)],
        "QLinearWhere" => vec![scaled(1, 2, 3, LAST), scaled(4, 5, 6, LAST)],
        "QLinearConcat" => {
            (2..node.inputs.len()).step_by(3).map(|at| scaled(at, at + 1, at + 2, LAST)).collect()
        }
        "DynamicQuantizeMatMul" => vec![scaled(1, 2, 3, LAST)],
        "MatMulIntegerToFloat" => vec![scaled(0, 2, 4, ROWS), scaled(1, 3, 5, LAST)],
        "DynamicQuantizeLSTM" => vec![scaled(1, 8, 9, Axis::Directions), scaled(2, 10, 11, Axis::Directions)],
        "QAttention" => vec![scaled(1, 4, 7, LAST)],
        "QEmbedLayerNormalization" => (2..7).map(|at| scaled(at, at + 6, at + 11, LAST)).collect(),
        // Its narrow input is the zero point of an activation.
        "QuantizeLinear" => Vec::new(),
        // Narrow numbers are weights to any other operator that a runtime adds, in a packing of its own.
        _ if !node.is_standard() => (0..node.inputs.len()).map(|input| (input, Rule::Unsupported)).collect(),
        _ => Vec::new(),
    }
}
