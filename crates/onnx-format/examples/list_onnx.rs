//! Lists the tensors of an ONNX model.

use onnx_format::{FileInput, Model};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: list_onnx FILE")?;
    let model = Model::parse(FileInput::new(std::fs::File::open(path)?)?)?;
    for tensor in &model.tensors {
        println!("{:?} {} {:?}", tensor.name(), tensor.data_type(), tensor.shape());
    }
    println!("{} tensors, of which {} are quantized", model.tensors.len(), model.quantizations.len());
    Ok(())
}
