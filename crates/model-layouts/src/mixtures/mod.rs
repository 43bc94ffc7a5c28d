//! llama.cpp's mixtures, such as `Q4_K_M`: which type each tensor of a GGUF model gets. The choices are those of
//! `llama-quantize`, build 9222. Types go by their names in GGUF.
//!
//! ```
//! use model_layouts::mixtures::{Mixture, Traits, Weight};
//!
//! let traits = Traits { architecture: "llama", layers: 1, heads: 8, key_heads: 8, experts: 0 };
//! let weight = |name, shape| Weight { name, shape, given: None };
//! let weights = [
//!     weight("blk.0.attn_q.weight", &[512, 512]),
//!     weight("blk.0.ffn_down.weight", &[512, 1536]),
//!     weight("blk.0.ffn_up.weight", &[1536, 576]),
//! ];
//! assert_eq!(Mixture::named("Q4_K_M").unwrap().types(&traits, &weights), ["Q4_K", "Q6_K", "Q5_0"]);
//! ```

mod kinds;
mod rules;

use self::kinds::Kind;
pub use self::kinds::{is_quantizable, needs_importance};
use self::rules::Place;

/// A way to choose the types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mixture {
    name: &'static str,
    file_type: u32,
    main_type: &'static str,
}

/// The settings that the choice depends on.
#[derive(Clone, Copy, Debug)]
pub struct Traits<'t> {
    /// `general.architecture`.
    pub architecture: &'t str,
    /// The number of blocks.
    pub layers: u64,
    /// The heads of the first block's attention.
    pub heads: u64,
    /// Those of its keys and values.
    pub key_heads: u64,
    /// 0 for a dense model.
    pub experts: u64,
}

/// A tensor that [`is_quantizable`].
#[derive(Clone, Copy, Debug)]
pub struct Weight<'w> {
    /// Its name in GGUF.
    pub name: &'w str,
    /// With the rows last.
    pub shape: &'w [usize],
    /// The type that the user chose for it.
    pub given: Option<&'static str>,
}

const fn mixture(name: &'static str, file_type: u32, main_type: &'static str) -> Mixture {
    Mixture { name, file_type, main_type }
}

/// The name of a type stands for its usual mixture.
const ALIASES: &[(&str, &str)] =
    &[("Q3_K", "Q3_K_M"), ("Q4_K", "Q4_K_M"), ("Q5_K", "Q5_K_M"), ("MXFP4", "MXFP4_MOE")];

/// Each type with blocks of 256, and the type with blocks of 32 for rows that are no multiple of that.
const FALLBACKS: &[(&str, &str)] = &[
    ("Q2_K", "Q4_0"),
    ("Q3_K", "Q4_0"),
    ("Q4_K", "Q5_0"),
    ("Q5_K", "Q5_1"),
    ("Q6_K", "Q8_0"),
    ("IQ4_XS", "IQ4_NL"),
];

impl Mixture {
    /// Those that are made of the types from `Q2_K` up.
    pub const ALL: &[Self] = &[
        mixture("Q2_K_S", 21, "Q2_K"),
        mixture("Q2_K", 10, "Q2_K"),
        mixture("Q3_K_S", 11, "Q3_K"),
        mixture("Q3_K_M", 12, "Q3_K"),
        mixture("Q3_K_L", 13, "Q3_K"),
        mixture("IQ4_XS", 30, "IQ4_XS"),
        mixture("IQ4_NL", 25, "IQ4_NL"),
        mixture("Q4_0", 2, "Q4_0"),
        mixture("Q4_1", 3, "Q4_1"),
        mixture("Q4_K_S", 14, "Q4_K"),
        mixture("Q4_K_M", 15, "Q4_K"),
        mixture("Q5_0", 8, "Q5_0"),
        mixture("Q5_1", 9, "Q5_1"),
        mixture("Q5_K_S", 16, "Q5_K"),
        mixture("Q5_K_M", 17, "Q5_K"),
        mixture("Q6_K", 18, "Q6_K"),
        mixture("Q8_0", 7, "Q8_0"),
        mixture("MXFP4_MOE", 38, "MXFP4"),
    ];

    /// The one with this name, in any letter case. `Q4_K` means `Q4_K_M`, and so on.
    pub fn named(name: &str) -> Option<Self> {
        let name =
            ALIASES.iter().find(|(alias, _)| alias.eq_ignore_ascii_case(name)).map_or(name, |row| row.1);
        Self::ALL.iter().copied().find(|mixture| mixture.name.eq_ignore_ascii_case(name))
    }

    /// Its name.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// Its number in `general.file_type`.
    pub fn file_type(self) -> u32 {
        self.file_type
    }

    /// The type of the weights that no rule singles out.
    pub fn main_type(self) -> &'static str {
        self.main_type
    }

    /// The type of each of `weights`, which are all that the model has. A type with blocks of 32 has no fallback, and
    /// is given even if the rows do not fit it.
    pub fn types(self, traits: &Traits<'_>, weights: &[Weight<'_>]) -> Vec<&'static str> {
        self.choose(traits, weights, false)
    }

    /// As [`types`](Self::types), where there is an importance matrix.
    pub fn types_with_importance(self, traits: &Traits<'_>, weights: &[Weight<'_>]) -> Vec<&'static str> {
        self.choose(traits, weights, true)
    }

    fn choose(self, traits: &Traits<'_>, weights: &[Weight<'_>], has_importance: bool) -> Vec<&'static str> {
        let count = |kind| weights.iter().filter(|weight| Kind::of(weight.name) == kind).count() as u64;
        let (is_tied, all_values) = (count(Kind::Output) == 0, count(Kind::Values));
        let mut order: Vec<_> = weights.iter().enumerate().collect();
        order.sort_by_key(|(_, weight)| (kinds::layer_of(weight.name), weight.name));
        // Layers are counted as they pass, so one with a given type shifts the later ones, as in llama.cpp.
        let (mut values, mut downs, mut types) = (0.., 0.., vec![""; weights.len()]);
        for (position, weight) in order {
            let columns = weight.shape.last().copied().unwrap_or(1);
            let wanted = weight.given.unwrap_or_else(|| match Kind::of(weight.name) {
                Kind::Output => self.for_output(traits, columns),
                Kind::Embedding if is_tied => self.for_output(traits, columns),
                _ if self.name == "MXFP4_MOE" => match weight.shape {
                    &[.., experts, _, _] if experts > 1 => self.main_type,
                    _ => "Q8_0",
                },
                Kind::Values => self.for_values(traits, Place::new(values.next(), all_values)),
                Kind::Down => {
                    let layer = if traits.experts > 1 { kinds::layer_of(weight.name) } else { downs.next() };
                    self.for_down(traits, Place::new(layer, traits.layers), has_importance)
                }
                Kind::Keys if traits.experts == 8 => "Q8_0",
                Kind::AttentionOutput => self.for_attention_output(traits),
                Kind::Keys | Kind::Embedding | Kind::Other => self.main_type,
            });
            types[position] = match FALLBACKS.iter().find(|(long, _)| *long == wanted) {
                Some(_) if columns % 32 != 0 => "F16",
                Some((_, short)) if columns % 256 != 0 => short,
                _ => wanted,
            };
        }
        types
    }
}
