//! Runs many parsers side by side, so that they share their round trips.
//!
//! A parser is a future that is pending while its bytes are missing. In each round every parser goes as far as it
//! can, and then all that they wait for is read at once. Nothing needs waking, so there is no runtime.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};

use crate::Result;

/// Parsers that have begun, each with a label.
pub(crate) struct Pending<L, F>(Vec<(L, Pin<Box<F>>)>);

impl<L, T, F: Future<Output = Result<T>>> Pending<L, F> {
    pub(crate) fn new() -> Self {
        Self(Vec::new())
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// Gives the result if the parser does not have to wait.
    pub(crate) fn begin(&mut self, label: L, parser: F, context: &mut Context<'_>) -> Result<Option<(L, T)>> {
        self.step(label, Box::pin(parser), context)
    }

    fn step(
        &mut self,
        label: L,
        mut parser: Pin<Box<F>>,
        context: &mut Context<'_>,
    ) -> Result<Option<(L, T)>> {
        match parser.as_mut().poll(context) {
            Poll::Ready(result) => Ok(Some((label, result?))),
            Poll::Pending => {
                self.0.push((label, parser));
                Ok(None)
            }
        }
    }

    /// Lets all go on, and gives the results of those that end.
    pub(crate) fn resume(&mut self, context: &mut Context<'_>) -> Result<Vec<(L, T)>> {
        let all = std::mem::take(&mut self.0).into_iter();
        all.filter_map(|(label, parser)| self.step(label, parser, context).transpose()).collect()
    }
}

/// At most this many parsers of one kind wait at a time, which bounds their memory.
pub(crate) const MOST_PENDING: usize = 2048;

/// The results of all `parsers`, in their order.
pub(crate) async fn join<T>(
    parsers: impl IntoIterator<Item = impl Future<Output = Result<T>>>,
) -> Result<Vec<T>> {
    let (mut fresh, mut pending, mut done) = (parsers.into_iter().enumerate(), Pending::new(), Vec::new());
    let mut round = |context: &mut Context<'_>| -> Result<bool> {
        done.extend(pending.resume(context)?);
        while pending.len() < MOST_PENDING {
            let Some((index, parser)) = fresh.next() else { break };
            done.extend(pending.begin(index, parser, context)?);
        }
        Ok(pending.len() == 0)
    };
    until(&mut round).await?;
    done.sort_unstable_by_key(|(index, _)| *index);
    Ok(done.into_iter().map(|(_, result)| result).collect())
}

/// Calls `is_done` once in each round.
pub(crate) fn until(
    mut is_done: impl FnMut(&mut Context<'_>) -> Result<bool>,
) -> impl Future<Output = Result<()>> {
    poll_fn(move |context| match is_done(context) {
        Ok(false) => Poll::Pending,
        ended => Poll::Ready(ended.map(drop)),
    })
}
