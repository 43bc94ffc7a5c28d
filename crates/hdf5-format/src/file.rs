//! All objects of a file.

use std::collections::{HashMap, HashSet, VecDeque};

use crate::cursor::Sizes;
use crate::error::bail;
use crate::group::Destination;
use crate::reader::Reader;
use crate::rounds::{MOST_PENDING, Pending, until};
use crate::structures::GlobalHeap;
use crate::{Budget, Object, Result, Source, find_signature, superblock};

/// The library follows as many soft links in one path.
const MOST_SOFT_LINKS: u32 = 16;

/// The groups, datasets and attributes of a file, without the data.
#[derive(Clone, Debug)]
pub struct File {
    pub(crate) objects: HashMap<u64, Object>,
    pub(crate) root: u64,
}

impl File {
    /// Reads all headers, with the [budget](Budget::for_size) that suits the size of the file.
    ///
    /// # Errors
    ///
    /// If it is no HDF5 file, a header is damaged, the budget is exceeded, or the source fails.
    pub fn read(source: impl Source) -> Result<Self> {
        let budget = Budget::for_size(source.size()?);
        Self::read_within(source, &budget)
    }

    /// As [`read`](Self::read), with the caller's budget.
    ///
    /// # Errors
    ///
    /// As [`read`](Self::read).
    pub fn read_within(source: impl Source, budget: &Budget) -> Result<Self> {
        let Some(base) = find_signature(&source)? else { bail!(Malformed, "it lacks the signature of HDF5") };
        let mut reader = Reader::new(&source, budget, Sizes::default())?;
        let root;
        (reader.sizes, root) = reader.run(superblock::read(&reader, base))?;
        let mut file = Self { objects: reader.run(objects(&GlobalHeap::new(&reader), root))?, root };
        file.follow_soft_links(budget)?;
        Ok(file)
    }

    /// Makes hard links of those that lead anywhere.
    fn follow_soft_links(&mut self, budget: &Budget) -> Result<()> {
        let mut followed = Vec::new();
        for (&group, object) in &self.objects {
            for (position, link) in object.links.iter().enumerate() {
                if let Destination::Path(path) = &link.destination {
                    let found = self.find(group, path, &mut { MOST_SOFT_LINKS - 1 }, budget)?;
                    followed.extend(found.map(|found| (group, position, found)));
                }
            }
        }
        for (group, position, found) in followed {
            self.objects
                .entry(group)
                .and_modify(|group| group.links[position].destination = Destination::Object(found));
        }
        Ok(())
    }

    fn find(&self, group: u64, path: &str, links_left: &mut u32, budget: &Budget) -> Result<Option<u64>> {
        budget.charge(path.len() as u64)?;
        let mut at = if path.starts_with('/') { self.root } else { group };
        for name in path.split('/').filter(|name| !matches!(*name, "" | ".")) {
            let links = &self.objects[&at].links;
            let link = links.binary_search_by(|link| link.name.as_str().cmp(name)).ok();
            let next = match link.map(|link| &links[link].destination) {
                Some(Destination::Object(next)) => Some(*next),
                Some(Destination::Path(path)) if *links_left > 0 => {
                    *links_left -= 1;
                    self.find(at, path, links_left, budget)?
                }
                _ => None,
            };
            let Some(next) = next else { return Ok(None) };
            at = next;
        }
        Ok(Some(at))
    }

    /// The object at a path such as `layers/dense/vars/0`. The empty path is the root.
    pub fn get(&self, path: &str) -> Option<&Object> {
        self.objects.get(&self.find(self.root, path, &mut 0, &Budget::new(u64::MAX)).ok()??)
    }
}

/// Each object begins as soon as a link to it is known, whatever the others wait for.
async fn objects(heap: &GlobalHeap<'_>, root: u64) -> Result<HashMap<u64, Object>> {
    let (mut objects, mut pending) = (HashMap::new(), Pending::new());
    let (mut known, mut fresh) = (HashSet::from([root]), VecDeque::from([root]));
    until(|context| {
        let mut done: Vec<(u64, Object)> = pending.resume(context)?;
        loop {
            for (address, object) in done.drain(..) {
                fresh.extend(object.links.iter().filter_map(|link| match link.destination {
                    Destination::Object(address) => known.insert(address).then_some(address),
                    _ => None,
                }));
                objects.insert(address, object);
            }
            let Some(next) = (pending.len() < MOST_PENDING).then(|| fresh.pop_front()).flatten() else {
                return Ok(pending.len() == 0);
            };
            done.extend(pending.begin(next, Object::read(heap, next), context)?);
        }
    })
    .await?;
    Ok(objects)
}
