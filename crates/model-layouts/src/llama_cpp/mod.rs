//! How llama.cpp names the tensors and settings of a model, beside transformers. Every row holds in both directions.
//!
//! ```
//! use model_layouts::llama_cpp::{Family, Form};
//!
//! let family = Family::of_model_type("mistral").unwrap();
//! assert_eq!(family.architecture, "llama");
//! let keys = family.layers(2).find(|layer| layer.hub == "model.layers.1.self_attn.k_proj").unwrap();
//! assert_eq!((keys.gguf.as_str(), keys.rule.form), ("blk.1.attn_k", Form::Rotary));
//! ```

mod families;
mod family;
mod keys;
mod layers;
mod pre_tokenizers;

pub use self::family::{Composite, Family, Head, Scaling, Vocabulary, Windows};
pub use self::keys::{KeyKind, KeyRule, is_harmless_setting};
pub use self::layers::{Bias, Form, Layer, LayerRule, Size};
pub use self::pre_tokenizers::{Cut, PreTokenizer};
