//! Graphs and functions as the file nests them.

use std::sync::Arc;

use protoview::{Field, Reader, Repeated, Wire};

use crate::node::{Node, Number};
use crate::tensor::{SparseDraft, TensorDraft};
use crate::{Data, DataType, Result, Tensor};

#[derive(Default)]
pub(crate) struct Graph {
    pub(crate) initializers: Vec<Tensor>,
    pub(crate) sparse_initializers: Vec<Tensor>,
    pub(crate) nodes: Vec<(Node, Vec<Attribute>)>,
    pub(crate) inputs: Vec<Arc<str>>,
    pub(crate) outputs: Vec<Arc<str>>,
}

/// An attribute that holds arrays.
#[derive(Default)]
pub(crate) struct Attribute {
    pub(crate) name: String,
    pub(crate) tensors: Vec<Tensor>,
    /// What `value_floats` and its kin spell out, which is a tensor only in a `Constant`.
    pub(crate) spelled: Option<Box<Tensor>>,
    pub(crate) graphs: Vec<Graph>,
}

#[derive(Default)]
pub(crate) struct Function {
    pub(crate) name: String,
    pub(crate) domain: String,
    pub(crate) body: Graph,
    pub(crate) defaults: Vec<Attribute>,
}

impl Graph {
    /// A graph that is given twice is merged.
    pub(crate) fn read(&mut self, reader: &mut Reader<'_>, message: &Field) -> Result<()> {
        reader.message(message, |reader, field| match field.number {
            1 => self.read_node(reader, &field),
            5 => tensor(reader, &field).map(|tensor| self.initializers.push(tensor)),
            11 => reader.each(&field, 1, |reader, name| add_name(reader, &name, &mut self.inputs)),
            12 => reader.each(&field, 1, |reader, name| add_name(reader, &name, &mut self.outputs)),
            15 => sparse_tensor(reader, &field).map(|tensor| self.sparse_initializers.push(tensor)),
            _ => Ok(()),
        })
    }

    fn read_node(&mut self, reader: &mut Reader<'_>, message: &Field) -> Result<()> {
        let (mut node, mut attributes) = (Node::default(), Vec::new());
        reader.message(message, |reader, field| {
            match field.number {
                1 => node.inputs.push(reader.text(&field)?),
                2 => add_name(reader, &field, &mut node.outputs)?,
                4 => node.op_type = reader.text(&field)?,
                5 => attributes.extend(Attribute::read(reader, &field, &mut node)?),
                7 => node.domain = reader.text(&field)?,
                _ => {}
            }
            Ok(())
        })?;
        if !node.op_type.is_empty() || !attributes.is_empty() {
            self.nodes.push((node, attributes));
        }
        Ok(())
    }
}

impl Function {
    pub(crate) fn read(reader: &mut Reader<'_>, message: &Field) -> Result<Self> {
        let mut this = Self::default();
        reader.message(message, |reader, field| {
            match field.number {
                1 => this.name = reader.text(&field)?,
                4 => add_name(reader, &field, &mut this.body.inputs)?,
                5 => add_name(reader, &field, &mut this.body.outputs)?,
                7 => this.body.read_node(reader, &field)?,
                10 => this.domain = reader.text(&field)?,
                11 => this.defaults.extend(Attribute::read(reader, &field, &mut Node::default())?),
                _ => {}
            }
            Ok(())
        })?;
        Ok(this)
    }
}

fn add_name(reader: &mut Reader<'_>, field: &Field, names: &mut Vec<Arc<str>>) -> Result<()> {
    reader.text(field).map(|name| names.push(name.into()))
}

fn tensor(reader: &mut Reader<'_>, message: &Field) -> Result<Tensor> {
    let mut draft = TensorDraft::default();
    draft.read(reader, message).and_then(|()| draft.finish())
}

fn sparse_tensor(reader: &mut Reader<'_>, message: &Field) -> Result<Tensor> {
    let mut draft = SparseDraft::default();
    draft.read(reader, message).and_then(|()| draft.finish())
}

/// The fields of an attribute that hold numbers and strings. Lists can be long, and are read only for a `Constant`.
#[derive(Default)]
struct Spelled {
    float: Option<f32>,
    int: Option<i64>,
    string: Option<Field>,
    floats: Repeated,
    ints: Repeated,
    strings: Repeated,
}

impl Attribute {
    /// Gives the attribute if it holds arrays, and notes it in `node` if it is a number.
    fn read(reader: &mut Reader<'_>, message: &Field, node: &mut Node) -> Result<Option<Self>> {
        const FLOAT: i64 = 1;
        const INT: i64 = 2;
        let (mut this, mut spelled, mut is_reference) = (Self::default(), Spelled::default(), false);
        let (mut dense, mut sparse, mut graph) =
            (None::<Box<TensorDraft>>, None::<Box<SparseDraft>>, None::<Graph>);
        reader.message(message, |reader, field| {
            match field.number {
                1 => this.name = reader.text(&field)?,
                2 => spelled.float = Some(field.float()?),
                3 => spelled.int = Some(field.int()?),
                4 => spelled.string = Some(field),
                5 => dense.get_or_insert_default().read(reader, &field)?,
                6 => graph.get_or_insert_default().read(reader, &field)?,
                7 => spelled.floats.add(&field)?,
                8 => spelled.ints.add(&field)?,
                9 => spelled.strings.add(&field)?,
                10 => this.tensors.push(tensor(reader, &field)?),
                11 => {
                    let mut listed = Graph::default();
                    listed.read(reader, &field)?;
                    this.graphs.push(listed);
                }
                // Writers that follow proto3 leave out a zero, and give only its type.
                20 if field.int()? == FLOAT => _ = spelled.float.get_or_insert(0.0),
                20 if field.int()? == INT => _ = spelled.int.get_or_insert(0),
                21 => is_reference = !field.range()?.is_empty(),
                22 => sparse.get_or_insert_default().read(reader, &field)?,
                23 => this.tensors.push(sparse_tensor(reader, &field)?),
                _ => {}
            }
            Ok(())
        })?;
        this.graphs.extend(graph);
        if is_reference {
            node.numbers.push((this.name, Number::OfCaller));
            // Outside a function, a runtime ignores the reference and runs the graphs.
            return Ok((!this.graphs.is_empty()).then(|| Self { graphs: this.graphs, ..Self::default() }));
        }
        let number = spelled.int.map(Number::Int).or(spelled.float.map(Number::Float));
        node.numbers.extend(number.map(|number| (this.name.clone(), number)));
        this.tensors.extend(dense.map(|draft| draft.finish()).transpose()?);
        this.tensors.extend(sparse.map(|draft| draft.finish()).transpose()?);

        this.spelled = spelled.tensor(reader, &this.name)?.map(Box::new);
        Ok((!this.tensors.is_empty() || !this.graphs.is_empty() || this.spelled.is_some()).then_some(this))
    }
}

impl Spelled {
    /// What a `Constant` means by an attribute of this name.
    fn tensor(self, reader: &mut Reader<'_>, name: &str) -> Result<Option<Tensor>> {
        let (data_type, len, data) = match name {
            "value_float" => {
                (DataType::FLOAT32, None, Data::Inline(self.float.unwrap_or(0.0).to_le_bytes().into()))
            }
            "value_int" => (DataType::INT64, None, Data::Inline(self.int.unwrap_or(0).to_le_bytes().into())),
            "value_string" => {
                let range = self.string.map_or(Ok(0..0), |field| field.range())?;
                (DataType::STRING, None, Data::Strings(vec![reader.bytes(range)?.to_vec()]))
            }
            "value_floats" => {
                let len = self.floats.payload_len() / 4;
                (DataType::FLOAT32, Some(len), Data::of(self.floats.exactly(Wire::Fixed32, 4 * len)?))
            }
            "value_ints" => {
                let mut ints = Vec::new();
                reader.fields(self.ints.span(), |reader, field| match field.number {
                    8 => reader.ints(&field, &mut ints),
                    _ => Ok(()),
                })?;
                let bytes = ints.iter().flat_map(|int| int.to_le_bytes()).collect();
                (DataType::INT64, Some(ints.len() as u64), Data::Inline(bytes))
            }
            "value_strings" => {
                let mut strings = Vec::new();
                reader.fields(self.strings.span(), |reader, field| match field.number {
                    9 => reader.bytes(field.range()?).map(|bytes| strings.push(bytes.to_vec())),
                    _ => Ok(()),
                })?;
                (DataType::STRING, Some(strings.len() as u64), Data::Strings(strings))
            }
            _ => return Ok(None),
        };
        Ok(Some(Tensor::unnamed(data_type, len.into_iter().collect(), data)))
    }
}
