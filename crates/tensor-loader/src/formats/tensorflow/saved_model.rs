//! A SavedModel: a graph, and a checkpoint in a subfolder.

use std::ops::Range;

use tensorflow_format::graph::{Graph, is_keras_metadata, is_meta_graph, is_saved_model, layer_settings};

use super::{checkpoint, graph};
use crate::Result;
use crate::catalog::Builder;
use crate::container::{Folder, protobuf};
use crate::context::Finding;
use crate::error::bail;
use crate::formats::open::{Formats, Surroundings};
use crate::source::Region;

const VARIABLES: &str = "variables/variables";
const INDEX: &str = "variables/variables.index";

pub(crate) fn probe(file: &Region) -> Result<bool> {
    Ok(is_saved_model(&file.head(64)?))
}

pub(crate) fn read(
    builder: &mut Builder,
    file: &Region,
    surroundings: &mut Surroundings<'_, '_>,
) -> Result<()> {
    add(builder, file, surroundings.folder()?.as_mut())
}

pub(crate) fn read_folder(
    builder: &mut Builder,
    folder: &mut Folder<'_>,
    marker: &str,
    _: Formats,
) -> Result<()> {
    add(builder, &folder.region(marker)?, Some(folder))
}

fn add(builder: &mut Builder, file: &Region, folder: Option<&mut Folder<'_>>) -> Result<()> {
    let graph =
        protobuf::parse(file, Graph::parse_saved_model).map_err(|error| error.in_file(file.path()))?;
    note_layers(builder, file, &graph.layer_settings)?;
    let before = builder.array_count();
    match folder.and_then(|folder| folder.has(INDEX).then_some(folder)) {
        Some(folder) => checkpoint::read_prefix(builder, folder, VARIABLES)?,
        // A scan looks at each file alone.
        None if builder.context.is_scanned() || !graph.has_variables() => {}
        None => bail!(Malformed, "the graph has variables, but {INDEX:?} is missing beside it"),
    }
    let are_weights = builder.array_count() == before;
    builder.under("constants", |builder| graph::add(builder, file, &graph, are_weights))
}

pub(crate) fn probe_meta_graph(file: &Region) -> Result<bool> {
    Ok(is_meta_graph(&file.head(256)?))
}

/// Only a scan has a use for the `.meta` file of a checkpoint.
pub(crate) fn read_meta_graph(
    builder: &mut Builder,
    file: &Region,
    _: &mut Surroundings<'_, '_>,
) -> Result<()> {
    if !builder.context.is_scanned() {
        bail!(
            UnknownFormat,
            "this is only the graph of a TensorFlow checkpoint; open the `.index` beside it"
        );
    }
    graph::add(builder, file, &protobuf::parse(file, Graph::parse_meta_graph)?, false)
}

pub(crate) fn probe_layers(file: &Region) -> Result<bool> {
    Ok(is_keras_metadata(&file.head(256)?))
}

/// Only a scan has a use for `keras_metadata.pb`.
pub(crate) fn read_layers(builder: &mut Builder, file: &Region, _: &mut Surroundings<'_, '_>) -> Result<()> {
    if !builder.context.is_scanned() {
        bail!(UnknownFormat, "this only describes the layers of a SavedModel; open its folder");
    }
    note_layers(builder, file, &protobuf::parse(file, layer_settings)?)
}

fn note_layers(builder: &Builder, file: &Region, settings: &[Range<u64>]) -> Result<()> {
    for range in settings.iter().filter(|_| builder.context.is_scanned()) {
        let json = protobuf::part(file, range)?.load()?;
        builder.context.note(|| Finding::Text(format!("layer at offset {}", range.start), json.to_vec()));
    }
    Ok(())
}
