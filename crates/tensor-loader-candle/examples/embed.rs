//! Prints the all-MiniLM-L6-v2 embedding of each sentence, as one JSON array a line.
//!
//! The weights may be any file or folder that `tensor-loader` opens.

use std::error::Error;
use std::process::ExitCode;
use std::{env, fs};

use candle_core::{DType, Device, Tensor};
use candle_transformers::models::bert::{BertModel, Config};
use tensor_loader::Weights;
use tokenizers::Tokenizer;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

fn main() -> ExitCode {
    let Err(error) = run(&env::args().skip(1).collect::<Vec<_>>()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

fn run(arguments: &[String]) -> Result<()> {
    let [weights, config, tokenizer, sentences @ ..] = arguments else {
        return Err("usage: embed WEIGHTS config.json tokenizer.json SENTENCE...".into());
    };
    let config: Config = serde_json::from_slice(&fs::read(config)?)?;
    let mut tokenizer = Tokenizer::from_file(tokenizer)?;
    tokenizer.with_padding(None);

    let weights = Weights::open(weights)?.state_dict()?;
    let model =
        BertModel::load(tensor_loader_candle::var_builder(&weights, DType::F32, &Device::Cpu), &config)?;

    for sentence in sentences {
        let tokens = tokenizer.encode(sentence.as_str(), true)?;
        println!("{}", serde_json::to_string(&embed(&model, tokens.get_ids())?)?);
    }
    Ok(())
}

/// The mean of the tokens' states, scaled to length 1.
fn embed(model: &BertModel, tokens: &[u32]) -> candle_core::Result<Vec<f32>> {
    let tokens = Tensor::new(tokens, &model.device)?.unsqueeze(0)?;
    let mean = model.forward(&tokens, &tokens.zeros_like()?, None)?.squeeze(0)?.mean(0)?;
    mean.broadcast_div(&mean.sqr()?.sum_all()?.sqrt()?)?.to_vec1()
}
