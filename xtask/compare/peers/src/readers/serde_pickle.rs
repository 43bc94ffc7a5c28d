use harness::{Digest, Leaf, Result, Trial, Workload};
use serde_pickle::{DeOptions, Value, value_from_slice};

pub fn run(trial: &Trial) -> Result {
    if trial.workload != Workload::Pickle {
        return trial.unsupported();
    }
    let bytes = std::fs::read(trial.path)?;
    trial.run(|| Ok(value_from_slice(&bytes, DeOptions::new())?), digest_pickle)
}

fn digest_pickle(value: &Value, digest: &mut Digest) -> Result {
    match value {
        Value::None => digest.add_leaf(Leaf::None),
        Value::Bool(value) => digest.add_leaf(Leaf::Bool(*value)),
        Value::I64(value) => digest.add_leaf(Leaf::Int(*value)),
        Value::F64(value) => digest.add_leaf(Leaf::Float(*value)),
        Value::String(text) => digest.add_leaf(Leaf::Text(text)),
        Value::List(items) | Value::Tuple(items) => {
            items.iter().try_for_each(|item| digest_pickle(item, digest))?;
        }
        Value::Dict(entries) => {
            for (key, value) in entries {
                digest_pickle(&key.clone().into_value(), digest)?;
                digest_pickle(value, digest)?;
            }
        }
        other => return Err(format!("unexpected {other}").into()),
    }
    Ok(())
}
