#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod arena;
mod error;
mod machine;
mod opcode;
mod pickle;
mod value;

pub use arena::Id;
pub use error::{Error, ErrorKind};
pub use opcode::{Argument, Instruction, Instructions, Opcode, instructions};
pub use pickle::{Options, Pickle};
pub use value::{BigInt, Dict, Global, Items, Kind, Object, Pairs, Value};
