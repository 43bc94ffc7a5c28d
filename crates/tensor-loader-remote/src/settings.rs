//! What every store is set up from.

use std::sync::Arc;

use crate::event::Observer;
use crate::net::{Advice, Cancel, Link, Patience};
use crate::variables::Variables;

#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) variables: Variables,
    pub(crate) connections: usize,
    pub(crate) patience: Patience,
    pub(crate) is_cancelled: Cancel,
    pub(crate) observer: Observer,
}

impl Settings {
    pub(crate) fn link(&self, patience: Patience, advice: Advice) -> Arc<Link> {
        Arc::new(Link::new(
            self.connections,
            patience,
            self.is_cancelled.clone(),
            self.observer.clone(),
            advice,
        ))
    }
}
