//! Applies a rule to one stored input of a node.

use super::operators::{Axis, Rule};
use super::{Packed, Scheme};
use crate::node::{Node, Number};
use crate::scopes::{Scopes, Stored};
use crate::{DataType, Tensor};

/// The error says why the codes cannot be decoded.
type Found<T> = Result<T, String>;

/// How the dynamic quantizer of ONNX Runtime ends the names of codes.
const QUANTIZED: &str = "_quantized";
/// No tensor with more axes, or with a longer name, is looked into. Any number of nodes may share it.
const MAX_RANK: usize = 32;
const MAX_NAME: usize = 4096;

pub(super) struct Operand<'l> {
    pub(super) scopes: &'l Scopes,
    pub(super) node: &'l Node,
    pub(super) stored: Stored,
    pub(super) codes: &'l Tensor,
}

impl Operand<'_> {
    pub(super) fn is_codes(&self, rule: Rule) -> bool {
        let data_type = self.codes.data_type;
        match rule {
            Rule::Embedding => data_type.is_narrow() && !self.stored.is_rearranged && self.stem().is_some(),
            Rule::Unsupported => {
                data_type.is_narrow() && self.codes.shape.iter().take(MAX_RANK).any(|&len| len > 1)
            }
            // Floats can only have been cast on their way here.
            _ => data_type.is_narrow() || data_type.name().is_some_and(|name| name.contains("int")),
        }
    }

    pub(super) fn scheme(&self, rule: Rule) -> Found<Scheme> {
        if self.codes.shape.len() > MAX_RANK {
            return Err("it has too many axes".into());
        }
        let scheme = match rule {
            Rule::Scaled { scale, zero, axis } => self.along(axis, self.required(scale)?, self.input(zero)?),
            Rule::ScaledLater { zero, axis } => self.along(axis, self.namesake_scale()?, self.input(zero)?),
            Rule::Embedding => {
                let zero = self.namesake("_zero_point").ok_or("its zero point is not found by its name")?;
                self.along(Axis::Fixed(-1), self.namesake_scale()?, Some(zero))
            }
            Rule::Bias { input_scale, weight_scale } => self.bias(input_scale, weight_scale),
            Rule::MatMulNBits => self.mat_mul_n_bits(),
            Rule::GatherBlocks => self.gather_blocks(),
            Rule::Unsupported => Err("it is quantized in a way that is not supported".into()),
        }?;
        if self.stored.is_rearranged && (scheme.packed.is_some() || scheme.group.iter().any(Option::is_some))
        {
            return Err("it is rearranged before its scales apply".into());
        }
        Ok(scheme)
    }

    fn input(&self, position: usize) -> Found<Option<usize>> {
        let stored = |name| self.scopes.find(name).filter(|found| !found.is_rearranged);
        let found = self.node.input(position).map(|name| stored(name).map(|found| found.position));
        found
            .map(|found| found.ok_or_else(|| format!("it depends on input {position}, which is computed")))
            .transpose()
    }

    fn required(&self, position: usize) -> Found<usize> {
        self.input(position)?.ok_or_else(|| format!("it lacks input {position}"))
    }

    fn stem(&self) -> Option<&str> {
        self.codes.name[1].as_ref()?.strip_suffix(QUANTIZED).filter(|stem| stem.len() <= MAX_NAME)
    }

    fn namesake(&self, ending: &str) -> Option<usize> {
        let found = self.scopes.find(&[self.stem()?, ending].concat())?;
        (!found.is_rearranged).then_some(found.position)
    }

    fn namesake_scale(&self) -> Found<usize> {
        self.namesake("_scale")
            .ok_or_else(|| format!("it is no `X{QUANTIZED}` with an `X_scale`, so its scale is unknown"))
    }

    fn int(&self, name: &str, default: Option<i64>) -> Found<i64> {
        match (self.node.number(name), default) {
            (Some(Number::Int(value)), _) | (None, Some(value)) => Ok(value),
            _ => Err(format!("it depends on the attribute `{name}`, which the node does not state")),
        }
    }

    fn size(&self, name: &str, default: Option<i64>) -> Found<u64> {
        let size = u64::try_from(self.int(name, default)?).ok().filter(|&size| size > 0);
        size.ok_or_else(|| format!("it has an attribute `{name}` that is not positive"))
    }

    fn bits(&self) -> Found<u8> {
        match self.int("bits", Some(4))? {
            bits @ (2 | 4 | 8) if self.codes.data_type == DataType::UINT8 => Ok(bits as u8),
            bits => {
                Err(format!("it packs {bits} bits into {}, which is not supported", self.codes.data_type))
            }
        }
    }

    fn axis(&self, axis: i64) -> Found<usize> {
        let rank = self.codes.shape.len() as i64;
        let is_valid = (-rank..rank).contains(&axis);
        is_valid.then(|| axis.rem_euclid(rank) as usize).ok_or_else(|| format!("it lacks the axis {axis}"))
    }

    /// Boxes of `len` along `axis`, and of `rest` along all others.
    fn group(&self, axis: usize, len: u64, rest: Option<u64>) -> Vec<Option<u64>> {
        (0..self.codes.shape.len()).map(|each| if each == axis { Some(len) } else { rest }).collect()
    }

    fn along(&self, axis: Axis, scale: usize, zero_point: Option<usize>) -> Found<Scheme> {
        let scales = &self.scopes.tensors[scale];
        let group = match axis {
            _ if scales.shape.len() > MAX_RANK => return Err("its scales have too many axes".into()),
            _ if scales.is_single() => vec![None; self.codes.shape.len()],
            Axis::Fixed(axis) => self.group(self.axis(axis)?, 1, None),
            Axis::Gemm => {
                self.group(self.axis(if self.int("transB", Some(0))? == 0 { 1 } else { 0 })?, 1, None)
            }
            Axis::Directions => vec![Some(1), None, (scales.shape.len() > 1).then_some(1)],
            Axis::Stated => {
                let axis = self.axis(self.int("axis", Some(1))?)?;
                match self.int("block_size", Some(0))? {
                    0 => self.group(axis, 1, None),
                    _ => self.group(axis, self.size("block_size", None)?, Some(1)),
                }
            }
        };
        Ok(Scheme { scale, zero_point, factor: None, group, packed: None })
    }

    fn bias(&self, input_scale: usize, weight_scale: usize) -> Found<Scheme> {
        if self.codes.data_type != DataType::INT32
            || self.node.number("alpha").is_some_and(|it| it != Number::Float(1.0))
        {
            return Err("it is a bias whose unit is not known".into());
        }
        let scheme = self.along(Axis::Fixed(-1), self.required(weight_scale)?, None)?;
        Ok(Scheme { factor: Some(self.required(input_scale)?), ..scheme })
    }

    fn mat_mul_n_bits(&self) -> Found<Scheme> {
        if self.int("weight_prepacked", Some(0))? != 0 {
            return Err("it is prepacked for a kernel, which is not supported".into());
        }
        let shape = vec![self.size("N", None)?, self.size("K", None)?];
        let packed = Packed { bits: self.bits()?, shape, is_transposed: true, group_index: self.input(4)? };
        self.of_blocks(vec![Some(1), Some(self.size("block_size", None)?)], Some(packed))
    }

    fn gather_blocks(&self) -> Found<Scheme> {
        let axis = self.axis(self.int("quantize_axis", Some(1))?)?;
        let group = self.group(axis, self.size("block_size", Some(128))?, Some(1));
        match self.codes.data_type.name() {
            Some("int4" | "uint4") => self.of_blocks(group, None),
            _ if axis + 1 != group.len() => {
                Err("it is packed along another axis than that of its blocks".into())
            }
            _ => {
                let (bits, mut shape) = (self.bits()?, self.codes.shape.clone());
                shape[axis] = shape[axis].saturating_mul((8 / bits).into());
                self.of_blocks(group, Some(Packed { bits, shape, is_transposed: false, group_index: None }))
            }
        }
    }

    /// Both operators of blocks take their scales and zero points in the same places.
    fn of_blocks(&self, group: Vec<Option<u64>>, packed: Option<Packed>) -> Found<Scheme> {
        Ok(Scheme { scale: self.required(2)?, zero_point: self.input(3)?, factor: None, group, packed })
    }
}
