//! The JSON files in which Orbax says what a checkpoint holds.

use serde_json::Value;

use crate::error::{bail, quoted};
use crate::{Result, json};

/// Describes one tree, and lies in its folder.
pub const TREE_FILE: &str = "_METADATA";
/// Lies in the folder of a step, beside its tree or beside a folder for each item.
pub const STEP_FILE: &str = "_CHECKPOINT_METADATA";
/// Holds a tree's strings.
pub const STRINGS_FILE: &str = "_strings.json";

/// The contents of [`TREE_FILE`].
#[derive(Clone, Debug, Default, Eq, PartialEq)]
#[non_exhaustive]
pub struct TreeMetadata {
    /// Sorted by their keys, of which numbers go by value.
    pub leaves: Vec<Leaf>,
    /// Whether the arrays lie in an OCDBT database, or else in files. Older releases do not say.
    pub uses_ocdbt: Option<bool>,
    /// Whether they are zarr 3, or else zarr 2.
    pub uses_zarr3: bool,
    /// Whether an absent chunk is lost. Otherwise it holds the fill value.
    pub stores_every_chunk: bool,
}

/// One leaf of the tree.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Leaf {
    /// The keys that lead to it.
    pub keys: Vec<String>,
    /// Says where it lies.
    pub kind: LeafKind,
}

/// What a [`Leaf`] is.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum LeafKind {
    /// A zarr array under the leaf's name.
    Array,
    /// A Python number, stored as such an array without axes.
    Number,
    /// A string in [`STRINGS_FILE`].
    Text,
    /// Python's `None`.
    None,
    /// An empty container, or a value that an older release kept in the MessagePack file `checkpoint`.
    Unstored,
    /// A type with a handler of the user's own, by its name. It is often a zarr array all the same.
    Other(String),
}

impl Leaf {
    /// The name that it is stored under.
    pub fn name(&self) -> String {
        self.keys.join(".")
    }

    fn parse(entry: &Value) -> Option<Self> {
        let key = |key: &Value| match &key["key"] {
            Value::String(text) => Some(text.clone()),
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        };
        let keys = entry["key_metadata"].as_array()?.iter().map(key).collect::<Option<_>>()?;
        let value = &entry["value_metadata"];
        let kind = match value["value_type"].as_str()? {
            "None" => LeafKind::None,
            _ if value["skip_deserialize"] == true => LeafKind::Unstored,
            "jax.Array" | "np.ndarray" => LeafKind::Array,
            "scalar" => LeafKind::Number,
            "string" => LeafKind::Text,
            other => LeafKind::Other(other.to_owned()),
        };
        Some(Self { keys, kind })
    }
}

impl TreeMetadata {
    /// # Errors
    ///
    /// If it is no JSON, or does not describe a tree.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let json = json::parse_leniently(bytes)?;
        let Some(entries) = json["tree_metadata"].as_object() else {
            bail!(Malformed, "it has no tree_metadata")
        };
        let leaf = |(name, entry): (&String, &Value)| match Leaf::parse(entry) {
            Some(leaf) => Ok(leaf),
            None => bail!(Malformed, "the entry {} lacks its keys or its type", quoted(name)),
        };
        let mut leaves: Vec<_> = entries.iter().map(leaf).collect::<Result<_>>()?;
        leaves.sort_by_cached_key(|leaf| {
            leaf.keys.iter().map(|key| (key.parse::<u64>().ok(), key.clone())).collect::<Vec<_>>()
        });
        Ok(Self {
            leaves,
            uses_ocdbt: json["use_ocdbt"].as_bool(),
            uses_zarr3: json["use_zarr3"] == true,
            stores_every_chunk: json["store_array_data_equal_to_fill_value"] == true,
        })
    }
}

/// The contents of [`STEP_FILE`].
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct StepMetadata {
    /// The subfolders that hold a tree, as far as the file says. There are none if the step's own folder does.
    pub tree_items: Vec<String>,
    /// Whether the save came to its end. In a bucket, one that did not looks the same otherwise.
    pub is_committed: bool,
}

impl StepMetadata {
    /// # Errors
    ///
    /// If it is no JSON.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let json = json::parse_leniently(bytes)?;
        let is_tree = |handler: &str| {
            ["PyTreeCheckpointHandler", "StandardCheckpointHandler", ".PyTreeHandler"]
                .iter()
                .any(|end| handler.ends_with(end))
        };
        let handlers = json["item_handlers"].as_object().into_iter().flatten();
        let trees = handlers.filter(|(_, handler)| handler.as_str().is_some_and(is_tree));
        Ok(Self {
            tree_items: trees.map(|(name, _)| name.clone()).collect(),
            is_committed: json.get("commit_timestamp_nsecs").is_none_or(|time| !time.is_null()),
        })
    }
}

/// The contents of [`STRINGS_FILE`].
#[derive(Clone, Debug, Default)]
pub struct Strings(Value);

impl Strings {
    /// # Errors
    ///
    /// If it is no JSON.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        json::parse_leniently(bytes).map(Self)
    }

    /// The string of the leaf of this name. Orbax takes the name as a JSON pointer, so a slash in it nests.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.pointer(&format!("/{name}"))?.as_str()
    }
}
