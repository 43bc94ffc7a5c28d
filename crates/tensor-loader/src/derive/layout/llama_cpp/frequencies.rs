//! Llama 3's rope scaling, of which GGUF keeps only the result: a divisor for each frequency.

use std::f32::consts::TAU;

use serde_json::{Value, json};

use super::keys::shortest;
use super::settings::Settings;
use crate::Result;

const LOW: &str = "low_freq_factor";
const HIGH: &str = "high_freq_factor";

pub(super) struct Llama3 {
    factor: f32,
    low: f32,
    high: f32,
    context: usize,
}

impl Llama3 {
    pub(super) fn of(parameters: &Settings, context: usize) -> Result<Self> {
        let [factor, low, high] = ["factor", LOW, HIGH].map(|name| parameters.needed(name, Settings::real));
        let scaling = Self { factor: factor? as f32, low: low? as f32, high: high? as f32, context };
        match scaling.high > scaling.low {
            true => Ok(scaling),
            false => Err(parameters.refusal(HIGH, format_args!("must exceed {LOW}"))),
        }
    }

    /// The usual parameters, if some give these divisors.
    pub(super) fn giving(divisors: &[f32], base: f64) -> Option<Self> {
        let factor = *divisors.last()?;
        let contexts = [13].into_iter().chain(4..21).map(|power| 1 << power);
        contexts.map(|context| Self { factor, low: 1.0, high: 4.0, context }).find(|scaling| {
            let ours = scaling.divisors(base, 2 * divisors.len());
            ours.iter().zip(divisors).all(|(ours, theirs)| (ours / theirs - 1.0).abs() < 1e-5)
        })
    }

    /// Rounds after the same steps as llama.cpp's converter.
    pub(super) fn divisors(&self, base: f64, size: usize) -> Vec<f32> {
        let context = self.context as f32;
        let divisor = |index: usize| {
            let frequency = (base.powf(f64::from(index as f32 / size as f32)) as f32).recip();
            let wavelength = frequency.recip() * TAU;
            let smooth = (wavelength.recip() * context - self.low) / (self.high - self.low);
            match wavelength {
                short if short < context / self.high => 1.0,
                long if long > context / self.low => self.factor,
                _ => ((1.0 - smooth) / self.factor + smooth).recip(),
            }
        };
        (0..size).step_by(2).map(divisor).collect()
    }

    pub(super) fn settings(&self) -> Value {
        json!({
            "rope_type": "llama3",
            "factor": shortest(self.factor.into()),
            LOW: self.low,
            HIGH: self.high,
            "original_max_position_embeddings": self.context,
        })
    }
}
