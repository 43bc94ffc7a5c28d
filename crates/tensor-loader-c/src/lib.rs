//! The C interface of [`tensor_loader`]. `include/tensor_loader.h` is generated from these functions, and
//! its first lines state the rules for every pointer.

#![allow(unsafe_code, reason = "exporting a symbol and reading a C pointer need it")]
#![allow(clippy::missing_safety_doc, reason = "the header states the rules once")]

mod callback;
mod dlpack;
mod layer;
mod merge;
mod notes;
mod options;
mod place;
mod pointers;
mod quantize;
mod read;
mod read_options;
mod save;
mod save_options;
mod source;
mod status;
mod steps;
mod store;
mod tensor;
mod types;
mod version;
mod views;
mod weights;

pub use callback::tl_fail;
pub use dlpack::*;
pub use layer::*;
pub use merge::*;
pub use notes::*;
pub use options::*;
pub use place::*;
pub use pointers::Text;
pub use quantize::*;
pub use read::*;
pub use read_options::*;
pub use save::*;
pub use save_options::*;
pub use source::*;
pub use status::{Status, tl_last_error};
pub use steps::*;
pub use store::*;
pub use tensor::*;
pub use types::*;
pub use version::*;
pub use views::*;
pub use weights::*;
