//! The state dict of a pickled module of `torch.ao.nn.quantized`.
//!
//! These modules write their state dict with code of their own, which we cannot run. It unpacks their
//! weights, and makes tensors of the plain numbers `scale` and `zero_point`.

use pickle_vm::Value;

use super::module::{self, named};
use crate::Result;
use crate::catalog::Builder;
use crate::formats::python::{Call, Pair, Walker};
use crate::view::View;

/// Notes how a state dict differs from the listing of a call, if it does.
pub(super) fn note_call<'p>(walker: &mut Walker<'_, 'p>, call: Call<'p>) -> Result<()> {
    let Some(state) = call.object.state().and_then(Value::as_sequence) else { return Ok(()) };
    if (call.module, call.name) == ("torch", "ScriptObject") {
        // The state is the packed contents, and the name of their class in C++.
        let hidden: &[&str] =
            match state.get(1).and_then(Value::as_str).and_then(|name| name.rsplit('.').next()) {
                // `(weight, bias)`
                Some("LinearPackedParamsBase") => &["0"],
                // `(version, [weight], …)`
                Some("EmbeddingPackedParamsBase") => &["0", "1", "0"],
                _ => &[],
            };
        let (mark, depth) = (walker.builder.path.mark(), walker.builder.path.depth());
        hidden.iter().for_each(|key| walker.builder.path.push(key));
        walker.builder.hide_keys_after(depth)?;
        walker.builder.path.restore(mark);
    } else if let Some([.., _weight, _bias, scale, zero_point, _training]) = state.first_chunk::<15>()
        && call.module.starts_with("torch.")
        && call.module.contains(".quantized.")
        && call.name.starts_with("Conv")
    {
        module::begin(walker, walker.builder.path.depth());
        walker.builder.under(10, |builder| builder.respell_key("weight"))?;
        walker.builder.under(11, |builder| builder.respell_key("bias"))?;
        add_output_quantization(walker.builder, scale, zero_point)?;
    }
    Ok(())
}

/// Notes the `scale` and `zero_point` of a linear layer or of a `QFunctional`.
pub(super) fn note_attributes<'p>(
    walker: &mut Walker<'_, 'p>,
    class: &str,
    attributes: &[Pair<'p>],
) -> Result<()> {
    let Some((scale, zero_point)) = named(attributes, "scale").zip(named(attributes, "zero_point")) else {
        return Ok(());
    };
    let members = named(attributes, "_modules").map(|modules| walker.entries_of(modules)).transpose()?;
    let is_linear = members.flatten().is_some_and(|members| named(&members, "_packed_params").is_some());
    if is_linear || class.ends_with(".functional_modules.QFunctional") {
        add_output_quantization(walker.builder, scale, zero_point)?;
    }
    Ok(())
}

fn add_output_quantization(builder: &mut Builder, scale: Value<'_>, zero_point: Value<'_>) -> Result<()> {
    let Some((scale, zero_point)) = scale.as_f64().zip(zero_point.as_i64()) else { return Ok(()) };
    let scale = View::of_values(&builder.context, vec![scale as f32])?;
    let zero_point = View::of_values(&builder.context, vec![zero_point])?;
    for (name, view) in [("scale", scale), ("zero_point", zero_point)] {
        let view = view.values_in_shape(&[])?;
        builder.under(name, |builder| builder.add_unlisted_tensor(view.into()))?;
    }
    Ok(())
}
