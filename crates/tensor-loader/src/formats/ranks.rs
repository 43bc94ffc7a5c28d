//! The files of a run, one for each rank, and the refusals that name a rank.

use std::collections::BTreeSet;
use std::fmt::Debug;

use foldhash::HashMap;

use super::open::Formats;
pub(super) use super::open::numbered::numbers;
use crate::catalog::{Builder, Catalog};
use crate::container::Folder;
use crate::error::{bail, error};
use crate::view::View;
use crate::{Error, Notice, Result};

/// What a caller vouches for to accept one rank's copy of a tensor that differs between ranks.
const FIRST_RANK: &str = "first-rank";

/// The number of ranks and the rank, if this is the model's file among those that verl or accelerate saves for a
/// rank. Only verl's name has that number.
pub(super) fn rank_file(name: &str) -> Option<(Option<usize>, usize)> {
    let of_verl = numbers(name, "model_world_size_#_rank_#.pt").map(|[ranks, rank]| (Some(ranks), rank));
    of_verl.or_else(|| numbers(name, "pytorch_model_fsdp_0_rank#.bin").map(|[rank]| (None, rank)))
}

/// The rank whose own metadata this is, in a distributed checkpoint that was saved without coordination.
pub(super) fn metadata_rank(name: &str) -> Option<usize> {
    numbers(name, "__#.metadata").map(|[rank]| rank)
}

pub(super) fn in_rank(rank: usize) -> impl Fn(Error) -> Error {
    move |error| error.at(format_args!("rank {rank}"))
}

/// Refuses a rank that says something else than rank 0 does.
pub(super) fn require_same<T: PartialEq + Debug>(rank: usize, what: &str, its: T, firsts: T) -> Result<()> {
    if its != firsts {
        bail!(
            Malformed,
            "rank {rank} is from another run or step than rank 0: {what} is {its:?}, not {firsts:?}"
        );
    }
    Ok(())
}

/// Refuses a rank whose tensors have other names than those of rank 0.
pub(super) fn require_same_names<'n>(
    rank: usize,
    its: impl Iterator<Item = &'n str>,
    firsts: impl Iterator<Item = &'n str>,
) -> Result<()> {
    let mut holders: HashMap<_, _> = firsts.map(|name| (name, 0)).collect();
    for name in its {
        if holders.remove(name).is_none() {
            holders.insert(name, rank);
        }
    }
    match holders.into_iter().min() {
        Some((name, holder)) => {
            bail!(Malformed, "rank {rank} is from another run than rank 0: only rank {holder} has {name:?}")
        }
        None => Ok(()),
    }
}

/// For when nothing in the folder would show that there were more than `count` ranks.
pub(super) fn note_unknown_count(builder: &mut Builder, count: usize) {
    builder.notes.notices.push(Notice::new(format!(
        "nothing in the folder says how many ranks saved it; if there were more than {count}, tensors are \
         short or missing"
    )));
}

/// Tensors that several ranks hold, and of which only one is read.
#[derive(Default)]
pub(super) struct Copies(Vec<(String, [(usize, View); 2])>);

impl Copies {
    /// Each view comes with its rank. The first is the one that is read.
    pub(super) fn add(&mut self, name: &str, pair: [(usize, &View); 2]) {
        if pair.iter().any(|(_, view)| view.has_data()) {
            self.0.push((name.to_owned(), pair.map(|(rank, view)| (rank, view.clone()))));
        }
    }

    /// Reads them all, and refuses those that differ, unless the caller has vouched for the first.
    pub(super) fn require_equal(&self, builder: &mut Builder, folder: &Folder<'_>) -> Result<()> {
        let context = &*builder.context;
        let is_vouched = context.options.vouched.iter().any(|word| word == FIRST_RANK);
        let compare = |(name, [(first, read), (rank, copy)]): &(String, [(usize, View); 2])| {
            let is_equal =
                copy.has_same_elements(read, context).map_err(|error| error.at(format_args!("{name:?}")))?;
            if !is_equal && !is_vouched {
                bail!(
                    Malformed,
                    "{name:?} differs between rank {first} and rank {rank}, and is not marked as cut: the ranks \
                     are from different runs or steps, or each has values of its own; if one rank's will do, as \
                     for running statistics, vouch for {FIRST_RANK:?}"
                );
            }
            Ok((!is_equal).then(|| name.clone()))
        };
        let differing: BTreeSet<_> = folder.side_by_side(&self.0, compare)?.into_iter().flatten().collect();
        let what = "taken from the first rank that has them, although the ranks differ";
        builder.notes.notices.extend(Notice::about(what, differing));
        Ok(())
    }
}

/// Whether copies of this shape are compared where the format says that they are copies. Norms and biases show
/// a rank of another step as well as matrices do, which would mean reading the model once for each replica.
#[cfg(feature = "pytorch")]
pub(super) fn is_worth_comparing(shape: &[usize]) -> bool {
    shape.len() < 2
}

/// Refuses a gap among `ranks`, which ascend. Gives how many there are.
pub(super) fn count_without_gap(ranks: impl IntoIterator<Item = usize>) -> Result<usize> {
    ranks.into_iter().try_fold(0, |count, rank| match rank <= count {
        true => Ok(rank + 1),
        false => Err(error!(Malformed, "rank {count} is missing")),
    })
}

/// Reads one rank's file for the caller to pick from.
pub(super) fn read_file(
    builder: &mut Builder,
    folder: &mut Folder<'_>,
    name: &str,
    formats: Formats,
) -> Result<Catalog> {
    let mut part = builder.for_part();
    formats.read(&mut part, &folder.region(name)?)?;
    builder.notes.globals.extend(part.notes.globals.drain(..));
    Ok(part.finish())
}

/// Keeps the files whose names `is_companion` from being listed as side files.
pub(super) fn pass_over(folder: &mut Folder<'_>, is_companion: impl Fn(&str) -> bool) -> Result<()> {
    let mut companions = folder.unopened().into_iter().filter(|(_, name)| is_companion(name));
    companions.try_for_each(|(position, _)| folder.dismiss(position).map(drop))
}

/// The name of each rank's file.
pub(super) struct RankFiles(pub(super) Vec<String>);

impl RankFiles {
    /// The files to whose names `rank_of` gives a rank. Their ranks must count up from 0.
    pub(super) fn find(folder: &Folder<'_>, rank_of: impl Fn(&str) -> Option<usize>) -> Result<Self> {
        let mut files: Vec<_> = folder.names().filter_map(|(_, name)| Some((rank_of(name)?, name))).collect();
        files.sort_unstable();
        if let Some([(rank, first), (_, second)]) = files.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            bail!(Malformed, "rank {rank} is repeated, as {first:?} and {second:?}");
        }
        if count_without_gap(files.iter().map(|&(rank, _)| rank))? == 0 {
            bail!(Malformed, "rank 0 is missing");
        }
        Ok(Self(files.into_iter().map(|(_, name)| name.to_owned()).collect()))
    }

    pub(super) fn open_ahead(&self, folder: &mut Folder<'_>) -> Result<()> {
        folder.open_ahead(self.0.iter().map(String::as_str))
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// `source` is what says that there are `count` ranks.
    pub(super) fn require_count(&self, count: usize, source: &str) -> Result<()> {
        match self.len() {
            found if found < count => bail!(Malformed, "rank {found} is missing: {source} is {count}"),
            found if found > count => {
                bail!(Malformed, "rank {count} is from another run: {source} is {count}")
            }
            _ => Ok(()),
        }
    }

    pub(super) fn read(
        &self,
        builder: &mut Builder,
        folder: &mut Folder<'_>,
        rank: usize,
        formats: Formats,
    ) -> Result<Catalog> {
        read_file(builder, folder, &self.0[rank], formats).map_err(in_rank(rank))
    }

    /// For files that do not say which rank they are, of which each holds one of `pieces`. Refuses a file
    /// that was copied or renamed from another rank's.
    pub(super) fn require_originals(
        &self,
        builder: &Builder,
        folder: &mut Folder<'_>,
        pieces: &[View],
    ) -> Result<()> {
        let stems =
            self.0.iter().map(|name| name.rsplit_once('.').map_or(&**name, |(stem, _)| stem).as_bytes());
        let ranks: HashMap<_, _> = stems.zip(0..).collect();
        let saved_as = |name: &String| {
            // `torch.save` names the zip's one folder after the file, and the first name starts at byte 30.
            let head = folder.region(name)?.head(160)?;
            let stem = head.get(30..).and_then(|name| name.split(|&byte| byte == b'/').next());
            Ok(stem.and_then(|stem| ranks.get(stem).copied()))
        };
        let saved_as: Vec<Option<usize>> = self.0.iter().map(saved_as).collect::<Result<_>>()?;
        for (rank, &other) in saved_as.iter().enumerate() {
            let Some(other) = other.filter(|&other| other != rank) else { continue };
            if saved_as[other] == Some(rank) {
                bail!(Malformed, "the files of rank {rank} and rank {other} have swapped names");
            }
            if pieces[rank].has_same_elements(&pieces[other], &builder.context)? {
                bail!(Malformed, "rank {other} is repeated: the file of rank {rank} is a copy of it");
            }
        }
        Ok(())
    }
}
