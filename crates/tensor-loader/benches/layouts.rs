//! What the tables cost, from the text of the settings to a model in the layout of transformers.

use criterion::Criterion;
use tensor_loader::{Layout, Tensor, Weights};

const ATTENTION: [&str; 4] = ["q_proj", "k_proj", "v_proj", "o_proj"];
const FEED_FORWARD: [&str; 3] = ["gate_proj", "up_proj", "down_proj"];

/// The names of a decoder, with a token of data under each.
fn decoder(layers: usize, feed_forwards: &[String]) -> tensor_loader::Result<Weights> {
    let mut in_layer = vec!["input_layernorm".to_owned(), "post_attention_layernorm".to_owned()];
    in_layer.extend(ATTENTION.map(|name| format!("self_attn.{name}")));
    in_layer.extend(feed_forwards.iter().flat_map(|each| FEED_FORWARD.map(|name| format!("{each}.{name}"))));
    let names =
        (0..layers).flat_map(|at| in_layer.iter().map(move |name| format!("model.layers.{at}.{name}")));
    let names = names.chain(["model.embed_tokens", "model.norm", "lm_head"].map(String::from));
    let tensors = names.map(|name| Tensor::from_slice(&format!("{name}.weight"), &[0f32; 4], &[2, 2]));
    Weights::from_tensors(tensors.collect::<Result<Vec<_>, _>>()?)
}

fn main() -> tensor_loader::Result<()> {
    let experts: Vec<_> = (0..128).map(|at| format!("mlp.experts.{at}")).collect();
    let models = [
        ("llama", "LlamaForCausalLM", decoder(32, &["mlp".to_owned()])?),
        ("qwen3_moe", "Qwen3MoeForCausalLM", decoder(48, &experts)?),
    ];
    let mut criterion = Criterion::default().configure_from_args();
    for (model_type, class, model) in models {
        let config = format!(r#"{{"model_type": "{model_type}", "architectures": ["{class}"]}}"#);
        criterion.bench_function(&format!("layouts/{model_type}, {} tensors", model.len()), |bencher| {
            bencher.iter(|| model.in_layout_for(Layout::Transformers, &config).unwrap());
        });
    }
    criterion.final_summary();
    Ok(())
}
