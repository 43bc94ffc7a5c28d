//! The layers of image models, under the names of their authors and under those of diffusers.

/// The names that the authors of a model gave its layers, with those of diffusers. `has` tells whether the model has
/// a layer, in either spelling. Empty unless it is of Stable Diffusion 1, 2 or XL, or of FLUX.1.
pub fn equivalents(has: &dyn Fn(&str) -> bool) -> Vec<Equivalent> {
    [unet, open_clip, flux].into_iter().flat_map(|family| family(has)).collect()
}

/// A layer, or a block with all layers in it, under both of its names.
#[derive(Clone, Debug)]
pub struct Equivalent {
    /// A `*` stands for a number.
    original: String,
    /// Several if the original is these layers fused.
    diffusers: Vec<String>,
    swaps_halves: bool,
}

/// The number that the pattern's `*` matches, and what follows the pattern.
fn matched<'n>(pattern: &str, name: &'n str) -> Option<(&'n str, &'n str)> {
    let (number, rest) = match pattern.split_once('*') {
        Some((before, after)) => {
            let rest = name.strip_prefix(before)?;
            let (number, rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
            (number, rest.strip_prefix(after)?)
        }
        None => ("", name.strip_prefix(pattern)?),
    };
    (rest.is_empty() || rest.starts_with('.')).then_some((number, rest))
}

impl Equivalent {
    fn new([original_block, block]: [&str; 2], original: &str, diffusers: &[&str]) -> Self {
        let diffusers = diffusers.iter().map(|layer| [block, layer].concat()).collect();
        Self { original: [original_block, original].concat(), diffusers, swaps_halves: false }
    }

    /// Whether the two halves of the rows change places from one name to the other.
    pub fn swaps_halves(&self) -> bool {
        self.swaps_halves
    }

    /// The layers of diffusers whose rows make up this one, in order. `None` if it is another layer.
    pub fn in_diffusers(&self, original: &str) -> Option<Vec<String>> {
        let (number, rest) = matched(&self.original, original)?;
        Some(self.diffusers.iter().map(|pattern| pattern.replace('*', number) + rest).collect())
    }

    /// The original name of a layer of diffusers. Of a fused layer, only the first part has it.
    pub fn original_of(&self, layer: &str) -> Option<String> {
        let (number, rest) = matched(&self.diffusers[0], layer)?;
        Some(self.original.replace('*', number) + rest)
    }
}

type Layers = &'static [(&'static str, &'static [&'static str])];

const TOP: [&str; 2] = ["", ""];

fn rows(blocks: [&str; 2], layers: Layers) -> Vec<Equivalent> {
    layers.iter().map(|(original, diffusers)| Equivalent::new(blocks, original, diffusers)).collect()
}

/// Stable Diffusion 1, 2 and XL. Its authors number the blocks throughout, and diffusers within each resolution.
fn unet(has: &dyn Fn(&str) -> bool) -> Vec<Equivalent> {
    const MOST: usize = 6;
    const OUTER: Layers = &[
        ("time_embed.0", &["time_embedding.linear_1"]),
        ("time_embed.2", &["time_embedding.linear_2"]),
        ("label_emb.0.0", &["add_embedding.linear_1"]),
        ("label_emb.0.2", &["add_embedding.linear_2"]),
        ("input_blocks.0.0", &["conv_in"]),
        ("middle_block.1", &["mid_block.attentions.0"]),
        ("out.0", &["conv_norm_out"]),
        ("out.2", &["conv_out"]),
    ];
    const RESNET: Layers = &[
        (".in_layers.0", &[".norm1"]),
        (".in_layers.2", &[".conv1"]),
        (".emb_layers.1", &[".time_emb_proj"]),
        (".out_layers.0", &[".norm2"]),
        (".out_layers.3", &[".conv2"]),
        (".skip_connection", &[".conv_shortcut"]),
    ];
    // A resolution has so many blocks: its resnets, and then one that changes the resolution.
    let ends_resolution = |&blocks: &usize| {
        let has_resnet = |number: usize| has(&format!("down_blocks.0.resnets.{number}.conv1"));
        has(&format!("input_blocks.{blocks}.0.op")) || (has_resnet(blocks - 2) && !has_resnet(blocks - 1))
    };
    let Some(blocks) = (2..=MOST).find(ends_resolution) else { return Vec::new() };
    let mut all = rows(TOP, OUTER);
    all.extend(rows(["middle_block.0", "mid_block.resnets.0"], RESNET));
    all.extend(rows(["middle_block.2", "mid_block.resnets.1"], RESNET));
    for number in 0..MOST * blocks {
        let (level, within) = (number / blocks, number % blocks);
        let [input, down] = [format!("input_blocks.{}", number + 1), format!("down_blocks.{level}")];
        let [output, up] = [format!("output_blocks.{number}"), format!("up_blocks.{level}")];
        let is_last = within + 1 == blocks;
        for [original, block] in [[&output, &up]].into_iter().chain((!is_last).then_some([&input, &down])) {
            all.extend(rows([&format!("{original}.0"), &format!("{block}.resnets.{within}")], RESNET));
            for layer in [".norm", ".proj_in", ".proj_out", ".transformer_blocks"] {
                let attentions = [format!("{original}.1"), format!("{block}.attentions.{within}")];
                all.push(Equivalent::new([&attentions[0], &attentions[1]], layer, &[layer]));
            }
        }
        if is_last {
            all.extend(rows([&input, &down], &[(".0.op", &[".downsamplers.0.conv"])]));
            // It follows the attention, where there is one.
            const UPSAMPLER: &[&str] = &[".upsamplers.0.conv"];
            all.extend(rows([&output, &up], &[(".1.conv", UPSAMPLER), (".2.conv", UPSAMPLER)]));
        }
    }
    all
}

/// The text encoder of Stable Diffusion 2, and the second of XL. Adapters know it only by the names of transformers.
fn open_clip(has: &dyn Fn(&str) -> bool) -> Vec<Equivalent> {
    const BLOCK: Layers = &[
        ("attn.in_proj", &["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"]),
        ("attn.out_proj", &["self_attn.out_proj"]),
        ("ln_1", &["layer_norm1"]),
        ("ln_2", &["layer_norm2"]),
        ("mlp.c_fc", &["mlp.fc1"]),
        ("mlp.c_proj", &["mlp.fc2"]),
    ];
    if !has("transformer.resblocks.0.attn.in_proj") {
        return Vec::new();
    }
    rows(["transformer.resblocks.*.", "encoder.layers.*."], BLOCK)
}

/// FLUX.1.
fn flux(has: &dyn Fn(&str) -> bool) -> Vec<Equivalent> {
    const OUTER: Layers = &[
        ("img_in", &["x_embedder"]),
        ("txt_in", &["context_embedder"]),
        ("time_in.in_layer", &["time_text_embed.timestep_embedder.linear_1"]),
        ("time_in.out_layer", &["time_text_embed.timestep_embedder.linear_2"]),
        ("vector_in.in_layer", &["time_text_embed.text_embedder.linear_1"]),
        ("vector_in.out_layer", &["time_text_embed.text_embedder.linear_2"]),
        ("guidance_in.in_layer", &["time_text_embed.guidance_embedder.linear_1"]),
        ("guidance_in.out_layer", &["time_text_embed.guidance_embedder.linear_2"]),
        ("final_layer.linear", &["proj_out"]),
    ];
    const DOUBLE: Layers = &[
        ("img_mod.lin", &["norm1.linear"]),
        ("img_attn.qkv", &["attn.to_q", "attn.to_k", "attn.to_v"]),
        ("img_attn.proj", &["attn.to_out.0"]),
        ("img_mlp.0", &["ff.net.0.proj"]),
        ("img_mlp.2", &["ff.net.2"]),
        ("txt_mod.lin", &["norm1_context.linear"]),
        ("txt_attn.qkv", &["attn.add_q_proj", "attn.add_k_proj", "attn.add_v_proj"]),
        ("txt_attn.proj", &["attn.to_add_out"]),
        ("txt_mlp.0", &["ff_context.net.0.proj"]),
        ("txt_mlp.2", &["ff_context.net.2"]),
    ];
    const SINGLE: Layers = &[
        ("modulation.lin", &["norm.linear"]),
        ("linear1", &["attn.to_q", "attn.to_k", "attn.to_v", "proj_mlp"]),
        ("linear2", &["proj_out"]),
    ];
    let is_original = has("single_blocks.0.linear1") && has("img_in");
    if !(is_original || has("single_transformer_blocks.0.proj_mlp") && has("x_embedder")) {
        return Vec::new();
    }
    let mut all = rows(TOP, OUTER);
    all.push(Equivalent {
        swaps_halves: true,
        ..Equivalent::new(TOP, "final_layer.adaLN_modulation.1", &["norm_out.linear"])
    });
    all.extend(rows(["double_blocks.*.", "transformer_blocks.*."], DOUBLE));
    all.extend(rows(["single_blocks.*.", "single_transformer_blocks.*."], SINGLE));
    all
}

/// The layer that diffusers meant by this name when the adapters of an attention lay in its processor.
pub fn layer_of_processor(name: &str) -> String {
    const ENDINGS: &[(&str, &str)] = &[
        (".processor.to_q", ".to_q"),
        (".processor.to_k", ".to_k"),
        (".processor.to_v", ".to_v"),
        (".processor.to_out", ".to_out.0"),
        (".self_attn.to_q", ".self_attn.q_proj"),
        (".self_attn.to_k", ".self_attn.k_proj"),
        (".self_attn.to_v", ".self_attn.v_proj"),
        (".self_attn.to_out", ".self_attn.out_proj"),
    ];
    let respelled = ENDINGS.iter().find_map(|&(old, new)| Some([name.strip_suffix(old)?, new].concat()));
    respelled.unwrap_or_else(|| name.to_owned())
}
