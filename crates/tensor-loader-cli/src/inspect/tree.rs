//! The tensors grouped by the parts of their names.
//!
//! Names are partitioned level by level, and a chain of single children is one row. So there are fewer than
//! two rows a tensor, and a name costs its length however many parts it has.

use std::io::{self, Write};

use indexmap::IndexMap;
use tensor_loader::Totals;

use super::listing::Listing;
use super::text::write_table;
use crate::output::style;
use crate::output::table::Cell;
use crate::output::text::{grouped, size};

const SEPARATORS: [char; 2] = ['.', '/'];

/// Rows that lie deeper are not indented further.
const DEEPEST_INDENT: usize = 32;

/// A tensor on its way down the tree.
#[derive(Clone, Copy)]
struct Member<'l> {
    position: usize,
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
    /// `None` for a module.
    position: Option<usize>,
}

pub(super) fn write(out: &mut dyn Write, listing: &Listing, levels: usize) -> io::Result<()> {
    let rows = rows(listing, levels);
    let (name, parameters) = (Cell::new("name"), Cell::number("parameters"));
    let heading =
        [name, parameters, Cell::number("size"), Cell::new("dtype"), Cell::new("shape"), Cell::default()];
    let cells = rows.iter().map(|row| {
        let tensor = row.position.map(|position| &listing.tensors()[position]);
        [
            Cell::new(row.branch.lines() + row.label),
            Cell::number(grouped(row.totals.parameters)),
            Cell::number(size(row.totals.bytes)),
            Cell::new(tensor.map_or("", |tensor| tensor.dtype().name())),
            Cell::new(tensor.map(|tensor| format!("{:?}", tensor.shape())).unwrap_or_default()),
            Cell::new(row.position.map(|position| listing.remarks(position)).unwrap_or_default())
                .styled(style::ACCENT),
        ]
    });
    write_table(out, heading, cells)
}

fn rows(listing: &Listing, levels: usize) -> Vec<Row<'_>> {
    let tensors = listing.tensors().iter().enumerate();
    let all = tensors.map(|(position, tensor)| Member {
        position,
        rest_of_name: tensor.name(),
        totals: listing.inventory.totals_of(tensor),
    });
    let mut pending: Vec<_> = children(all, Branch::default()).rev().collect();
    let mut rows = Vec::new();
    while let Some(Group { members, branch }) = pending.pop() {
        let totals = members.iter().map(|member| member.totals).sum();
        if let [Member { position, rest_of_name, .. }] = members[..] {
            rows.push(Row { branch, label: rest_of_name, totals, position: Some(position) });
            continue;
        }
        let shared = shared_parts(&members);
        // Every separator is one byte long.
        rows.push(Row { branch, label: &shared[..shared.len() - 1], totals, position: None });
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
        groups.entry(part).or_insert_with(|| Vec::with_capacity(1)).push(member);
    }
    let count = groups.len();
    let group = move |(index, members)| Group { members, branch: branch.continued(index + 1 < count) };
    groups.into_values().enumerate().map(group)
}

/// The whole parts that all members start with, up to and with the last separator. Names are distinct, so
/// members that were grouped together share at least one.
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
