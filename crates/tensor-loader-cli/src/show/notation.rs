//! Spells numbers that are shown together in one notation, so that they line up.

use tensor_loader::{DType, Number};

const MOST_DECIMALS: usize = 6;
const MOST_SCIENTIFIC_DECIMALS: usize = 4;

#[derive(Clone, Copy)]
pub(super) enum Notation {
    Fixed { decimals: usize },
    Scientific { decimals: usize },
}

/// Each number as text, all of one width.
pub(super) fn spell(numbers: &[Number], dtype: DType) -> Vec<String> {
    let notation = Notation::fitting(numbers.iter().flat_map(|number| number.parts()));
    let spelled = numbers.iter().map(|&number| match number {
        Number::Bool(value) => if value { "True" } else { "False" }.to_owned(),
        Number::Integer(bits) if !dtype.is_integer() => {
            format!("0x{bits:0digits$x}", digits = 2 * dtype.size())
        }
        Number::Integer(value) => value.to_string(),
        Number::Real(value) => notation.spell(value),
        Number::Complex([real, imaginary]) => {
            let sign = if imaginary < 0.0 { '-' } else { '+' };
            format!("{}{sign}{}j", notation.spell(real), notation.spell(imaginary.abs()))
        }
    });
    let spelled: Vec<_> = spelled.collect();
    let width = spelled.iter().map(String::len).max().unwrap_or(0);
    spelled.iter().map(|text| format!("{text:>width$}")).collect()
}

impl Notation {
    /// The shortest that shows all values well. Like NumPy's, it is scientific if any is very large or small.
    fn fitting(values: impl Iterator<Item = f64> + Clone) -> Self {
        let values = values.filter(|value| value.is_finite() && *value != 0.0);
        let needed = |widest: Self| {
            let decimals = |value| {
                let text = widest.spell(value);
                text.split(['.', 'e']).nth(1).map_or(0, |decimals| decimals.trim_end_matches('0').len())
            };
            values.clone().map(decimals).max().unwrap_or(0).max(1)
        };
        if values.clone().all(|value| (1e-4..1e8).contains(&value.abs())) {
            Self::Fixed { decimals: needed(Self::Fixed { decimals: MOST_DECIMALS }) }
        } else {
            Self::Scientific { decimals: needed(Self::Scientific { decimals: MOST_SCIENTIFIC_DECIMALS }) }
        }
    }

    /// One that tells apart values which lie `step` apart and reach up to `largest`.
    pub(super) fn resolving(step: f64, largest: f64) -> Self {
        let decimals = |unit: f64| (1.0 - (step / unit).log10().floor()).clamp(0.0, 17.0) as usize;
        if (1e-3..1e8).contains(&largest) {
            Self::Fixed { decimals: decimals(1.0) }
        } else {
            Self::Scientific { decimals: decimals(largest) }
        }
    }

    pub(super) fn spell(self, value: f64) -> String {
        match self {
            _ if !value.is_finite() => value.to_string().to_lowercase(),
            Self::Fixed { decimals } => format!("{value:.decimals$}"),
            Self::Scientific { decimals } => {
                let text = format!("{value:.decimals$e}");
                let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
                format!("{digits}e{:+03}", exponent.parse::<i32>().unwrap_or(0))
            }
        }
    }
}
