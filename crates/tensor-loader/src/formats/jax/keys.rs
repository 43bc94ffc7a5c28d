//! What a tree's zarr arrays lie in: an OCDBT database, or a file for each key.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use orbax_format::ocdbt::{self, Location, MANIFEST_FILE, Node, NodeRef, Value};

use super::convert_error;
use crate::container::{Folder, STEPS_PER_MEMBER};
use crate::context::Context;
use crate::error::bail;
use crate::offsets::FileRange;
use crate::source::{Bytes, Region, Storage};
use crate::{Limit, Result};

/// The value of a key, which has not been fetched.
#[derive(Clone)]
pub(super) struct Place {
    pub(super) file: Arc<Storage>,
    pub(super) range: Range<u64>,
}

impl Place {
    fn whole(file: Arc<Storage>) -> Self {
        Self { range: 0..file.len(), file }
    }

    fn of(folder: &mut Folder<'_>, Location { path, offset, len }: &Location) -> Result<Self> {
        let file = folder.open_data(path)?;
        match offset.checked_add(*len).filter(|&end| end <= file.len()) {
            Some(end) => Ok(Self { file, range: *offset..end }),
            None => bail!(
                Malformed,
                "{path:?} is truncated: {len} bytes at offset {offset} reach past its end at {}",
                file.len()
            ),
        }
    }

    pub(super) fn part(&self, part: Range<u64>) -> Self {
        Self { file: self.file.clone(), range: part.shifted(self.range.start) }
    }

    pub(super) fn region(&self) -> Result<Region> {
        self.file.as_file()?.claim(self.range.start, self.range.size())
    }

    /// Fetches a header, a node or an index, and pays for it.
    pub(super) fn load(&self) -> Result<Bytes> {
        self.file.frame().context().charge_header(self.range.size())?;
        self.region()?.load()
    }

    /// Says that all of these are about to be loaded, so that those of one file travel together.
    pub(super) fn expect(places: &[Self]) -> Result<()> {
        let mut files: HashMap<u64, Vec<&Self>> = HashMap::default();
        for place in places.iter().filter(|place| place.file.frame().source().is_some()) {
            files.entry(place.file.id()).or_default().push(place);
        }
        files.values().try_for_each(|places| {
            let (file, bytes) = (&places[0].file, places.iter().map(|place| place.range.size()));
            file.frame().context().check(Limit::HeaderBytes, bytes.fold(0, u64::saturating_add))?;
            file.region()?.expect(places.iter().map(|place| place.range.clone()))
        })
    }
}

pub(super) enum Keys {
    Files,
    Database(HashMap<Vec<u8>, Slot>),
}

pub(super) enum Slot {
    Held(Place),
    Stored(Location),
}

impl Slot {
    fn new(context: &Arc<Context>, value: Value) -> Self {
        match value {
            Value::Inline(bytes) => Self::Held(Place::whole(Storage::new(Region::held(context, bytes)))),
            Value::Stored(location) => Self::Stored(location),
        }
    }
}

/// Runs a parser of OCDBT within what may still be kept inflated.
fn budgeted<T>(context: &Context, parse: impl FnOnce(&mut usize) -> orbax_format::Result<T>) -> Result<T> {
    let allowed = context.left(Limit::Expansion);
    let mut left = allowed;
    let parsed = parse(&mut left).map_err(|error| convert_error(context, error))?;
    context.charge(Limit::Expansion, allowed - left).map(|()| parsed)
}

impl Keys {
    /// Lists the folders of the arrays of these names.
    pub(super) fn of_files(folder: &mut Folder<'_>, arrays: &[String]) -> Result<Self> {
        folder.list_trees(arrays).map(|()| Self::Files)
    }

    /// Reads the whole B+tree, a level at a time. The files with the values are listed, and none is fetched.
    pub(super) fn of_database(folder: &mut Folder<'_>, context: &Arc<Context>) -> Result<Self> {
        let manifest = Place::whole(folder.open(&[MANIFEST_FILE])?).load()?;
        let root = budgeted(context, |budget| ocdbt::root(&manifest, budget))
            .map_err(|error| error.at(MANIFEST_FILE))?;
        let (mut level, mut values) = (Vec::from_iter(root), HashMap::default());
        while !level.is_empty() {
            let paths: BTreeSet<_> = level.iter().map(|node| &*node.location().path).collect();
            folder.find_all(paths.iter().map(|&path| path.to_owned()))?;
            folder.open_ahead(paths.iter().copied())?;
            let places =
                level.iter().map(|node| Place::of(folder, node.location())).collect::<Result<Vec<_>>>()?;
            Place::expect(&places)?;
            let mut below: Vec<NodeRef> = Vec::new();
            for (node, place) in level.iter().zip(places) {
                let parsed =
                    place.load().and_then(|bytes| budgeted(context, |budget| node.parse(&bytes, budget)));
                match parsed.map_err(|error| error.at(format_args!("{:?}", node.location().path)))? {
                    Node::Inner(children) => below.extend(children),
                    Node::Leaf(entries) => values.extend(
                        entries.into_iter().map(|entry| (entry.key, Slot::new(context, entry.value))),
                    ),
                }
            }
            level = below;
        }
        let paths: BTreeSet<_> = values
            .values()
            .filter_map(|value| if let Slot::Stored(location) = value { Some(&*location.path) } else { None })
            .collect();
        let homes: BTreeSet<_> = paths.iter().filter_map(|path| Some(path.rsplit_once('/')?.0)).collect();
        folder.list_subfolders(&Vec::from_iter(homes))?;
        folder.try_names(paths.into_iter().map(str::to_owned))?;
        Ok(Self::Database(values))
    }

    /// Says that these small values are about to be loaded.
    pub(super) fn expect(&self, folder: &mut Folder<'_>, keys: &[String]) -> Result<()> {
        if let Self::Files = self {
            return folder.open_ahead(keys.iter().map(String::as_str));
        }
        let places = keys.iter().filter_map(|key| self.get(folder, key).transpose());
        Place::expect(&places.collect::<Result<Vec<_>>>()?)
    }

    /// Pays for looking up `count` chunks, and asks for all at once where the folder cannot be listed.
    pub(super) fn prepare(
        &self,
        folder: &mut Folder<'_>,
        context: &Context,
        count: usize,
        keys: impl Iterator<Item = String>,
    ) -> Result<()> {
        if matches!(self, Self::Files) && !folder.is_listed() {
            context.charge(Limit::Steps, count.saturating_mul(STEPS_PER_MEMBER))?;
            folder.try_names(keys)?;
        }
        Ok(())
    }

    pub(super) fn get(&self, folder: &mut Folder<'_>, key: &str) -> Result<Option<Place>> {
        match self {
            Self::Files => folder.has(key).then(|| folder.open_data(key).map(Place::whole)).transpose(),
            Self::Database(values) => match values.get(key.as_bytes()) {
                None => Ok(None),
                Some(Slot::Stored(location)) => Place::of(folder, location).map(Some),
                Some(Slot::Held(place)) => Ok(Some(place.clone())),
            },
        }
    }
}
