//! Converts between a header's `descr` and a [`DType`].

use crate::literal::Literal;
use crate::shape;
use crate::{DType, Error, Field, Record, Result, TypeStr};

/// In `b,b,b` a field costs two bytes of header and hundreds of memory. NumPy never writes this form.
const MAX_COMMA_FORM_LEN: usize = 1024;

pub(crate) fn from_literal(descr: &Literal) -> Result<DType> {
    match descr {
        Literal::Str(text) if text.contains(',') && text.len() <= MAX_COMMA_FORM_LEN => {
            comma_separated(text).map(DType::Record)
        }
        Literal::Str(text) => text.parse().map(DType::Scalar),
        Literal::List(fields) => {
            Record::new(fields.iter().map(field).collect::<Result<Vec<_>>>()?).map(DType::Record)
        }
        _ => Err(Error::invalid_header("a descr is neither a type string nor a list of fields")),
    }
}

/// `i4,f4` is a record with the fields `f0` and `f1`.
fn comma_separated(text: &str) -> Result<Record> {
    let field = |(index, code): (usize, &str)| {
        Ok(Field::new(format!("f{index}"), code.trim().parse::<TypeStr>()?, &[]))
    };
    Record::new(text.trim_end().split_terminator(',').enumerate().map(field).collect::<Result<Vec<_>>>()?)
}

fn field(literal: &Literal) -> Result<Field> {
    let (label, mut descr, mut shape) = match literal {
        Literal::Tuple(parts) | Literal::List(parts) => match parts.as_slice() {
            [label, descr] => (label, descr, Vec::new()),
            [label, descr, shape] => (label, descr, field_shape(shape)?),
            _ => return Err(Error::invalid_header("a field has neither two nor three parts")),
        },
        _ => return Err(Error::invalid_header("a field is not a tuple")),
    };
    // An array of arrays is described as `(descr, shape)`, and laid out as one array.
    while let Literal::Tuple(parts) = descr {
        let [inner, inner_shape] = parts.as_slice() else { break };
        shape.extend(field_shape(inner_shape)?);
        descr = inner;
    }
    let (title, name) = match label {
        Literal::Tuple(parts) if parts.len() == 2 => (Some(Box::new(parts[0].clone())), &parts[1]),
        _ => (None, label),
    };
    let Literal::Str(name) = name else {
        return Err(Error::invalid_header("a field's name is not a string"));
    };
    let mut field = Field::new(name, from_literal(descr)?, &shape);
    field.title = title;
    Ok(field)
}

fn field_shape(literal: &Literal) -> Result<Vec<usize>> {
    match literal {
        Literal::Int(_) => Ok(vec![shape::dimension(literal)?]),
        _ => shape::from_literal(literal),
    }
}

pub(crate) fn to_literal(dtype: &DType) -> Literal {
    let record = match dtype {
        DType::Scalar(scalar) => return Literal::Str(scalar.to_string()),
        DType::Record(record) => record,
    };
    let padding = |len: usize| {
        (len > 0).then(|| Literal::Tuple(vec![Literal::Str(String::new()), Literal::Str(format!("|V{len}"))]))
    };
    let (mut fields, mut end) = (Vec::new(), 0);
    for field in record.fields() {
        fields.extend(padding(field.offset() - end));
        fields.push(field_to_literal(field));
        end = field.end();
    }
    fields.extend(padding(record.size() - end));
    Literal::List(fields)
}

fn field_to_literal(field: &Field) -> Literal {
    let name = Literal::Str(field.name().to_owned());
    let label = match &field.title {
        Some(title) => Literal::Tuple(vec![Literal::clone(title), name]),
        None => name,
    };
    let mut parts = vec![label, to_literal(field.dtype())];
    if !field.shape().is_empty() {
        parts.push(shape::to_literal(field.shape()));
    }
    Literal::Tuple(parts)
}
