//! Rotary positions and their scaling, from either spelling of transformers to llama.cpp's keys and back.

use model_layouts::llama_cpp::{KeyKind, Scaling, Windows};
use serde_json::{Value, json};

use super::attention::{FULL, SLIDING};
use super::config::{CONTEXT, Config};
use super::frequencies::Llama3;
use super::keys::{self, Keys, shortest};
use super::settings::{Object, Settings};
use crate::error::bail;
use crate::{Notice, Result};

/// The tensors that hold a divisor for each frequency.
pub(super) const FACTORS: [&str; 3] =
    ["rope_freqs.weight", "rope_factors_long.weight", "rope_factors_short.weight"];
/// In the order of [`FACTORS`].
pub(super) type Factors = [Option<Vec<f32>>; 3];

const USUAL_BASE: f64 = 10_000.0;
const BASE: &str = "rope_theta";
const LOCAL_BASE: &str = "rope_local_base_freq";
const SCALING: &str = "rope_scaling";
const PARAMETERS: &str = "rope_parameters";
const PART: &str = "partial_rotary_factor";
const ORIGINAL: &str = "original_max_position_embeddings";
const ATTENTION: &str = "attention_factor";

const BASE_KEY: &str = "rope.freq_base";
const LOCAL_BASE_KEY: &str = "rope.freq_base_swa";
const SIZE_KEY: &str = "rope.dimension_count";
const TYPE_KEY: &str = "rope.scaling.type";
const FACTOR_KEY: &str = "rope.scaling.factor";
const ORIGINAL_KEY: &str = "rope.scaling.original_context_length";
const ATTENTION_KEY: &str = "rope.scaling.attn_factor";
/// The converter writes it, but llama.cpp does not read it for these architectures.
const YARN_ATTENTION_KEY: &str = "rope.scaling.yarn_attn_factor";
/// Each setting with its key, and the value that llama.cpp takes whatever the key says.
const YARN_CONSTANTS: [(&str, &str, f64); 3] = [
    ("extrapolation_factor", "rope.scaling.yarn_ext_factor", 1.0),
    ("beta_fast", "rope.scaling.yarn_beta_fast", 32.0),
    ("beta_slow", "rope.scaling.yarn_beta_slow", 1.0),
];

pub(super) struct Rope<'c> {
    config: &'c Config,
    /// Of the layers that see the whole context.
    parameters: Settings,
    local_base: Option<f64>,
    /// How much of a head is rotated.
    pub(super) size: usize,
}

fn has_local_rope(config: &Config) -> bool {
    matches!(config.family.windows, Windows::Periodic { has_own_rope: true, .. })
}

/// Phi-3 has no other scaling, so its files name none, and only it rotates a part of each head.
fn is_only_long(config: &Config) -> bool {
    config.family.scalings == [Scaling::LongRope]
}

fn yarn_attention(factor: f64) -> f64 {
    1.0 + 0.1 * factor.max(1.0).ln()
}

impl<'c> Rope<'c> {
    pub(super) fn of(config: &'c Config) -> Result<Self> {
        let (settings, none) = (&config.settings, || Settings::new(Object::new(), ""));
        let (older, mut newer) = (settings.group(SCALING)?, settings.group(PARAMETERS)?);
        let mut local_base = None;
        if has_local_rope(config) {
            let mut local = None;
            if let Some(by_kind) = newer.take_if(|all| all.get(FULL).or(all.get(SLIDING)).is_some()) {
                (newer, local) = (by_kind.group(FULL)?, by_kind.group(SLIDING)?);
                by_kind.refuse_unread(|_| false)?;
            }
            let local = local.unwrap_or_else(none);
            local.require("rope_type", &"default".into())?;
            local_base = Some(local.real(BASE)?.or(settings.real(LOCAL_BASE)?).unwrap_or(USUAL_BASE));
            local.refuse_unread(|_| false)?;
        }
        if older.is_some() && newer.is_some() && settings.get(SCALING) != settings.get(PARAMETERS) {
            return Err(settings.refusal(SCALING, format_args!("{PARAMETERS} differs; keep one of them")));
        }
        let parameters = older.or(newer).unwrap_or_else(none);
        if !is_only_long(config) {
            [&parameters, settings].iter().try_for_each(|each| each.require(PART, &json!(1.0)))?;
        }
        let part = parameters.real(PART)?.or(settings.real(PART)?).unwrap_or(1.0);
        let size = (config.head_size as f64 * part) as usize;
        if size == 0 || size > config.head_size || !size.is_multiple_of(2) {
            bail!(Unsupported, "a {PART} of {part} leaves no whole pairs of a head to rotate");
        }
        Ok(Self { config, parameters, local_base, size })
    }

    pub(super) fn write(&self, keys: &mut Keys) -> Result<Factors> {
        let Self { config, parameters, .. } = self;
        let base = parameters.real(BASE)?.or(config.settings.real(BASE)?).unwrap_or(USUAL_BASE);
        if config.family.states_rope_base || base != USUAL_BASE {
            keys.set_own(BASE_KEY, keys::real(base));
        }
        if let Some(local_base) = self.local_base {
            keys.set_own(LOCAL_BASE_KEY, keys::real(local_base));
        }
        let original = config.settings.count(ORIGINAL)?.or(parameters.count(ORIGINAL)?);
        let original = original.unwrap_or(config.count(CONTEXT)?);
        let mut factors = Factors::default();
        match self.scaling(keys)? {
            None => {}
            Some(Scaling::Linear) => {
                keys.set_own(TYPE_KEY, keys::text("linear"));
                keys.set_own(FACTOR_KEY, keys::real(parameters.needed("factor", Settings::real)?));
            }
            Some(Scaling::Yarn) => self.write_yarn(original, keys)?,
            Some(Scaling::Llama3) => {
                factors[0] = Some(Llama3::of(parameters, original)?.divisors(base, self.size));
            }
            Some(Scaling::LongRope) => {
                self.write_long(original, keys)?;
                factors = [None, Some(self.factors("long_factor")?), Some(self.factors("short_factor")?)];
            }
        }
        parameters.refuse_unread(|name| name == "finetuned").map(|()| factors)
    }

    fn scaling(&self, keys: &mut Keys) -> Result<Option<Scaling>> {
        let [newer, older] =
            ["rope_type", "type"].map(|name| self.parameters.text(name).map(|kind| (name, kind)));
        let (name, kind) = match (newer?, older?) {
            ((name, Some(kind)), _) | (_, (name, Some(kind))) => (name, kind),
            _ => return Ok(None),
        };
        let scaling = match kind {
            "default" => return Ok(None),
            // It changes nothing within the context that the model states.
            "dynamic" => {
                self.parameters.get("factor");
                keys.notices.push(Notice::new("llama.cpp does not stretch the context as dynamic rope does"));
                return Ok(None);
            }
            "yarn" if is_only_long(self.config) => Some(Scaling::LongRope),
            "longrope" | "su" => Some(Scaling::LongRope),
            "linear" => Some(Scaling::Linear),
            "yarn" => Some(Scaling::Yarn),
            "llama3" => Some(Scaling::Llama3),
            _ => None,
        };
        let refusal = || self.parameters.refusal(name, "llama.cpp has no such scaling in this architecture");
        scaling.filter(|scaling| self.config.family.scalings.contains(scaling)).map(Some).ok_or_else(refusal)
    }

    fn stretch(&self, original: usize) -> Result<f64> {
        Ok(self.parameters.real("factor")?.unwrap_or(self.config.count(CONTEXT)? as f64 / original as f64))
    }

    fn write_yarn(&self, original: usize, keys: &mut Keys) -> Result<()> {
        let (parameters, factor) = (&self.parameters, self.stretch(original)?);
        keys.set_own(TYPE_KEY, keys::text("yarn"));
        keys.set_own(FACTOR_KEY, keys::real(factor));
        keys.set_own(ORIGINAL_KEY, keys::count(original));
        parameters.require("truncate", &Value::Bool(true))?;
        for (name, key, only) in YARN_CONSTANTS {
            parameters.require(name, &only.into())?;
            parameters.get(name).into_iter().for_each(|_| keys.set_own(key, keys::real(only)));
        }
        // transformers ignores the second spelling, as llama.cpp ignores the key.
        let attention = parameters.real(ATTENTION)?;
        if let Some(stated) = attention.or(parameters.real("attn_factor")?) {
            keys.set_own(YARN_ATTENTION_KEY, keys::real(stated));
        }
        if let Some(attention) = attention {
            keys.set_own(ATTENTION_KEY, keys::real(attention / yarn_attention(factor)));
        }
        Ok(())
    }

    fn write_long(&self, original: usize, keys: &mut Keys) -> Result<()> {
        let usual = (1.0 + self.stretch(original)?.max(1.0).ln() / (original.max(2) as f64).ln()).sqrt();
        keys.set_own(ATTENTION_KEY, keys::real(self.parameters.real(ATTENTION)?.unwrap_or(usual)));
        keys.set_own(ORIGINAL_KEY, keys::count(original));
        if !is_only_long(self.config) {
            keys.set_own(TYPE_KEY, keys::text("longrope"));
        }
        Ok(())
    }

    fn factors(&self, name: &str) -> Result<Vec<f32>> {
        let factors = self.parameters.needed(name, Settings::reals)?;
        if factors.len() != self.size / 2 {
            return Err(self.parameters.refusal(name, format_args!("must have {} numbers", self.size / 2)));
        }
        Ok(factors.into_iter().map(|factor| factor as f32).collect())
    }
}

/// In the spelling of transformers 4, which 5 reads too.
pub(super) fn read(config: &Config, keys: &Settings, factors: &Factors, settings: &mut Object) -> Result<()> {
    let base = keys.real(BASE_KEY)?.unwrap_or(USUAL_BASE);
    settings.insert(BASE.into(), base.into());
    if has_local_rope(config) {
        settings.insert(LOCAL_BASE.into(), keys.real(LOCAL_BASE_KEY)?.unwrap_or(USUAL_BASE).into());
    }
    let size = keys.count(SIZE_KEY)?.unwrap_or(config.head_size);
    if size != config.head_size {
        let may_be_partial = config.family.keys().any(|rule| rule.kind == KeyKind::RotarySize);
        if !(may_be_partial && is_only_long(config)) || size > config.head_size {
            return Err(keys.refusal(SIZE_KEY, "transformers rotates the whole head"));
        }
        settings.insert(PART.into(), (size as f64 / config.head_size as f64).into());
    }
    for (name, factors) in FACTORS.iter().zip(factors).filter_map(|(name, its)| Some((name, its.as_ref()?))) {
        if factors.len() != size / 2 || !factors.iter().all(|factor| factor.is_normal() && *factor > 0.0) {
            bail!(Malformed, "{name:?} must hold {} positive numbers", size / 2);
        }
    }
    if let Some((kind, scaling)) = read_scaling(config, keys, factors, base)? {
        if !config.family.scalings.contains(&kind) {
            bail!(Unsupported, "{} has no rope scaling of the kind {kind:?}", config.family.model_type);
        }
        settings.insert(SCALING.into(), scaling);
    }
    Ok(())
}

fn read_scaling(
    config: &Config,
    keys: &Settings,
    factors: &Factors,
    base: f64,
) -> Result<Option<(Scaling, Value)>> {
    let context = config.count(CONTEXT)?;
    let (kind, original) = (keys.text(TYPE_KEY)?, keys.count(ORIGINAL_KEY)?.unwrap_or(context));
    let is_unscaled = kind == Some("none") || keys.get(FACTOR_KEY).is_some_and(|factor| *factor == 0.0);
    let factor = if is_unscaled { None } else { keys.real(FACTOR_KEY)? };
    let attention = keys.real(ATTENTION_KEY)?;
    let long_rope = |long: &[f32], short: &[f32]| {
        let [long, short] =
            [long, short].map(|list| Vec::from_iter(list.iter().map(|&it| shortest(it.into()))));
        let mut scaling = json!({"type": "longrope", "long_factor": long, "short_factor": short});
        let stretch = (context as f64 / original as f64).max(1.0);
        let (usual, actual) =
            ((1.0 + stretch.ln() / (original as f64).ln()).sqrt(), attention.unwrap_or(1.0));
        // Phi-3 in transformers 4 takes no further key.
        if !is_only_long(config) || usual as f32 != actual as f32 {
            (scaling[ATTENTION], scaling["factor"]) = (actual.into(), stretch.into());
            scaling[ORIGINAL] = original.into();
        }
        (Scaling::LongRope, scaling)
    };
    Ok(Some(match (kind, factor, factors) {
        (None | Some("none" | "longrope"), None, [None, Some(long), Some(short)]) => long_rope(long, short),
        (Some("yarn"), Some(factor), [None, None, None]) => {
            let mut scaling = json!({"rope_type": "yarn", "factor": factor, ORIGINAL: original});
            if let Some(attention) = attention {
                scaling[ATTENTION] = shortest(attention * yarn_attention(factor)).into();
            }
            keys.get(YARN_ATTENTION_KEY);
            YARN_CONSTANTS.iter().try_for_each(|&(_, key, only)| keys.require(key, &only.into()))?;
            (Scaling::Yarn, scaling)
        }
        _ if attention.is_some_and(|factor| factor != 1.0) => {
            return Err(keys.refusal(ATTENTION_KEY, "transformers has it only in yarn and longrope"));
        }
        (None | Some("none"), None, [Some(divisors), None, None]) => match Llama3::giving(divisors, base) {
            Some(llama3) => (Scaling::Llama3, llama3.settings()),
            // This says any divisors.
            None => long_rope(divisors, divisors),
        },
        (None | Some("linear"), Some(factor), [None, None, None]) => {
            (Scaling::Linear, json!({"rope_type": "linear", "factor": factor}))
        }
        (None | Some("none" | "linear"), None, [None, None, None]) => return Ok(None),
        _ => return Err(keys.refusal(TYPE_KEY, "transformers has no such scaling with the file's factors")),
    }))
}
