//! Encodes the `float32` matrices of a GGUF file on one thread, and writes their blocks one after the other.

use std::fs;
use std::process::ExitCode;

use gguf_format::{Encoder, Header, ImportanceMatrix, TensorType};
use harness::{Result, Trial};

const USAGE: &str = "usage: ours-encoders TYPE WEIGHTS OUTPUT [IMPORTANCE]";

fn main() -> ExitCode {
    harness::main(|arguments| match *arguments {
        [tensor_type, weights, output] => run(tensor_type, weights, output, &ImportanceMatrix::default()),
        [tensor_type, weights, output, importance] => {
            run(tensor_type, weights, output, &ImportanceMatrix::parse(&fs::read(importance)?)?)
        }
        _ => Err(USAGE.into()),
    })
}

fn run(tensor_type: &str, weights: &str, output: &str, importance: &ImportanceMatrix) -> Result {
    let tensor_type = TensorType::from_name(tensor_type).ok_or(USAGE)?;
    let (encoder, file) = (Encoder::new(tensor_type)?, fs::read(weights)?);
    let mut matrices = Vec::new();
    for tensor in Header::parse(&file)?.tensors() {
        let data = tensor.data(&file).ok_or("a tensor of an unknown type")?;
        let values: Vec<_> = data.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
        // Several rows of the model may have been joined, to make up whole blocks.
        let columns = importance.get(&tensor.name().to_string_lossy());
        let columns = columns.map(|columns| columns.repeat(tensor.shape()[1] as usize / columns.len()));
        let blocks = vec![0; values.len() / tensor_type.block_values() * tensor_type.block_bytes()];
        matrices.push((values, columns, blocks));
    }
    Trial::new("time", "cast", weights)?.run_without_digest(|| {
        for (values, columns, blocks) in &mut matrices {
            encoder.encode(values, columns.as_deref(), blocks)?;
        }
        Ok(())
    })?;
    Ok(fs::write(output, matrices.into_iter().flat_map(|(_, _, blocks)| blocks).collect::<Vec<_>>())?)
}
