//! What a caller is told about a quantized layer.

use super::form::{Form, Role};
use crate::Tensor;
use crate::view::Dims;

/// A quantized weight, with the tensors that it is stored as. See
/// [`Weights::quantized_layers`](crate::Weights::quantized_layers).
///
/// Its parts are as the file has them, so [`scheme`](Self::scheme) says how they are packed.
#[derive(Clone, Debug)]
pub struct QuantizedLayer {
    values: Tensor,
    pub(super) form: Form,
    group: Dims,
    stored: Vec<Tensor>,
    /// Of each of `stored`. Empty if the codes know their own parts.
    pub(super) roles: Vec<Role>,
    pub(super) byte_len: u64,
}

impl QuantizedLayer {
    /// The codes come first in `stored`.
    pub(super) fn new(values: Tensor, form: Form, stored: Vec<Tensor>, roles: Vec<Role>) -> Self {
        let byte_len = stored.iter().map(|part| part.byte_len_u64()).fold(0, u64::saturating_add);
        let mut group = form.group.clone();
        if form.is_transposed {
            group.reverse();
        }
        for (size, &len) in group.iter_mut().zip(values.shape()).filter(|(size, _)| **size == usize::MAX) {
            *size = len;
        }
        Self { values, form, group, stored, roles, byte_len }
    }

    /// The same layer, whose tensors are now these. Its name changes as that of the codes did.
    pub(super) fn stored_as(&self, stored: Vec<Tensor>) -> Self {
        let (old, new) = (self.stored[0].name(), stored[0].name());
        let common =
            old.chars().zip(self.name().chars()).take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum();
        let name = new
            .strip_suffix(&old[common..])
            .map_or(new.to_owned(), |stem| [stem, &self.name()[common..]].concat());
        Self { values: self.values.with_name(&name), stored, ..self.clone() }
    }

    /// Its name among the [dequantized](crate::Weights::dequantized) weights.
    pub fn name(&self) -> &str {
        self.values.name()
    }

    /// The name of its quantization, such as `"Q4_K"` or `"gptq int4"`.
    pub fn scheme(&self) -> &str {
        &self.form.scheme
    }

    /// The shape of its real values.
    pub fn shape(&self) -> &[usize] {
        self.values.shape()
    }

    /// The width that a code is stored in, which for torchao is always a byte. For a type of GGUF it is the number in its name.
    pub fn bits(&self) -> usize {
        self.form.bits
    }

    /// The shape of the values that share a scale, or a block of GGUF: `[1, 128]` for groups of 128 inputs. Those
    /// at the edges may be short. With a [`group_index`](Self::group_index), they need not be neighbours.
    pub fn group(&self) -> &[usize] {
        &self.group
    }

    /// Its real values, as a lazy `float32` tensor.
    pub fn dequantized(&self) -> &Tensor {
        &self.values
    }

    /// The listed tensors that it is made of. The first holds the codes.
    pub fn stored(&self) -> &[Tensor] {
        &self.stored
    }

    /// Its codes, packed as they are stored.
    pub fn codes(&self) -> &Tensor {
        &self.stored[0]
    }

    /// The scale of each group, as it is stored: with bitsandbytes' double quantization these are codes themselves. `None`
    /// for blocks of GGUF, which hold their own.
    pub fn scales(&self) -> Option<Tensor> {
        self.part(Role::Scales)
    }

    /// The zero point of each group, packed as it is stored. `None` if the scheme fixes it.
    pub fn zero_points(&self) -> Option<Tensor> {
        self.part(Role::ZeroPoints)
    }

    /// What MLX adds to each group after scaling. It is not the layer's `bias`.
    pub fn biases(&self) -> Option<Tensor> {
        self.part(Role::Biases)
    }

    /// The group of each input, such as GPTQ's `g_idx`.
    pub fn group_index(&self) -> Option<Tensor> {
        self.part(Role::GroupIndex)
    }

    /// The second scale of NVFP4, for the whole layer or for each expert.
    pub fn global_scale(&self) -> Option<Tensor> {
        self.part(Role::GlobalScale)
    }

    fn part(&self, role: Role) -> Option<Tensor> {
        if self.roles.is_empty() {
            return own_part(self.codes(), role);
        }
        self.stored.get(self.roles.iter().position(|&its| its == role)?).cloned()
    }

    /// The size of its codes, scales and other parts together.
    pub fn byte_len(&self) -> u64 {
        self.byte_len
    }

    /// The bits that it stores for each real value, scales and all. Zero if it has no values.
    pub fn bits_per_weight(&self) -> f64 {
        if self.values.is_empty() { 0.0 } else { 8.0 * self.byte_len as f64 / self.values.len_u64() as f64 }
    }
}

fn own_part(codes: &Tensor, role: Role) -> Option<Tensor> {
    let key = match (role, codes.blocks()) {
        (Role::Scales, None) | (Role::GlobalScale, Some(_)) => "scale",
        (Role::ZeroPoints, _) => "zero_point",
        _ => return None,
    };
    codes.parts().into_iter().find(|part| part.path().next_back() == Some(key))
}
