//! Prints the all-MiniLM-L6-v2 embedding of each sentence, as one JSON array a line. A sentence is given as a
//! JSON array of its tokens.
//!
//! The weights may be any file or folder that `tensor-loader` opens.

use std::error::Error;
use std::process::ExitCode;
use std::{env, fs};

use burn::module::Module;
use burn::tensor::{Device, FloatDType, Int, Tensor, TensorData};
// burn's derive macros look for this name.
use burn_core as burn;
use burn_nn::transformer::{TransformerEncoder, TransformerEncoderConfig, TransformerEncoderInput};
use burn_nn::{Embedding, EmbeddingConfig, LayerNorm, LayerNormConfig};
use burn_store::{KeyRemapper, ModuleSnapshot};
use serde_json::Value;
use tensor_loader::Weights;
use tensor_loader_burn::WeightsStore;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// From the names of transformers' BERT to those of the module below.
const RENAMINGS: [(&str, &str); 9] = [
    (r"^embeddings\.(\w+)_embeddings", "$1"),
    (r"^embeddings\.LayerNorm", "norm"),
    (r"^encoder\.layer\.", "encoder.layers."),
    (r"attention\.self", "mha"),
    (r"attention\.output\.dense", "mha.output"),
    (r"attention\.output\.LayerNorm", "norm_1"),
    (r"intermediate\.dense", "pwff.linear_inner"),
    (r"output\.dense", "pwff.linear_outer"),
    (r"output\.LayerNorm", "norm_2"),
];

#[derive(Module, Debug)]
struct Bert {
    word: Embedding,
    position: Embedding,
    token_type: Embedding,
    norm: LayerNorm,
    encoder: TransformerEncoder,
}

impl Bert {
    fn new(config: &Value, device: &Device) -> Result<Self> {
        let size =
            |key| config[key].as_u64().map(|size| size as usize).ok_or(format!("the config has no {key}"));
        let epsilon = config["layer_norm_eps"].as_f64().ok_or("the config has no layer_norm_eps")?;
        let width = size("hidden_size")?;
        let embedding = |key| size(key).map(|rows| EmbeddingConfig::new(rows, width).init(device));
        let encoder = TransformerEncoderConfig::new(
            width,
            size("intermediate_size")?,
            size("num_attention_heads")?,
            size("num_hidden_layers")?,
        );
        Ok(Self {
            word: embedding("vocab_size")?,
            position: embedding("max_position_embeddings")?,
            token_type: embedding("type_vocab_size")?,
            norm: LayerNormConfig::new(width).with_epsilon(epsilon).init(device),
            encoder: encoder.with_layer_norm_eps(epsilon).init(device),
        })
    }

    /// The mean of the tokens' states, scaled to length 1.
    fn embed(&self, tokens: &[u32], device: &Device) -> Tensor<3> {
        let positions = Tensor::<1, Int>::arange(0..tokens.len() as i64, device).unsqueeze();
        let tokens = Tensor::<2, Int>::from_data(TensorData::new(tokens.to_vec(), [1, tokens.len()]), device);
        let input = self.token_type.forward(tokens.zeros_like())
            + self.word.forward(tokens)
            + self.position.forward(positions);
        let mean = self.encoder.forward(TransformerEncoderInput::new(self.norm.forward(input))).mean_dim(1);
        mean.clone() / mean.square().sum_dim(2).sqrt()
    }
}

fn main() -> ExitCode {
    let Err(error) = run(&env::args().skip(1).collect::<Vec<_>>()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

fn run(arguments: &[String]) -> Result<()> {
    let [weights, config, sentences @ ..] = arguments else {
        return Err("usage: burn_embed WEIGHTS config.json TOKENS...".into());
    };
    let device = Device::flex();
    let mut model = Bert::new(&serde_json::from_slice(&fs::read(config)?)?, &device)?;
    let mut store = WeightsStore::new(&Weights::open(weights)?.state_dict()?)
        .remap(KeyRemapper::from_pattern_iter(RENAMINGS).map_err(|error| error.to_string())?)
        .float_dtype(FloatDType::F32);
    model.load_from(&mut store)?;

    for sentence in sentences {
        let embedding = model.embed(&serde_json::from_str::<Vec<u32>>(sentence)?, &device);
        println!("{}", serde_json::to_string(&embedding.into_data().iter().collect::<Vec<f32>>())?);
    }
    Ok(())
}
