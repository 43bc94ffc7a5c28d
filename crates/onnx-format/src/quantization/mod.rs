//! Which tensors are codes, and how the graph turns them into real values.

mod flow;
mod operand;
mod operators;

use std::collections::BTreeMap;

pub(crate) use self::flow::{Flow, Place};
use self::operand::Operand;
use self::operators::{Rule, rules};
use crate::node::Node;
use crate::scopes::Scopes;

/// A tensor of codes. All numbers of tensors are positions in [`Model::tensors`](crate::Model::tensors).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Quantization {
    /// The tensor that holds the codes.
    pub codes: usize,
    /// What they mean, or why that is not known.
    pub scheme: Result<Scheme, String>,
}

/// `(code - zero) * scale`, with a scale for each box of values. Its parts are not yet held against the shape.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scheme {
    /// The tensor with a scale for each box, in row-major order but in any shape.
    pub scale: usize,
    /// The tensor with their zero points. Without it they are 0, or `2^(bits - 1)` for packed codes.
    pub zero_point: Option<usize>,
    /// A tensor of one number that multiplies each scale. For a bias, that is the scale of the layer's input.
    pub factor: Option<usize>,
    /// The length of a box along each axis, or `None` for all of it. The last box may be short.
    pub group: Vec<Option<u64>>,
    /// Set if the codes are bytes that hold several values each.
    pub packed: Option<Packed>,
}

/// Codes that are packed into bytes along the last axis, lowest bits first, with each row padded to whole bytes.
/// Zero points of `uint8` are packed in the same way.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packed {
    /// The bits of a code: 1 to 8.
    pub bits: u8,
    /// The shape of the unpacked codes, to which [`Scheme::group`] refers.
    pub shape: Vec<u64>,
    /// The graph means the transpose of that matrix.
    pub is_transposed: bool,
    /// The tensor that gives the box of each position along the last axis, if they are not in runs.
    pub group_index: Option<usize>,
}

impl Scheme {
    /// The tensors that serve only to decode the codes.
    pub fn parts(&self) -> impl Iterator<Item = usize> + use<> {
        let index = self.packed.as_ref().and_then(|packed| packed.group_index);
        [Some(self.scale), self.zero_point, index].into_iter().flatten()
    }
}

/// What one node says of a tensor.
pub(crate) struct Claim {
    codes: usize,
    scheme: Result<Scheme, String>,
    evidence: Evidence,
}

/// A claim gives way to one with better evidence.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    /// A node decodes what other operators made of the tensor, in a way that cannot be followed back.
    Lost,
    /// Only names tell, and optimizers that merge equal scales or zero points do not keep those.
    Names,
    Inputs,
}

#[derive(Default)]
pub(crate) struct Claims(BTreeMap<usize, Claim>);

impl Claims {
    pub(crate) fn extend(&mut self, claims: Vec<Claim>) {
        for claim in claims {
            match self.0.get_mut(&claim.codes).filter(|known| known.evidence >= claim.evidence) {
                None => _ = self.0.insert(claim.codes, claim),
                Some(known) if known.evidence > claim.evidence || known.scheme.is_err() => {}
                Some(known) if known.scheme == claim.scheme => {}
                Some(known) => {
                    known.scheme = claim.scheme.and(Err("nodes decode it in different ways".into()))
                }
            }
        }
    }

    pub(crate) fn finish(self) -> Vec<Quantization> {
        self.0.into_values().map(|Claim { codes, scheme, .. }| Quantization { codes, scheme }).collect()
    }
}

/// What `node` says of the stored tensors among its inputs.
pub(crate) fn of_node(scopes: &Scopes, node: &Node) -> Vec<Claim> {
    let claim = |(input, rule): (usize, Rule)| {
        let stored = scopes.find(node.input(input)?).filter(|stored| !stored.is_repeated)?;
        let operand = Operand { scopes, node, stored, codes: &scopes.tensors[stored.position] };
        let operator = node.op_type.chars().take(100).collect::<String>();
        let scheme = operand.is_codes(rule).then(|| operand.scheme(rule))?;
        let scheme = scheme.map_err(|reason| format!("as an input of {operator:?}, {reason}"));
        let evidence = match rule {
            Rule::Embedding => Evidence::Names,
            _ if stored.is_rearranged && scheme.is_err() => Evidence::Lost,
            _ => Evidence::Inputs,
        };
        Some(Claim { codes: stored.position, scheme, evidence })
    };
    rules(node).into_iter().filter_map(claim).collect()
}
