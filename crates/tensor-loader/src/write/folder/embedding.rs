//! The input embedding and the output layer, of which a model's configuration speaks: their size, and whether
//! they are one tensor.

use super::config::Config;
use crate::write::blocks::are_equal;
use crate::write::notice::Notice;
use crate::{Result, Tensor, Weights, check_expansion};

/// How their names end in `transformers`.
const EMBEDDINGS: &[&str] =
    &["shared.weight", "embed_tokens.weight", "wte.weight", "word_embeddings.weight", "embed_in.weight"];
const HEADS: &[&str] =
    &["lm_head.weight", "cls.predictions.decoder.weight", "proj_out.weight", "embed_out.weight"];

fn is_among(tensor: &Tensor, ends: &[&str]) -> bool {
    let is_end = |end: &&str| {
        tensor.name().strip_suffix(end).is_some_and(|front| front.is_empty() || front.ends_with('.'))
    };
    tensor.shape().len() == 2 && tensor.has_data() && ends.iter().any(is_end)
}

/// Makes `config`, which was written for `source`, and `tensors` agree. A tied output layer is left out, as
/// `transformers` does, unless the format `keeps_ties`.
pub(super) fn reconcile(
    config: &mut Config,
    tensors: &mut Vec<Tensor>,
    source: &Weights,
    keeps_ties: bool,
) -> Result<Vec<Notice>> {
    let mut notices = Vec::new();
    let Some(embedding) = tensors.iter().find(|tensor| is_among(tensor, EMBEDDINGS)).cloned() else {
        return Ok(notices);
    };
    // An adapter can bring more tokens.
    let old_rows = source.tensors().find(|tensor| is_among(tensor, EMBEDDINGS)).map(|old| old.shape()[0]);
    let rows = embedding.shape()[0];
    if old_rows.is_some_and(|old_rows| old_rows != rows && config.resize_vocabulary(old_rows, rows)) {
        notices.push(Notice::new(format!("config.json gets vocab_size {rows}, as the embedding has")));
    }

    let position =
        tensors.iter().position(|tensor| is_among(tensor, HEADS)).filter(|_| config.ties_embeddings());
    let Some(position) = position else { return Ok(notices) };
    let head = tensors[position].clone();
    check_expansion([&head, &embedding])?;
    let is_new = |tensor: &Tensor| source.tensors().all(|old| old.view_id() != tensor.view_id());
    // Ranks save a tied weight under each name, so only the values tell. Without a word in the configuration,
    // equal values could be chance.
    if head.view_id() == embedding.view_id() || (config.says_that_it_ties() && are_equal(&head, &embedding)?)
    {
        if !keeps_ties {
            tensors.remove(position);
            notices.extend(Notice::about(
                "tied to the embedding, and so left out as transformers does",
                [head.name()],
            ));
        }
    } else if (is_new(&head) || is_new(&embedding)) && !are_equal(&head, &embedding)? {
        config.untie_embeddings();
        let what =
            "config.json gets tie_word_embeddings false, since the output layer differs from the embedding";
        notices.extend(Notice::about(what, [head.name()]));
    }
    Ok(notices)
}
