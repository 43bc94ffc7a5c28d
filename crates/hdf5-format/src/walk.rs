//! Every path of a file.

use std::cmp::Reverse;
use std::collections::HashSet;

use crate::group::{Destination, Link};
use crate::{File, Object};

/// What a path leads to.
#[derive(Clone, Copy, Debug)]
pub enum Target<'f> {
    /// Something in this file.
    Object(&'f Object),
    /// Nothing: a soft link to this path dangles.
    Dangling(&'f str),
    /// Something in the file of this name, which is never opened.
    External(&'f str),
}

/// The iterator of [`File::walk`].
#[derive(Debug)]
pub struct Walk<'f> {
    file: &'f File,
    path: String,
    is_begun: bool,
    /// For each open group: its address, the length of its path, and the links to come, the next one last.
    open: Vec<(u64, usize, Vec<&'f Link>)>,
    ancestors: HashSet<u64>,
}

impl File {
    /// Gives each path with what it leads to, in the order of h5py. The first is the root's, which is empty.
    ///
    /// Links are followed, so an object comes under each of its paths, and one that leads to its own ancestor
    /// comes as that object without the links below it. A crafted file can have exponentially many paths.
    pub fn walk(&self) -> Walk<'_> {
        Walk { file: self, path: String::new(), is_begun: false, open: Vec::new(), ancestors: HashSet::new() }
    }
}

impl<'f> Walk<'f> {
    fn enter(&mut self, address: u64) -> Target<'f> {
        let object = &self.file.objects[&address];
        if !object.links.is_empty() && self.ancestors.insert(address) {
            let mut links: Vec<_> = object.links.iter().rev().collect();
            links.sort_by_key(|link| Reverse(link.order));
            self.open.push((address, self.path.len(), links));
        }
        Target::Object(object)
    }
}

impl<'f> Iterator for Walk<'f> {
    type Item = (String, Target<'f>);

    fn next(&mut self) -> Option<Self::Item> {
        if !std::mem::replace(&mut self.is_begun, true) {
            return Some((String::new(), self.enter(self.file.root)));
        }
        loop {
            let (group, len, links) = self.open.last_mut()?;
            let Some(link) = links.pop() else {
                self.ancestors.remove(group);
                self.open.pop();
                continue;
            };
            self.path.truncate(*len);
            self.path.extend([if *len > 0 { "/" } else { "" }, &link.name]);
            let target = match &link.destination {
                Destination::Object(address) => self.enter(*address),
                Destination::Path(path) => Target::Dangling(path),
                Destination::External(file) => Target::External(file),
            };
            return Some((self.path.clone(), target));
        }
    }
}
