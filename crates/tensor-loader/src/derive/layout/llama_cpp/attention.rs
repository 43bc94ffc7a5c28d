//! Windows and the scale of attention, of which llama.cpp assumes much by the architecture alone.

use model_layouts::llama_cpp::Windows;
use serde_json::Value;

use super::config::{CONTEXT, Config};
use super::keys::{self, Keys};
use super::settings::{Object, Settings};
use crate::{Notice, Result};

const WINDOW: &str = "sliding_window";
const KINDS: &str = "layer_types";
const PERIOD: &str = "sliding_window_pattern";
const SCALAR: &str = "query_pre_attn_scalar";
const WINDOW_KEY: &str = "attention.sliding_window";
const PERIOD_KEY: &str = "attention.sliding_window_pattern";
pub(super) const FULL: &str = "full_attention";
pub(super) const SLIDING: &str = "sliding_attention";

fn kinds(layers: usize, period: usize) -> impl Iterator<Item = &'static str> {
    (1..=layers).map(move |number| if number % period == 0 { FULL } else { SLIDING })
}

/// The number whose root llama.cpp divides by, if a setting could say otherwise.
fn scalar(config: &Config) -> Option<usize> {
    let is_by_width = config.family.layers_scaled_by_width? == config.layers;
    Some(if is_by_width { config.width / config.heads } else { config.head_size })
}

pub(super) fn write(config: &Config, keys: &mut Keys) -> Result<()> {
    let settings = &config.settings;
    if let Some(scalar) = scalar(config) {
        settings.require(SCALAR, &scalar.into())?;
    }
    let stated = settings.get(KINDS).map(|kinds| kinds.as_array().map_or(&[][..], Vec::as_slice));
    let fits = |period| stated.is_none_or(|stated| stated.iter().eq(kinds(config.layers, period)));
    let Windows::Periodic { period: usual, .. } = config.family.windows else {
        if !fits(1) {
            return Err(settings.refusal(KINDS, "llama.cpp has no windows in this architecture"));
        }
        if config.family.windows == Windows::Ignored
            && let Some(window) = settings.count(WINDOW)?
            && window < config.count(CONTEXT)?
        {
            let what =
                format!("llama.cpp applies no {WINDOW} here, so results differ beyond {window} tokens");
            keys.notices.push(Notice::new(what));
        }
        return Ok(());
    };
    let declared = settings.count(PERIOD)?.unwrap_or(usual);
    let first_full = stated.map(|kinds| kinds.iter().take_while(|kind| *kind != FULL).count() + 1);
    let period = [declared, usual].into_iter().chain(first_full).find(|&period| fits(period));
    let may_lack_windows = config.family.keys().any(|rule| rule.key == WINDOW_KEY && rule.is_optional);
    match period {
        Some(1) if may_lack_windows => keys.remove_own(WINDOW_KEY),
        None | Some(1) => return Err(settings.refusal(KINDS, "llama.cpp needs windows at regular steps")),
        Some(period) => {
            config.count(WINDOW)?;
            if period != usual {
                keys.set_own(PERIOD_KEY, keys::count(period));
            }
        }
    }
    Ok(())
}

pub(super) fn read(config: &Config, keys: &Settings, settings: &mut Object) -> Result<()> {
    settings.extend(scalar(config).map(|scalar| (SCALAR.to_owned(), scalar.into())));
    if let Windows::Periodic { period: usual, has_own_rope } = config.family.windows {
        let mut period = keys.count(PERIOD_KEY)?.unwrap_or(usual);
        if settings.get(WINDOW).is_none_or(Value::is_null) {
            // transformers needs a number, even if no layer has a window.
            settings.insert(WINDOW.into(), config.count(CONTEXT)?.into());
            period = 1;
        }
        settings.insert(KINDS.into(), kinds(config.layers, period).collect());
        settings.extend(has_own_rope.then(|| (PERIOD.to_owned(), period.into())));
    }
    Ok(())
}
