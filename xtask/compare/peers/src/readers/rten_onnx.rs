use std::fs::File;

use harness::{Result, Trial, Workload};
use rten_onnx::onnx::{ModelProto, TensorProto};

pub fn run(trial: &Trial) -> Result {
    // It has no way to pass over the data.
    let parse = || -> Result<Vec<TensorProto>> {
        Ok(ModelProto::parse_file(File::open(trial.path)?)?.graph.ok_or("no graph")?.initializer)
    };
    match trial.workload {
        Workload::Open => trial.run(parse, |tensors, digest| {
            for tensor in tensors {
                digest.add_listing(
                    tensor.name.as_deref().unwrap_or_default(),
                    format_args!("f32"),
                    &tensor.dims,
                );
            }
            Ok(())
        }),
        Workload::Load => trial.run(parse, |tensors, digest| {
            tensors
                .iter()
                .flat_map(|tensor| &tensor.raw_data)
                .for_each(|data| digest.add_bytes(&data.borrow()));
            Ok(())
        }),
        _ => trial.unsupported(),
    }
}
