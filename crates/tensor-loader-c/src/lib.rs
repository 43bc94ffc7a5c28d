//! The C interface of [`tensor_loader`]. `include/tensor_loader.h` is generated from these functions, and
//! its first lines state the rules for every pointer.

#![allow(unsafe_code, reason = "exporting a symbol and reading a C pointer need it")]
#![allow(clippy::missing_safety_doc, reason = "the header states the rules once")]

mod dlpack;
mod notes;
mod options;
mod pointers;
mod read;
mod status;
mod tensor;
mod weights;

pub use dlpack::*;
pub use notes::*;
pub use options::*;
pub use pointers::Text;
pub use read::*;
pub use status::{Status, tl_last_error};
pub use tensor::*;
pub use weights::*;
