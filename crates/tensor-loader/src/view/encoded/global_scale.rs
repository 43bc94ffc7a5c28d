//! One scale for several whole matrices. No code can be made before it is known, so it takes a pass of its own.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::not_finite;
use crate::kernels::quantize::{Scaling, raise_peaks};
use crate::source::{Cached, Fetched};
use crate::view::window::{self, Window};
use crate::view::{Recipe, View, Visit};
use crate::{DType, Result};

/// Each matrix is cut into about this many parts, which the threads that wait for the scale share out.
const PARTS: usize = 64;
const VALUES_IN_READ: usize = 256 << 10;

pub(crate) struct GlobalScale {
    dtype: DType,
    parts: Vec<Part>,
    next_part: AtomicUsize,
    value: OnceLock<f32>,
}

struct Part {
    name: Arc<str>,
    values: View,
    window: Window,
    peak: Cached<f32>,
}

impl Part {
    fn peak(&self) -> Result<f32> {
        let find = || {
            let mut peak = [0.0];
            for block in window::blocks(&self.window, VALUES_IN_READ) {
                let values = self.values.read_as::<f32>(&block, &Fetched::default())?;
                raise_peaks(&values, values.len(), &mut peak);
                if let Some(error) = (!peak[0].is_finite()).then(|| not_finite(&block, &values)).flatten() {
                    return Err(error.at(format_args!("the global scale needs {:?}", self.name)));
                }
            }
            Ok(peak[0])
        };
        self.peak.get_or_make(find).copied()
    }
}

impl GlobalScale {
    /// `dtype` is the type to compute in.
    pub(crate) fn new<'m>(dtype: DType, matrices: impl Iterator<Item = (&'m str, &'m View)>) -> Arc<Self> {
        let mut parts = Vec::new();
        for (name, values) in matrices {
            let (name, len) = (Arc::<str>::from(name), values.len().div_ceil(PARTS).max(VALUES_IN_READ));
            let part =
                |window| Part { name: name.clone(), values: values.clone(), window, peak: Cached::default() };
            parts.extend(window::blocks(&values.whole(), len).map(part));
        }
        Arc::new(Self { dtype, parts, next_part: AtomicUsize::new(0), value: OnceLock::new() })
    }

    pub(super) fn get(&self) -> Result<f32> {
        if let Some(&value) = self.value.get() {
            return Ok(value);
        }
        while let Some(part) = self.parts.get(self.next_part.fetch_add(1, Relaxed)) {
            part.peak()?;
        }
        let peak = self.parts.iter().try_fold(0.0, |peak, part| part.peak().map(|its| its.max(peak)))?;
        Ok(*self.value.get_or_init(|| Scaling::global_scale(self.dtype, peak)))
    }
}

impl Recipe for Arc<GlobalScale> {
    fn fill(&self, _: &[Range<usize>], _: &Fetched<'_>, out: &mut [u8]) -> Result<()> {
        self.get().map(|value| out.copy_from_slice(&value.to_le_bytes()))
    }

    /// It reads for itself, a little at a time. A plan would fetch all matrices at once.
    fn inputs(&self, _: &[Range<usize>], _: &mut Visit<'_>) -> Result<()> {
        Ok(())
    }
}
