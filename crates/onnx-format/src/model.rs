use protoview::{Field, Reader};

use crate::graph::{Function, Graph};
use crate::listing::Listing;
use crate::tensor::text_pair;
use crate::{Error, Input, Operator, Quantization, Result, Tensor};

/// What a model's file holds, without the data of its tensors.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Model {
    /// The version of the file format.
    pub ir_version: i64,
    /// The program that wrote it, or nothing.
    pub producer_name: String,
    /// That program's version, or nothing.
    pub producer_version: String,
    /// Each domain of operators with its version. ONNX's own is `ai.onnx`, also where the file leaves it empty.
    pub opsets: Vec<(String, i64)>,
    /// The keys and values of `metadata_props`.
    pub properties: Vec<(String, String)>,
    /// A graph's initializers, its sparse ones, and then those of its nodes and their subgraphs. Functions come last.
    pub tensors: Vec<Tensor>,
    /// The tensors that the graph uses as codes, in their order.
    pub quantizations: Vec<Quantization>,
    /// Each operator that is used, once, unless it is one of the model's own functions.
    pub operators: Vec<Operator>,
}

impl Model {
    /// Reads the structure of a model, and passes over its data. Memory is in proportion to the bytes read.
    ///
    /// # Errors
    ///
    /// If the input fails, if it is cut off or no model, and if a tensor's data does not fit its shape.
    pub fn parse(mut input: impl Input) -> Result<Self> {
        let (mut reader, mut model) = (Reader::new(&mut input), Self::default());
        let (mut graph, mut functions, mut training) = (None::<Graph>, Vec::new(), Graph::default());
        reader.fields(reader.whole(), |reader, field| {
            match field.number {
                1 => model.ir_version = field.int()?,
                2 => model.producer_name = reader.text(&field)?,
                3 => model.producer_version = reader.text(&field)?,
                7 => graph.get_or_insert_default().read(reader, &field)?,
                8 => model.opsets.push(opset(reader, &field)?),
                14 => model.properties.push(text_pair(reader, &field)?),
                20 => reader.message(&field, |reader, part| match part.number {
                    1 | 2 => training.read(reader, &part),
                    _ => Ok(()),
                })?,
                25 => functions.push(Function::read(reader, &field)?),
                _ => {}
            }
            Ok(())
        })?;
        let mut listing = Listing::default();
        listing.flow.declare(&functions);
        listing.add_graph(graph.ok_or_else(|| Error::malformed("truncated: the model has no graph"))?, None);
        let defined: Vec<_> = functions
            .iter()
            .map(|it| Operator { domain: it.domain.clone(), name: it.name.clone() })
            .filter(|function| !function.is_known_to_call_out())
            .collect();
        functions.into_iter().for_each(|function| listing.add_function(function));
        listing.add_training(training);
        defined.iter().for_each(|function| _ = listing.operators.remove(function));
        listing.claims.extend(listing.flow.lost_codes());
        let (quantizations, operators) = (listing.claims.finish(), listing.operators.into_iter().collect());
        Ok(Self { tensors: listing.scopes.tensors, quantizations, operators, ..model })
    }
}

fn opset(reader: &mut Reader<'_>, message: &Field) -> Result<(String, i64)> {
    let (mut domain, mut version) = (String::new(), 0);
    reader.message(message, |reader, field| {
        match field.number {
            1 => domain = reader.text(&field)?,
            2 => version = field.int()?,
            _ => {}
        }
        Ok(())
    })?;
    Ok((if domain.is_empty() { "ai.onnx".into() } else { domain }, version))
}
