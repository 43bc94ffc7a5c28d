//! The tensors grouped by the parts of their names.
//!
//! Names are partitioned level by level, and a chain of single children is one row. So there are fewer than
//! two rows a tensor, and a name costs its length however many parts it has.

use std::io::{self, Write};

use indexmap::IndexMap;
use tensor_loader::{Fold, Totals};

use super::listing::Listing;
use super::text::write_table;
use crate::output::style;
use crate::output::table::Cell;
use crate::output::text::{grouped, size};

const SEPARATORS: [char; 2] = ['.', '/'];

/// Rows that lie deeper are not indented further.
const DEEPEST_INDENT: usize = 32;

/// A tensor or a fold on its way down the tree.
#[derive(Clone, Copy)]
struct Member<'l> {
    positions: &'l [usize],
    rest_of_name: &'l str,
    totals: Totals,
}

struct Group<'l> {
    members: Vec<Member<'l>>,
    branch: Branch,
}

/// The lines that lead to a row.
#[derive(Clone, Copy, Default)]
struct Branch {
    depth: usize,
    /// Bit `n` says that more siblings follow at depth `n`.
    continuing: u64,
}

struct Row<'l> {
    branch: Branch,
    label: &'l str,
    totals: Totals,
    /// Empty for a module.
    positions: &'l [usize],
}

pub(super) fn write(
    out: &mut dyn Write,
    listing: &Listing,
    folds: Option<&[Fold]>,
    levels: usize,
) -> io::Result<()> {
    let positions: Vec<_> = (0..listing.tensors().len()).collect();
    let rows =
        if let Some(folds) = folds {
            let members = folds.iter().map(|fold| Member {
                positions: &fold.positions,
                rest_of_name: &fold.name,
                totals: fold.totals,
            });
            rows(members, levels)
        } else {
            let members = listing.tensors().iter().zip(positions.chunks(1)).map(|(tensor, positions)| {
                Member { positions, rest_of_name: tensor.name(), totals: listing.inventory.totals_of(tensor) }
            });
            rows(members, levels)
        };
    let (name, parameters) = (Cell::new("name"), Cell::number("parameters"));
    let heading =
        [name, parameters, Cell::number("size"), Cell::new("dtype"), Cell::new("shape"), Cell::default()];
    let cells = rows.iter().map(|row| {
        let tensor = row.positions.first().map(|&position| &listing.tensors()[position]);
        [
            Cell::new(row.branch.lines() + row.label),
            Cell::number(grouped(row.totals.parameters)),
            Cell::number(size(row.totals.bytes)),
            Cell::new(tensor.map_or("", |tensor| tensor.dtype().name())),
            Cell::new(tensor.map(|tensor| format!("{:?}", tensor.shape())).unwrap_or_default()),
            Cell::new(tensor.map(|_| listing.shared_remarks(row.positions)).unwrap_or_default())
                .styled(style::ACCENT),
        ]
    });
    write_table(out, heading, cells)
}

fn rows<'l>(all: impl Iterator<Item = Member<'l>>, levels: usize) -> Vec<Row<'l>> {
    let mut pending: Vec<_> = children(all, Branch::default()).rev().collect();
    let mut rows = Vec::new();
    while let Some(Group { members, branch }) = pending.pop() {
        let totals = members.iter().map(|member| member.totals).sum();
        if let [Member { positions, rest_of_name, .. }] = members[..] {
            rows.push(Row { branch, label: rest_of_name, totals, positions });
            continue;
        }
        let shared = shared_parts(&members);
        // Every separator is one byte long.
        rows.push(Row { branch, label: &shared[..shared.len() - 1], totals, positions: &[] });
        if branch.depth + 1 < levels {
            let members = members
                .iter()
                .map(|&member| Member { rest_of_name: &member.rest_of_name[shared.len()..], ..member });
            pending.extend(children(members, Branch { depth: branch.depth + 1, ..branch }).rev());
        }
    }
    rows
}

/// Groups members by the next part of their names, with its separator, in order of first appearance.
fn children<'l>(
    members: impl Iterator<Item = Member<'l>>,
    branch: Branch,
) -> impl DoubleEndedIterator<Item = Group<'l>> {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for member in members {
        let part = member.rest_of_name.split_inclusive(SEPARATORS).next();
        // A fold can have the name of a tensor, and each is a leaf of its own.
        let leaf = part.is_none_or(|part| !part.ends_with(SEPARATORS)).then_some(member.positions[0]);
        groups.entry((part, leaf)).or_insert_with(|| Vec::with_capacity(1)).push(member);
    }
    let count = groups.len();
    let group = move |(index, members)| Group { members, branch: branch.continued(index + 1 < count) };
    groups.into_values().enumerate().map(group)
}

/// The whole parts that all members start with, up to and with the last separator. Members that were
/// grouped together share at least one.
fn shared_parts<'l>(members: &[Member<'l>]) -> &'l str {
    let first = members[0].rest_of_name;
    let is_shared = |&(at, byte): &(usize, u8)| {
        members.iter().all(|member| member.rest_of_name.as_bytes().get(at) == Some(&byte))
    };
    let separators = first
        .bytes()
        .enumerate()
        .take_while(is_shared)
        .filter(|&(_, byte)| SEPARATORS.contains(&byte.into()));
    &first[..separators.last().map_or(0, |(at, _)| at + 1)]
}

impl Branch {
    fn continued(self, has_later_sibling: bool) -> Self {
        let bit = 1 << self.depth.min(DEEPEST_INDENT);
        Self {
            continuing: if has_later_sibling { self.continuing | bit } else { self.continuing & !bit },
            ..self
        }
    }

    fn lines(self) -> String {
        let depth = self.depth.min(DEEPEST_INDENT);
        let line = |level: usize| match (level == depth, self.continuing >> level & 1 == 1) {
            (true, true) => "├─ ",
            (true, false) => "└─ ",
            (false, true) => "│  ",
            (false, false) => "   ",
        };
        (1..=depth).map(line).collect()
    }
}
