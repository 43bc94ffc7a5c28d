//! The order in which a call reads its tensors, and when each is surveyed.
//!
//! A tensor with deferred pieces has to open them before it can name its bytes. Such tensors are surveyed as the
//! reading comes to them, in groups that double, so that the first byte waits only for the first few.

use foldhash::HashMap;

use super::survey::{Sizes, Survey};
use super::work::Work;
use crate::view::encoded::Product;
use crate::{Result, Tensor, threads};

pub(super) struct Order<'t> {
    tensors: &'t [&'t Tensor],
    work: &'t Work,
    sizes: Sizes,
    threads: usize,
    keeps_order: bool,
    /// In the order of reading, each with its tensor's place among `tensors`.
    surveyed: Vec<(usize, Survey)>,
    /// The places of those that follow.
    later: Vec<usize>,
}

impl<'t> Order<'t> {
    pub(super) fn new(
        tensors: &'t [&'t Tensor],
        work: &'t Work,
        sizes: Sizes,
        threads: usize,
        keeps_order: bool,
    ) -> Result<Self> {
        let mut has_begun = false;
        let (later, now): (Vec<_>, Vec<_>) = (0..tensors.len()).partition(|&index| {
            let tensor = tensors[index];
            let is_deferred = tensor.view().as_stored().is_none() && tensor.context().has_deferred();
            has_begun |= is_deferred;
            if keeps_order { has_begun } else { is_deferred }
        });
        let order = Self { tensors, work, sizes, threads, keeps_order, surveyed: Vec::new(), later };
        Ok(Self { surveyed: order.survey(&now, threads)?, ..order })
    }

    fn survey(&self, places: &[usize], threads: usize) -> Result<Vec<(usize, Survey)>> {
        let survey = |&index: &usize| {
            let tensor = self.tensors[index];
            let survey = Survey::of(tensor.view(), self.sizes, &self.work.sums);
            survey.map(|survey| (index, survey)).map_err(|error| tensor.here(error))
        };
        let is_slow = places.iter().any(|&index| self.tensors[index].view().as_stored().is_none());
        let mut surveys = threads::try_map(places, if is_slow { threads } else { 1 }, survey)?;
        if !self.keeps_order {
            // Scales that come about with their codes have no place in a file, and stay behind those.
            for at in 1..surveys.len() {
                if matches!(self.tensors[places[at]].view().product(), Some(Product::Scales)) {
                    surveys[at].1.position = surveys[at - 1].1.position;
                }
            }
            sort_in_file_order(&mut surveys);
        }
        Ok(surveys)
    }

    /// A failure ends the work, and the surveys with it.
    pub(super) fn surveys(&self) -> impl Iterator<Item = (usize, Survey)> + Send + use<'t, '_> {
        let (mut rest, mut len) = (&self.later[..], self.threads);
        let groups = std::iter::from_fn(move || {
            let group = rest.split_off(..len.min(rest.len())).filter(|group| !group.is_empty())?;
            len = len.saturating_mul(2);
            self.survey(group, threads::under_lock(self.threads))
                .map_err(|error| self.work.end(Err(error)))
                .ok()
        });
        self.surveyed.iter().cloned().chain(groups.fuse().flatten())
    }
}

/// Files come in the order in which the tensors first name them.
fn sort_in_file_order(surveys: &mut [(usize, Survey)]) {
    let mut ranks = HashMap::default();
    for (_, Survey { position: (file, _), .. }) in &mut *surveys {
        let next = ranks.len();
        *file = *ranks.entry(*file).or_insert(next);
    }
    surveys.sort_by_key(|(_, survey)| survey.position);
}
