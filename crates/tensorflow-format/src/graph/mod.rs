//! The constants of a `GraphDef`, as in a frozen graph, and those of `saved_model.pb`.

mod keras;
mod tensor;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use protoview::{Field, Reader, Value, leading_fields};

pub use self::keras::{is_keras_metadata, layer_settings};
use self::tensor::TensorDraft;
use crate::effects::PRINT_TO_FILE;
use crate::{DataType, Encoded, Input, Result};

/// What a graph holds, without the data of its constants.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Graph {
    /// The `Const` nodes, and after them those of the library's functions.
    pub constants: Vec<Constant>,
    /// Each operator that a node uses.
    pub operators: BTreeSet<String>,
    /// Where the JSON of each Keras layer lies. A SavedModel held that itself before TensorFlow 2.5.
    pub layer_settings: Vec<Range<u64>>,
}

/// A `Const` node.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Constant {
    /// The function that it lies in.
    pub function: Option<Arc<str>>,
    /// The node's name.
    pub name: String,
    /// The type of its elements.
    pub data_type: DataType,
    /// The length of each axis. **A few bytes can claim any size**, since the last value repeats.
    pub shape: Vec<u64>,
    /// Where its elements are.
    pub data: Data,
}

/// Where the elements of a constant are. They are row-major and little-endian.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Data {
    /// In this range of the file, at any alignment.
    Raw(Range<u64>),
    /// In a typed field, which must be decoded.
    Encoded(Encoded),
    /// This one element stands for all.
    Fill(Vec<u8>),
    /// Here. If they are too few, the last one repeats, or the empty string.
    Strings(Vec<Vec<u8>>),
    /// Nowhere that is known, because of their type.
    Unknown,
}

/// Whether a file that starts with `head` is a `GraphDef`: a node comes first, with its name and its operator.
pub fn is_graph(head: &[u8]) -> bool {
    let Some(node) = first_message(head, 1) else { return false };
    let mut fields = leading_fields(node);
    let mut next_is = |number, is_valid: fn(&u8) -> bool| {
        let next =
            fields.next().flatten().filter(|(field, _)| field.number == number && field.range().is_ok());
        next.is_some_and(|(_, text)| !text.is_empty() && text.iter().all(is_valid))
    };
    next_is(1, |byte| *byte >= b' ') && next_is(2, u8::is_ascii_graphic)
}

/// Whether a file that starts with `head` is a `saved_model.pb`: its version, and then a meta graph.
pub fn is_saved_model(head: &[u8]) -> bool {
    let meta_graph = head.strip_prefix(b"\x08\x01").and_then(|rest| first_message(rest, 2));
    meta_graph.is_some_and(|inner| first_message(inner, 1).is_some() || first_message(inner, 2).is_some())
}

/// Whether a file that starts with `head` is a `.meta` file: a meta graph, which first lists the operators that it uses.
pub fn is_meta_graph(head: &[u8]) -> bool {
    let name = [1, 2, 1, 1].into_iter().try_fold(head, first_message);
    name.is_some_and(|name| !name.is_empty() && name.iter().all(u8::is_ascii_graphic))
}

fn first_message(bytes: &[u8], number: u32) -> Option<&[u8]> {
    let (field, contents) = leading_fields(bytes).next()??;
    (field.number == number && matches!(field.value, Value::Bytes(_))).then_some(contents)
}

/// What a `NodeDef` adds to [`Graph::operators`].
pub(crate) fn operators_of_node(mut node: &[u8]) -> Result<BTreeSet<String>> {
    let (mut reader, mut graph) = (Reader::new(&mut node), Graph::default());
    let whole = reader.whole();
    graph.read_node(&mut reader, whole).map(|()| graph.operators)
}

impl Graph {
    /// Reads the structure of a `GraphDef`, and passes over its data.
    ///
    /// # Errors
    ///
    /// If the input fails or is cut off, and if a constant has more data than its shape takes.
    pub fn parse(mut input: impl Input) -> Result<Self> {
        let (mut reader, mut graph) = (Reader::new(&mut input), Self::default());
        graph.read(reader.whole(), &mut reader).map(|()| graph)
    }

    /// The same for all graphs in a `saved_model.pb`. Its variables are the checkpoint `variables/variables`.
    ///
    /// # Errors
    ///
    /// As [`parse`](Self::parse).
    pub fn parse_saved_model(mut input: impl Input) -> Result<Self> {
        let (mut reader, mut graph) = (Reader::new(&mut input), Self::default());
        reader.fields(reader.whole(), |reader, meta_graph| match meta_graph.number {
            2 => graph.read_meta_graph(meta_graph.range()?, reader),
            _ => Ok(()),
        })?;
        Ok(graph)
    }

    /// The same for the `.meta` file beside a checkpoint.
    ///
    /// # Errors
    ///
    /// As [`parse`](Self::parse).
    pub fn parse_meta_graph(mut input: impl Input) -> Result<Self> {
        let (mut reader, mut graph) = (Reader::new(&mut input), Self::default());
        graph.read_meta_graph(reader.whole(), &mut reader).map(|()| graph)
    }

    /// Whether it needs a checkpoint for its variables.
    pub fn has_variables(&self) -> bool {
        ["VarHandleOp", "Variable", "VariableV2"].iter().any(|op| self.operators.contains(*op))
    }

    fn read_meta_graph(&mut self, range: Range<u64>, reader: &mut Reader<'_>) -> Result<()> {
        reader.fields(range, |reader, field| match field.number {
            2 => self.read(field.range()?, reader),
            7 => reader.each(&field, 1, |reader, object| self.read_object(reader, &object)),
            _ => Ok(()),
        })
    }

    fn read_object(&mut self, reader: &mut Reader<'_>, object: &Field) -> Result<()> {
        reader.each(object, 4, |reader, user_object| {
            reader.each(&user_object, 3, |_, json| json.range().map(|json| self.layer_settings.push(json)))
        })
    }

    fn read(&mut self, range: Range<u64>, reader: &mut Reader<'_>) -> Result<()> {
        let first = self.constants.len();
        reader.fields(range, |reader, field| match field.number {
            1 => self.read_node(reader, field.range()?),
            2 => reader.each(&field, 1, |reader, function| self.read_function(reader, &function)),
            _ => Ok(()),
        })?;
        self.constants[first..].sort_by_key(|constant| constant.function.is_some());
        Ok(())
    }

    fn read_function(&mut self, reader: &mut Reader<'_>, message: &Field) -> Result<()> {
        let (first, mut name) = (self.constants.len(), String::new());
        reader.message(message, |reader, field| match field.number {
            1 => reader.each(&field, 1, |reader, text| reader.text(&text).map(|text| name = text)),
            3 => self.read_node(reader, field.range()?),
            _ => Ok(()),
        })?;
        let name = Arc::<str>::from(name);
        self.constants[first..].iter_mut().for_each(|constant| constant.function = Some(name.clone()));
        Ok(())
    }

    fn read_node(&mut self, reader: &mut Reader<'_>, range: Range<u64>) -> Result<()> {
        let (mut name, mut op, mut value, mut stream) = (String::new(), String::new(), None, None);
        reader.fields(range, |reader, field| {
            match field.number {
                1 => name = reader.text(&field)?,
                2 => op = reader.text(&field)?,
                5 => match Attribute::read(reader, &field)? {
                    Attribute { key, tensor, .. } if key == "value" => value = tensor,
                    Attribute { key, text, .. } if key == "output_stream" => stream = text,
                    _ => {}
                },
                _ => {}
            }
            Ok(())
        })?;
        if let Some(stream) = stream.filter(|_| op == "PrintV2")
            && reader.text(&stream)?.starts_with("file://")
        {
            self.operators.insert(PRINT_TO_FILE.into());
        }
        if let Some(draft) = value.filter(|_| matches!(&*op, "Const" | "HostConst")) {
            let data_type = draft.data_type;
            let (shape, data) = draft.finish(reader).map_err(|error| error.named(&name))?;
            self.constants.push(Constant { function: None, name, data_type, shape, data });
        }
        self.operators.insert(op);
        Ok(())
    }
}

#[derive(Default)]
struct Attribute {
    key: String,
    text: Option<Field>,
    tensor: Option<TensorDraft>,
}

impl Attribute {
    fn read(reader: &mut Reader<'_>, entry: &Field) -> Result<Self> {
        let mut this = Self::default();
        reader.message(entry, |reader, field| match field.number {
            1 => reader.text(&field).map(|key| this.key = key),
            2 => reader.message(&field, |reader, value| {
                match value.number {
                    2 => this.text = Some(value),
                    8 => this.tensor.get_or_insert_default().read(reader, &value)?,
                    _ => {}
                }
                Ok(())
            }),
            _ => Ok(()),
        })?;
        Ok(this)
    }
}
