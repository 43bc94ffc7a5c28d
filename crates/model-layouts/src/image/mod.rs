//! The components and layers of image models, which transformers does not describe, under each of their names.

mod components;
mod families;

pub use self::components::Component;
pub use self::families::{Equivalent, equivalents, layer_of_processor};
