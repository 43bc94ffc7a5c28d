#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod arena;
mod error;
mod error_kind;
mod instructions;
mod machine;
mod opcode;
mod pickle;
mod value;

pub use arena::Id;
pub use error::Error;
pub use error_kind::ErrorKind;
pub use instructions::{Instruction, Instructions, instructions};
pub use opcode::{Argument, Opcode};
pub use pickle::{Options, Pickle};
pub use value::{BigInt, Dict, Global, Items, Kind, Object, Pairs, Value};
