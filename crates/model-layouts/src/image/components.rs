//! What adapters and checkpoints call the components of an image model.

/// The denoiser, or one of the text encoders.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Component {
    in_adapters: &'static [&'static str],
    in_bases: &'static [&'static str],
}

/// FLUX's T5 is the third text encoder to kohya, and the second to diffusers.
static COMPONENTS: [Component; 4] = [
    Component {
        in_adapters: &[
            "lora_unet_",
            "lora_transformer_",
            "lycoris_",
            "unet.",
            "transformer.",
            "diffusion_model.",
            "model.diffusion_model.",
        ],
        in_bases: &["unet.", "transformer.", "model.diffusion_model.", "diffusion_model."],
    },
    Component {
        in_adapters: &["lora_te_", "lora_te1_", "text_encoder."],
        in_bases: &[
            "text_encoder.",
            "cond_stage_model.transformer.",
            "cond_stage_model.model.",
            "conditioner.embedders.0.transformer.",
            "text_encoders.clip_l.transformer.",
        ],
    },
    Component {
        in_adapters: &["lora_te2_", "text_encoder_2."],
        in_bases: &[
            "text_encoder_2.",
            "conditioner.embedders.1.model.",
            "conditioner.embedders.0.model.",
            "text_encoders.clip_g.transformer.",
            "text_encoders.t5xxl.transformer.",
        ],
    },
    Component {
        in_adapters: &["lora_te3_", "text_encoder_3."],
        in_bases: &["text_encoder_3.", "text_encoders.t5xxl.transformer.", "text_encoder_2."],
    },
];

impl Component {
    /// The denoiser, and then the text encoders.
    pub fn all() -> &'static [Self] {
        &COMPONENTS
    }

    /// The component that the prefix of an adapter's layer names, and the layer's name there.
    pub fn of_layer(layer: &str) -> Option<(&'static Self, &str)> {
        Self::all().iter().find_map(|component| {
            Some((component, component.in_adapters.iter().find_map(|prefix| layer.strip_prefix(prefix))?))
        })
    }

    /// The UNet or the transformer, which is what an adapter without prefixes changes.
    pub fn denoiser() -> &'static Self {
        &COMPONENTS[0]
    }

    /// What its names may start with in a pipeline or a single file. The first that a model has counts.
    pub fn prefixes(&self) -> &'static [&'static str] {
        self.in_bases
    }
}
