//! The weights that a mixture gives more bits than the rest.

use super::{FALLBACKS, Mixture, Traits};

/// Where a layer lies among all of its kind.
#[derive(Clone, Copy)]
pub(super) struct Place {
    index: u64,
    count: u64,
}

impl Place {
    pub(super) fn new(index: Option<u64>, count: u64) -> Self {
        Self { index: index.unwrap_or_default(), count }
    }

    fn is_in_first(self, part: u64) -> bool {
        self.index < self.count / part
    }

    /// The first eighth, the last, and every third layer between them.
    fn is_favoured(self) -> bool {
        self.is_in_first(8)
            || self.index >= self.count.saturating_mul(7) / 8
            || (self.index - self.count / 8) % 3 == 2
    }
}

impl Traits<'_> {
    fn is_falcon(&self) -> bool {
        self.architecture == "falcon"
    }

    fn shares_keys_widely(&self) -> bool {
        self.heads.checked_div(self.key_heads).is_some_and(|sharing| sharing >= 4)
    }

    /// Whether llama.cpp takes it for a model of 70 billion weights.
    fn is_70b(&self) -> bool {
        match (self.architecture, self.layers) {
            ("llama" | "llama-embed", 80) => self.heads != self.key_heads,
            ("deci" | "olmo" | "qwen2", 80) | ("jais2", 68) => true,
            _ => false,
        }
    }
}

impl Mixture {
    pub(super) fn for_output(self, traits: &Traits<'_>, columns: usize) -> &'static str {
        let block = if FALLBACKS.iter().any(|(long, _)| *long == self.main_type) { 256 } else { 32 };
        let is_wide = matches!(self.name, "Q8_0" | "MXFP4_MOE") || traits.is_falcon();
        if is_wide || columns % block != 0 { "Q8_0" } else { "Q6_K" }
    }

    pub(super) fn for_values(self, traits: &Traits<'_>, place: Place) -> &'static str {
        let chosen = match self.name {
            _ if traits.experts == 8 => "Q8_0",
            "Q2_K" | "Q2_K_S" if traits.shares_keys_widely() => "Q4_K",
            "Q2_K" => "Q3_K",
            "Q3_K_M" if place.index >= 2 => "Q4_K",
            "Q3_K_M" | "Q3_K_L" => "Q5_K",
            "IQ4_NL" | "IQ4_XS" if traits.shares_keys_widely() => "Q5_K",
            "Q4_K_S" if place.index < 4 => "Q5_K",
            "Q4_K_M" | "Q5_K_M" if place.is_favoured() => "Q6_K",
            _ => self.main_type,
        };
        if traits.is_70b() && matches!(chosen, "Q3_K" | "Q4_K") { "Q5_K" } else { chosen }
    }

    pub(super) fn for_down(self, traits: &Traits<'_>, place: Place, has_importance: bool) -> &'static str {
        let (is_early, is_falcon) = (place.is_in_first(8), traits.is_falcon());
        match self.name {
            "Q2_K" => "Q3_K",
            "Q2_K_S" if is_early => "Q4_K",
            "Q3_K_M" if place.is_in_first(16) => "Q5_K",
            "Q3_K_M" if !is_falcon || place.is_favoured() => "Q4_K",
            "Q3_K_L" if is_falcon => "Q4_K",
            "Q3_K_L" => "Q5_K",
            "IQ4_NL" | "IQ4_XS" if is_early && !has_importance => "Q5_K",
            "Q4_0" if is_early && has_importance => "Q4_1",
            "Q5_0" if is_early && has_importance => "Q5_1",
            "Q4_K_S" if is_early && !is_falcon => "Q5_K",
            "Q4_K_M" if place.is_favoured() && is_falcon && !place.is_in_first(16) => "Q5_K",
            "Q4_K_M" | "Q5_K_M" if place.is_favoured() => "Q6_K",
            _ => self.main_type,
        }
    }

    pub(super) fn for_attention_output(self, traits: &Traits<'_>) -> &'static str {
        match (self.name, traits.experts) {
            ("Q3_K_L", _) if traits.is_falcon() => "Q4_K",
            _ if traits.is_falcon() => self.main_type,
            ("Q2_K" | "Q3_K_S" | "Q3_K_M" | "IQ4_NL" | "IQ4_XS" | "Q4_K_S" | "Q4_K_M", 8) => "Q5_K",
            (_, 8) => self.main_type,
            ("Q2_K", _) => "Q3_K",
            ("Q3_K_M", _) => "Q4_K",
            ("Q3_K_L", _) => "Q5_K",
            _ => self.main_type,
        }
    }
}
