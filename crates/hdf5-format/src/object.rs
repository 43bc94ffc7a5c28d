//! What a link leads to.

use std::sync::Arc;

use crate::error::unless_unsupported;
use crate::group::{self, Link};
use crate::header::{Header, kind};
use crate::structures::GlobalHeap;
use crate::{Attribute, Dataset, Result};

/// What kind of thing an [`Object`] is.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Contents {
    /// It holds links to others.
    Group,
    /// An array.
    Dataset(Arc<Dataset>),
    /// A dataset that has no shape, and so no data.
    Null,
    /// A type that datasets can share.
    NamedType,
    /// Why it cannot be read. Data in other files is never read.
    Unreadable(String),
}

/// A group, a dataset or a named type.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Object {
    /// Where its header lies. Two paths with the same address lead to one object.
    pub address: u64,
    /// What it is.
    pub contents: Contents,
    /// Sorted by name.
    pub attributes: Vec<Attribute>,
    pub(crate) links: Vec<Link>,
}

impl Object {
    pub(crate) async fn read(heap: &GlobalHeap<'_>, address: u64) -> Result<Self> {
        heap.reader.budget.charge(256)?;
        let mut object =
            Self { address, contents: Contents::Group, attributes: Vec::new(), links: Vec::new() };
        if let Err(reason) = unless_unsupported(object.fill(heap).await)? {
            (object.contents, object.links) = (Contents::Unreadable(reason), Vec::new());
        }
        Ok(object)
    }

    async fn fill(&mut self, heap: &GlobalHeap<'_>) -> Result<()> {
        let header = Header::read(heap.reader, self.address).await?;
        self.attributes = Attribute::read_all(heap, &header).await?;
        if group::is_group(&header) {
            self.links = group::links(heap.reader, &header).await?;
        } else if header.has(kind::DATATYPE) && !header.has(kind::DATASPACE) && !header.has(kind::LAYOUT) {
            self.contents = Contents::NamedType;
        } else {
            let dataset = Dataset::of(heap, &header, self.address).await?;
            self.contents = dataset.map_or(Contents::Null, |dataset| Contents::Dataset(Arc::new(dataset)));
        }
        Ok(())
    }

    /// Its attribute of this name.
    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes
            .binary_search_by(|attribute| attribute.name.as_str().cmp(name))
            .ok()
            .map(|at| &self.attributes[at])
    }

    /// The array, if it is one.
    pub fn as_dataset(&self) -> Option<&Dataset> {
        if let Contents::Dataset(dataset) = &self.contents { Some(dataset) } else { None }
    }
}
