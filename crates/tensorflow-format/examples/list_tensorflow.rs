//! Lists the tensors of a checkpoint's index, a frozen graph, a `saved_model.pb` or a TFLite model.

use tensorflow_format::checkpoint::{self, Index};
use tensorflow_format::graph::{self, Graph};
use tensorflow_format::lite;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let file = &*std::fs::read(std::env::args_os().nth(1).ok_or("usage: list_tensorflow FILE")?)?;
    if checkpoint::is_index(file) {
        for variable in Index::parse(file)?.variables {
            println!("{:?} {} {:?}", variable.name, variable.data_type, variable.shape);
        }
    } else if lite::is_model(file) {
        for tensor in lite::Model::parse(file)?.tensors {
            println!("{:?} {} {:?}", tensor.name, tensor.tensor_type, tensor.shape);
        }
    } else {
        let graph =
            if graph::is_saved_model(file) { Graph::parse_saved_model(file) } else { Graph::parse(file) };
        for constant in graph?.constants {
            println!("{:?} {} {:?}", constant.name, constant.data_type, constant.shape);
        }
    }
    Ok(())
}
