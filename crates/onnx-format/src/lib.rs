#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod data_type;
mod detect;
mod graph;
mod listing;
mod model;
mod node;
mod operator;
mod quantization;
mod scopes;
mod tensor;

pub use data_type::DataType;
pub use detect::{is_model, may_be_model};
pub use model::Model;
pub use operator::Operator;
pub use protoview::{Encoded, Error, ErrorKind, FileInput, Input, Result};
pub use quantization::{Packed, Quantization, Scheme};
pub use tensor::{Data, External, Origin, Sparse, Tensor};
