#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod fusion;
mod marks;
mod model;
mod pattern;
mod settings;
mod spelling;
mod table;
mod ties;

pub use crate::fusion::{Fusion, Length, Member, Side, Step, Swap};
pub use crate::marks::{Half, Role, SizedAxis};
pub use crate::model::Model;
pub use crate::settings::Setting;
pub use crate::table::{Class, ModelType};
pub use crate::ties::Tie;
