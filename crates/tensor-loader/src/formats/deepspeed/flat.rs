//! The flat tensors of the optimizer files, and how parameters are cut from them.

use super::model::{Parameter, Parameters, sizes};
use crate::Result;
use crate::catalog::{Builder, Catalog, Value};
use crate::container::Folder;
use crate::error::{bail, error};
use crate::formats::open::Formats;
use crate::formats::ranks::{RankFiles, in_rank, require_same};
use crate::source::Fetched;
use crate::view::{Dims, View, axis_len};

pub(super) const PARTITION_COUNT: &str = "optimizer_state_dict.partition_count";

/// Which of these keys holds the flat tensors tells the stage, since not every optimizer records that.
const STAGE_3: &str = "fp32_flat_groups";
const EARLIER_STAGES: &str = "single_partition_of_fp32_groups";

pub(super) struct Partitions {
    pub(super) is_stage_3: bool,
    /// By rank, then by group.
    flats: Vec<Vec<View>>,
    /// For each group, how many elements to pass over after each parameter.
    paddings: Vec<Dims>,
}

/// What all ranks of one step have in common.
#[derive(Clone, Copy)]
struct Run {
    key: &'static str,
    ranks: usize,
    groups: usize,
    step: Option<i64>,
}

impl Run {
    fn of(file: &Catalog) -> Result<(Self, Vec<View>)> {
        let flats = |key: &str| {
            let numbered = (0..).map_while(|group| file.view(&format!("optimizer_state_dict.{key}.{group}")));
            numbered.map(|flat| flat.reshape(&[flat.len()])).collect::<Result<Vec<_>>>()
        };
        let key = if flats(STAGE_3)?.is_empty() { EARLIER_STAGES } else { STAGE_3 };
        let flats = flats(key)?;
        if flats.is_empty() {
            bail!(Malformed, "it has no weights under {STAGE_3} or {EARLIER_STAGES}");
        }
        let counts = file.notes.metadata.get(PARTITION_COUNT).and_then(|count| match count {
            Value::List(_) => sizes(count),
            single => sizes(&Value::List(vec![single.clone()])),
        });
        let ranks = match counts.as_deref() {
            Some([first, rest @ ..]) if rest.iter().all(|count| count == first) => *first,
            Some(counts) => {
                bail!(Unsupported, "its groups differ in partition_count, {counts:?}, as those of experts do")
            }
            None => bail!(Malformed, "it has no partition_count"),
        };
        Ok((Self { key, ranks, groups: flats.len(), step: step(file)? }, flats))
    }
}

/// How many steps the optimizer has taken, if it counts them in one of the usual places.
fn step(file: &Catalog) -> Result<Option<i64>> {
    for holder in ["optimizer_state_dict", "base_optimizer_state"] {
        let name = format!("optimizer_state_dict.{holder}.state.0.step");
        if let Some(step) = file.view(&name).filter(|step| step.len() == 1) {
            return Ok(step.read_as::<i64>(&step.whole(), &Fetched::default())?.pop());
        }
        let names = [name, format!("optimizer_state_dict.{holder}.param_groups.0.step")];
        if let Some(step) = names.iter().find_map(|name| file.notes.metadata.get(name)) {
            return Ok(step.as_i64());
        }
    }
    Ok(None)
}

impl Partitions {
    pub(super) fn read(
        builder: &mut Builder,
        folder: &mut Folder<'_>,
        files: &RankFiles,
        formats: Formats,
    ) -> Result<Self> {
        files.open_ahead(folder)?;
        let file = files.read(builder, folder, 0, formats)?;
        let (first, flats) = Run::of(&file).map_err(in_rank(0))?;
        let padding = |group| {
            sizes(file.notes.metadata.get(&format!("optimizer_state_dict.param_alignment_paddings.{group}"))?)
        };
        let paddings = (0..first.groups).map(|group| padding(group).unwrap_or_default()).collect();
        let mut partitions = Self { is_stage_3: first.key == STAGE_3, flats: vec![flats], paddings };
        for rank in 1..files.len() {
            let (run, flats) =
                Run::of(&files.read(builder, folder, rank, formats)?).map_err(in_rank(rank))?;
            require_same(rank, "partition_count", run.ranks, first.ranks)?;
            require_same(rank, "the key of the weights", run.key, first.key)?;
            require_same(rank, "the number of groups", run.groups, first.groups)?;
            if let (Some(its), Some(firsts)) = (run.step, first.step) {
                require_same(rank, "the optimizer's step", its, firsts)?;
            }
            for (flat, firsts) in flats.iter().zip(&partitions.flats[0]) {
                require_same(rank, "the type of the weights", flat.dtype().name(), firsts.dtype().name())?;
            }
            partitions.flats.push(flats);
        }
        files.require_count(first.ranks, "partition_count")?;
        files.require_originals(builder, folder, &partitions.runs()?)?;
        Ok(partitions)
    }

    /// The flat tensors of each rank, one after the other.
    pub(super) fn runs(&self) -> Result<Vec<View>> {
        self.flats.iter().map(|flats| View::concat(flats, 0)).collect()
    }

    /// Stages 1 and 2: the parameters of a group lie one after the other, and that is cut into ranks.
    pub(super) fn cut_each_group(&self, groups: &[Vec<Parameter>]) -> Result<Parameters> {
        if groups.len() > self.paddings.len() {
            bail!(
                Malformed,
                "the model file has {} groups of parameters, but rank 0 has {}",
                groups.len(),
                self.paddings.len()
            );
        }
        let mut cut = Parameters::default();
        for (group, paddings) in self.paddings.iter().enumerate() {
            let parameters = groups.get(group).map_or(&[][..], Vec::as_slice);
            let steps = parameters
                .iter()
                .enumerate()
                .map(|(index, parameter)| parameter.len.saturating_add(*paddings.get(index).unwrap_or(&0)));
            let flats: Vec<_> = self.flats.iter().map(|flats| flats[group].clone()).collect();
            check_partition(&flats, total(steps.clone())?)
                .map_err(|error| error.at(format_args!("group {group}")))?;
            let (joined, mut start) = (View::concat(&flats, 0)?, 0);
            for (Parameter { name, shape, len }, step) in parameters.iter().zip(steps) {
                let Ok(flat) = joined.narrow(0, start..start + len) else {
                    bail!(Malformed, "group {group}: the data of the last rank ends within {name:?}");
                };
                cut.insert(name.clone(), flat.reshape(shape)?);
                start += step;
            }
        }
        Ok(cut)
    }
}

/// The length of an axis that joins these.
fn total(lens: impl Iterator<Item = usize>) -> Result<usize> {
    axis_len(lens.map(|len| len as u64).fold(0, u64::saturating_add))
}

/// A group of `used` elements is padded to a multiple of twice the ranks, and cut into equal shares. Most
/// optimizers leave that padding out of their files.
fn check_partition(flats: &[View], used: usize) -> Result<()> {
    let padded = used.checked_next_multiple_of(2 * flats.len());
    let share =
        padded.ok_or_else(|| error!(Malformed, "the sizes of its parameters overflow"))? / flats.len();
    let stored = total(flats.iter().map(View::len))?;
    // Only the last ranks may be short. The sum alone would overlook a short one in the middle.
    let is_even = flats.is_sorted_by(|a, b| a.len() == flats[0].len() && b.len() <= a.len() || b.len() == 0);
    if is_even && stored.checked_next_multiple_of(2 * flats.len()) == padded {
        return Ok(());
    }
    let expected = |rank: usize| share.min(used.saturating_sub(rank * share));
    let is_odd = |&(rank, flat): &(usize, &View)| flat.len() != share && flat.len() != expected(rank);
    let (rank, flat) = flats.iter().enumerate().find(is_odd).unwrap_or((0, &flats[0]));
    bail!(
        Malformed,
        "rank {rank} is from another run than the model file: it has {} elements, not {}",
        flat.len(),
        expected(rank)
    )
}

/// Stage 3: each parameter is padded and cut into ranks, and `runs` has each rank's pieces one after the other.
pub(super) fn cut_across_ranks(runs: &[View], parameters: &[Parameter]) -> Result<Parameters> {
    let share = |parameter: &Parameter| parameter.len.div_ceil(runs.len());
    let needed = total(parameters.iter().map(share))?;
    for (rank, run) in runs.iter().enumerate() {
        require_same(rank, "the type of the weights", run.dtype().name(), runs[0].dtype().name())?;
        if run.len() != needed {
            bail!(
                Malformed,
                "rank {rank} is from another run than the model file: it has {} elements, not {needed}",
                run.len()
            );
        }
    }
    // With one row for each rank, a parameter is some columns. That takes no memory for each rank and parameter.
    let (table, mut start) = (View::stack(runs, 0)?, 0);
    let cut = |parameter: &Parameter| {
        let columns = table.narrow(1, start..start + share(parameter))?;
        start += share(parameter);
        let view =
            columns.reshape(&[columns.len()])?.narrow(0, 0..parameter.len)?.reshape(&parameter.shape)?;
        Ok((parameter.name.clone(), view))
    };
    parameters.iter().map(cut).collect()
}
