//! The constants of a graph.

use tensorflow_format::graph::{self, Constant, Data, Graph};
use tensorflow_format::has_outside_effects;

use super::tensors::{self};
use crate::Limit;
use crate::Result;
use crate::catalog::Builder;
use crate::container::protobuf;
use crate::context::Finding;
use crate::error::bail;
use crate::formats::open::Surroundings;
use crate::source::{Region, Storage};
use crate::view::{Stored, View, dims};

pub(crate) fn probe(file: &Region) -> Result<bool> {
    Ok(graph::is_graph(&file.head(4 << 10)?))
}

pub(crate) fn read(builder: &mut Builder, file: &Region, _: &mut Surroundings<'_, '_>) -> Result<()> {
    add(builder, file, &protobuf::parse(file, Graph::parse)?, true)
}

/// `are_weights` says that there are no variables, so that the constants are the state dict.
pub(super) fn add(builder: &mut Builder, file: &Region, graph: &Graph, are_weights: bool) -> Result<()> {
    for op in graph.operators.iter().filter(|op| has_outside_effects(op)) {
        builder.context.note(|| Finding::Code(format!("tensorflow.raw_ops.{op}")));
    }
    graph.constants.iter().try_for_each(|constant| {
        let name =
            [constant.function.as_deref(), Some(&constant.name)].into_iter().flatten().collect::<Vec<_>>();
        tensors::add(builder, &name.join("."), are_weights, |builder| add_constant(builder, file, constant))
    })
}

fn add_constant(builder: &mut Builder, file: &Region, constant: &Constant) -> Result<()> {
    let (shape, data_type) = (dims(&constant.shape)?, constant.data_type);
    let storage = match &constant.data {
        Data::Strings(listed) => return add_strings(builder, &shape, listed),
        Data::Raw(range) => Storage::new(protobuf::part(file, range)?),
        Data::Encoded(numbers) => {
            // A read of a part decodes to the end, and a repeated value can put that anywhere.
            builder.context.check(Limit::Expansion, numbers.decoded_len())?;
            protobuf::decoded(file, numbers)?
        }
        Data::Fill(element) => {
            let one = Stored::new(Storage::new(Region::held(file.context(), element.clone())), 0);
            let view = View::stored(tensors::dtype(data_type)?, &shape, &vec![0; shape.len()], one)?;
            return builder.add_tensor(tensors::array(view, data_type));
        }
        _ => bail!(Unsupported, "the type {data_type} is not supported"),
    };
    builder
        .add_tensor(tensors::array(View::row_major(tensors::dtype(data_type)?, &shape, storage)?, data_type))
}

fn add_strings(builder: &mut Builder, shape: &[usize], listed: &[Vec<u8>]) -> Result<()> {
    let count = shape.iter().fold(1, |count: usize, &len| count.saturating_mul(len));
    builder.charge(count, 0)?;
    let mut strings: Vec<&[u8]> = listed.iter().map(Vec::as_slice).collect();
    strings.resize(count, strings.last().copied().unwrap_or_default());
    builder.add_strings(shape.len(), &strings)
}
