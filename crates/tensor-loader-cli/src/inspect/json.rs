//! The listing for programs.

use serde::Serialize;
use serde::ser::{SerializeMap, Serializer};
use tensor_loader::{Statistics, Tensor, Weights};

use super::listing::Listing;
use crate::output::json::{Array, Description, Element, Float, Metadata, Object};

#[derive(Serialize)]
struct TensorEntry<'l> {
    name: &'l str,
    #[serde(flatten)]
    description: Description<'l>,
    #[serde(flatten)]
    layer: Option<LayerEntry<'l>>,
    /// Absent unless asked for, and `null` for a tensor without data.
    #[serde(skip_serializing_if = "Option::is_none")]
    sha256: Option<Option<String>>,
    /// Likewise, and `null` too for a packed or opaque type.
    #[serde(skip_serializing_if = "Option::is_none")]
    stats: Option<Option<StatisticsEntry>>,
}

#[derive(Serialize)]
struct StatisticsEntry {
    nan: u64,
    infinite: u64,
    min: Option<Element>,
    max: Option<Element>,
    mean: Option<Float>,
}

impl StatisticsEntry {
    fn of(statistics: &Statistics) -> Self {
        let [min, max] = [statistics.min(), statistics.max()].map(|number| number.map(Element));
        Self {
            nan: statistics.nans(),
            infinite: statistics.infinities(),
            min,
            max,
            mean: statistics.mean().map(Float),
        }
    }
}

/// What the codes of a quantized layer stand for.
#[derive(Serialize)]
struct LayerEntry<'l> {
    scheme: &'l str,
    value_name: &'l str,
    value_shape: &'l [usize],
    bits_per_weight: f64,
}

#[derive(Serialize)]
struct QuantizationEntry<'l> {
    parameters: u64,
    bits_per_weight: f64,
    schemes: Vec<SchemeEntry<'l>>,
}

#[derive(Serialize)]
struct SchemeEntry<'l> {
    scheme: &'l str,
    layers: usize,
    parameters: u64,
    bits_per_weight: f64,
}

#[derive(Serialize)]
struct FileEntry<'l> {
    name: &'l str,
    bytes: u64,
}

#[derive(Serialize)]
struct SkippedEntry<'l> {
    name: &'l str,
    reason: &'l str,
}

impl Serialize for Listing {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let tensors = self.tensors().iter().enumerate().map(|(position, tensor)| TensorEntry {
            name: tensor.name(),
            description: Description::of(tensor),
            layer: self.inventory.layer(tensor).map(|layer| LayerEntry {
                scheme: layer.scheme(),
                value_name: layer.name(),
                value_shape: layer.shape(),
                bits_per_weight: layer.bits_per_weight(),
            }),
            sha256: self.has_digests().then(|| self.digest(position)),
            stats: self.statistics.as_ref().map(|all| all[position].as_ref().map(StatisticsEntry::of)),
        });
        let metadata = self.section(Weights::metadata).map(|(name, value)| (name, Metadata(value)));
        let files = self.section(Weights::files).map(|(name, file)| FileEntry { name, bytes: file.size() });
        let skipped = self.skipped().map(|entry| SkippedEntry { name: entry.name(), reason: entry.reason() });

        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("format", self.weights.format().name())?;
        if let Some(part) = self.weights.part_of() {
            let folder = part.folder().map(|folder| folder.to_string_lossy());
            object.serialize_entry("part_of", &Object([("folder", folder)].into_iter()))?;
        }
        object.serialize_entry("tensors", &Array(tensors))?;
        let schemes = self.inventory.schemes().into_iter().map(|(scheme, totals)| SchemeEntry {
            scheme,
            layers: totals.count,
            parameters: totals.parameters,
            bits_per_weight: totals.bits_per_weight(),
        });
        if schemes.len() > 0 {
            let totals = self.inventory.totals();
            object.serialize_entry(
                "quantization",
                &QuantizationEntry {
                    parameters: totals.parameters,
                    bits_per_weight: totals.bits_per_weight(),
                    schemes: schemes.collect(),
                },
            )?;
        }
        let tied = self.inventory.tied();
        object.serialize_entry(
            "tied",
            &Array(tied.iter().map(|group| Array(group.iter().copied().map(Tensor::name)))),
        )?;
        object.serialize_entry("aliases", &Object(self.section(Weights::aliases)))?;
        object.serialize_entry("references", &Object(self.section(Weights::references)))?;
        object.serialize_entry("metadata", &Object(metadata))?;
        object.serialize_entry("classes", &Object(self.section(Weights::classes)))?;
        object.serialize_entry("files", &Array(files))?;
        object.serialize_entry("skipped", &Array(skipped))?;
        object.end()
    }
}
