//! Runs a Llama from a GGUF file on its quantized blocks, and prints the likeliest tokens to follow a text, as
//! one JSON object a line.

use std::env;
use std::error::Error;
use std::process::ExitCode;

use candle_core::quantized::QMatMul;
use candle_core::{D, DType, Device, Module, Tensor};
use candle_nn::{ops, rotary_emb};
use serde_json::json;
use tensor_loader::{Value, Weights};
use tensor_loader_candle::{to_candle, to_qtensor};
use tokenizers::Tokenizer;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const CPU: &Device = &Device::Cpu;
const SHOWN: usize = 10;

/// One pass needs each weight once, so it is read where it is used.
struct Llama(Weights);

impl Llama {
    fn setting(&self, key: &str) -> Result<f64> {
        let key = format!("llama.{key}");
        Ok(self.0.metadata().get(&key).and_then(Value::as_f64).ok_or(format!("the model has no {key}"))?)
    }

    fn linear(&self, name: &str, input: &Tensor) -> Result<Tensor> {
        let blocks = to_qtensor(&self.0.tensor(&format!("{name}.weight"))?, CPU)?;
        Ok(QMatMul::from_qtensor(blocks)?.forward(input)?)
    }

    fn norm(&self, name: &str, input: &Tensor) -> Result<Tensor> {
        let gain = to_candle(&self.0.tensor(&format!("{name}.weight"))?, DType::F32, CPU)?;
        Ok(ops::rms_norm(input, &gain, self.setting("attention.layer_norm_rms_epsilon")? as f32)?)
    }

    /// Dequantizes only the rows of these tokens.
    fn embed(&self, tokens: &[u32]) -> Result<Tensor> {
        let table = self.0.tensor("token_embd.weight")?.dequantized()?;
        let row = |&token: &u32| {
            Ok(to_candle(&table.narrow(0, token as usize..=token as usize)?, DType::F32, CPU)?)
        };
        Ok(Tensor::cat(&tokens.iter().map(row).collect::<Result<Vec<_>>>()?, 0)?)
    }

    /// Turns each pair of a head's numbers by an angle that grows with the position.
    fn rotate(&self, heads: &Tensor) -> Result<Tensor> {
        let (_, _, len, width) = heads.dims4()?;
        let base = self.setting("rope.freq_base").unwrap_or(10_000.0);
        let speeds = (0..width / 2).map(|pair| base.powf(-2.0 * pair as f64 / width as f64) as f32);
        let positions = Tensor::arange(0f32, len as f32, CPU)?.unsqueeze(1)?;
        let angles = positions.broadcast_mul(&Tensor::from_iter(speeds, CPU)?)?;
        Ok(rotary_emb::rope_i(heads, &angles.cos()?, &angles.sin()?)?)
    }

    fn attend(&self, block: &str, input: &Tensor) -> Result<Tensor> {
        let (len, count) = (input.dim(0)?, self.setting("attention.head_count")? as usize);
        let width = input.dim(1)? / count;
        // Several query heads may share one key head and one value head.
        let heads = |name: &str| -> Result<Tensor> {
            let heads = self.linear(&format!("{block}.{name}"), input)?.reshape((len, (), 1, width))?;
            let shared = heads.repeat((1, 1, count / heads.dim(1)?, 1))?;
            Ok(shared.reshape((1, len, count, width))?.transpose(1, 2)?.contiguous()?)
        };
        let (queries, keys) = (self.rotate(&heads("attn_q")?)?, self.rotate(&heads("attn_k")?)?);
        let hide_later = Tensor::tril2(len, DType::F32, CPU)?.log()?;
        let scores = (queries.matmul(&keys.t()?)? / (width as f64).sqrt())?.broadcast_add(&hide_later)?;
        let mixed = ops::softmax(&scores, D::Minus1)?.matmul(&heads("attn_v")?)?;
        self.linear(&format!("{block}.attn_output"), &mixed.transpose(1, 2)?.reshape((len, ()))?)
    }

    fn feed_forward(&self, block: &str, input: &Tensor) -> Result<Tensor> {
        let gate = self.linear(&format!("{block}.ffn_gate"), input)?.silu()?;
        self.linear(&format!("{block}.ffn_down"), &(gate * self.linear(&format!("{block}.ffn_up"), input)?)?)
    }

    fn logits(&self, tokens: &[u32]) -> Result<Vec<f32>> {
        let mut states = self.embed(tokens)?;
        for block in (0..self.setting("block_count")? as usize).map(|number| format!("blk.{number}")) {
            states = (self.attend(&block, &self.norm(&format!("{block}.attn_norm"), &states)?)? + states)?;
            states =
                (self.feed_forward(&block, &self.norm(&format!("{block}.ffn_norm"), &states)?)? + states)?;
        }
        let last = self.norm("output_norm", &states.narrow(0, tokens.len() - 1, 1)?)?;
        let head = if self.0.get("output.weight").is_some() { "output" } else { "token_embd" };
        Ok(self.linear(head, &last)?.squeeze(0)?.to_vec1()?)
    }
}

fn main() -> ExitCode {
    let Err(error) = run(&env::args().skip(1).collect::<Vec<_>>()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

fn run(arguments: &[String]) -> Result<()> {
    let [model, tokenizer, text] = arguments else {
        return Err("usage: next_token MODEL.gguf tokenizer.json TEXT".into());
    };
    let tokenizer = Tokenizer::from_file(tokenizer)?;
    let logits = Llama(Weights::open(model)?).logits(tokenizer.encode(text.as_str(), true)?.get_ids())?;
    let mut ranked: Vec<(u32, f32)> = (0..).zip(logits).collect();
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    for (token, logit) in ranked.into_iter().take(SHOWN) {
        println!("{}", json!({"token": token, "text": tokenizer.decode(&[token], false)?, "logit": logit}));
    }
    Ok(())
}
