#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod fusion;
pub mod image;
pub mod llama_cpp;
mod marks;
pub mod mixtures;
mod model;
mod pattern;
pub mod serving;
mod settings;
mod spelling;
mod table;
mod ties;
mod training;

pub use crate::fusion::{Fusion, Length, Member, Side, Step, Swap};
pub use crate::marks::{Half, Role, SizedAxis};
pub use crate::model::Model;
pub use crate::settings::Setting;
pub use crate::table::{Class, ModelType};
pub use crate::ties::Tie;
pub use crate::training::{declared_position, is_scaled_if_tied};
