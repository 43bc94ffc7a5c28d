//! The contents of a node.

use std::iter::FusedIterator;
use std::{fmt, slice};

use super::Node;
use crate::Tree;

macro_rules! iterator {
    ($(#[$doc:meta])* $name:ident<$t:lifetime>, $link:ty => $item:ty, $resolve:expr) => {
        $(#[$doc])*
        #[derive(Clone)]
        pub struct $name<$t> {
            pub(super) tree: &$t Tree,
            pub(super) links: slice::Iter<$t, $link>,
        }

        impl<$t> Iterator for $name<$t> {
            type Item = $item;

            fn next(&mut self) -> Option<$item> {
                self.nth(0)
            }

            fn nth(&mut self, skipped: usize) -> Option<$item> {
                self.links.nth(skipped).map(|link| $resolve(self.tree, *link))
            }

            fn size_hint(&self) -> (usize, Option<usize>) {
                self.links.size_hint()
            }
        }

        impl<$t> DoubleEndedIterator for $name<$t> {
            fn next_back(&mut self) -> Option<$item> {
                self.links.next_back().map(|link| $resolve(self.tree, *link))
            }
        }

        impl ExactSizeIterator for $name<'_> {}

        impl FusedIterator for $name<'_> {}

        impl fmt::Debug for $name<'_> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}({})", stringify!($name), self.len())
            }
        }
    };
}

fn pair(tree: &Tree, [key, value]: [u32; 2]) -> (Node<'_>, Node<'_>) {
    (Node::at(tree, key), Node::at(tree, value))
}

iterator! {
    /// The nodes of a sequence, in order.
    Items<'t>, u32 => Node<'t>, Node::at
}

iterator! {
    /// Keys and values, in order. If a key repeats, the last value counts.
    Pairs<'t>, [u32; 2] => (Node<'t>, Node<'t>), pair
}
