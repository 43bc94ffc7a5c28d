//! The trials of each type's search: the levels on which a group's peak lands, or its two extremes.
//!
//! Each list was grown by the trial that lowered the error most, on rows of language, speech and vision models,
//! until that error was safely below ggml's. Time grows with its length. Importance needs longer lists, as a
//! few columns then decide. The suite `encoders` of `cargo xtask compare` shows what a change does.

/// For a block whose groups share a unit.
pub(super) struct Plan<Trial: 'static> {
    /// The factor with which the widest group just spans its levels. Those above it leave room to search.
    pub(super) widest: f32,
    pub(super) trials: &'static [Trial],
}

pub(super) struct Either<T> {
    plain: T,
    weighted: T,
}

impl<T> Either<T> {
    pub(super) fn of(&self, has_importance: bool) -> &T {
        if has_importance { &self.weighted } else { &self.plain }
    }
}

/// A group decides its block's error if it has over this many times as much at stake as the average one.
pub(super) const DECIDING: f32 = 3.0;

// These types search only with importance.
pub(super) const Q8_0: &[f32] = &[127.0];
pub(super) const Q4_0: &[f32] = &[-8.0, -10.0, -8.6, -7.6, -7.2, -6.2];
pub(super) const Q5_0: &[f32] = &[-16.0, -17.25, -16.5, -15.5, -15.0, -14.0, -13.0];
#[rustfmt::skip]
pub(super) const Q4_1: &[[f32; 2]] = &[
    [-0.2, 15.2], [-0.6, 14.8], [-0.4, 15.0], [-0.2, 15.6], [0.0, 14.0],
    [0.0, 16.0], [0.2, 15.0], [0.2, 15.4], [0.8, 14.8], [1.0, 14.0],
];
#[rustfmt::skip]
pub(super) const Q5_1: &[[f32; 2]] = &[
    [0.0, 31.0], [-0.6, 31.0], [-0.3, 31.3], [0.0, 30.1], [0.0, 31.6],
    [0.9, 29.2], [0.9, 30.1], [0.9, 30.7], [1.8, 29.2],
];

#[rustfmt::skip]
pub(super) const Q2_K: Either<Plan<[f32; 2]>> = Either {
    plain: Plan { widest: 15.0, trials: &[[-0.45, 3.3], [-0.6, 3.0], [-0.15, 3.45], [0.0, 3.6]] },
    weighted: Plan { widest: 15.0, trials: &[
        [-0.15, 3.15], [-1.05, 3.0], [-0.9, 3.45], [-0.45, 3.0], [-0.45, 3.75], [0.0, 3.6], [0.15, 4.05],
    ] },
};

pub(super) const Q3_K: Either<Plan<f32>> = Either {
    plain: Plan { widest: 28.0, trials: &[-4.0, -4.6, 3.2] },
    weighted: Plan { widest: 30.0, trials: &[-3.8, -6.0, -4.8, -4.4, -4.1, -3.2, 2.6, 3.2, 4.4] },
};

#[rustfmt::skip]
pub(super) const Q4_K: Either<Plan<[f32; 2]>> = Either {
    plain: Plan { widest: 61.0, trials: &[
        [-0.2, 15.2], [-0.4, 14.8], [-0.4, 15.0], [-0.2, 14.0], [0.0, 14.2], [0.0, 15.4], [0.2, 15.6],
    ] },
    weighted: Plan { widest: 59.0, trials: &[
        [-0.2, 15.2], [-1.0, 15.2], [-0.6, 14.8], [-0.6, 15.4], [-0.4, 15.6], [-0.2, 14.0],
        [-0.2, 14.8], [0.0, 14.2], [0.0, 15.6], [0.0, 16.0], [0.2, 15.2], [1.0, 14.0],
    ] },
};

#[rustfmt::skip]
pub(super) const Q5_K: Either<Plan<[f32; 2]>> = Either {
    plain: Plan { widest: 63.0, trials: &[
        [0.0, 31.0], [-0.6, 31.0], [-0.3, 30.7], [0.0, 30.1], [0.0, 31.6], [0.3, 29.8], [0.3, 31.3], [0.9, 30.7],
    ] },
    weighted: Plan { widest: 59.0, trials: &[
        [0.0, 31.3], [-0.6, 30.1], [-0.6, 31.0], [-0.3, 29.2], [0.0, 30.7],
        [0.3, 29.8], [0.9, 29.2], [0.9, 31.0], [1.8, 29.2], [1.8, 31.3],
    ] },
};

pub(super) const Q6_K: Either<Plan<f32>> = Either {
    plain: Plan { widest: 120.0, trials: &[-32.0, -31.0, -30.0] },
    weighted: Plan { widest: 104.0, trials: &[-32.25, -34.0, -31.0, -30.0, -29.0, -26.0] },
};

pub(super) const IQ4_NL: Either<&[f32]> = Either {
    plain: &[-128.0, -136.0, -120.0, 116.0],
    weighted: &[-124.0, -144.0, -132.0, -108.0, 108.0, 120.0],
};

pub(super) const IQ4_XS: Either<Plan<f32>> = Either {
    plain: Plan { widest: 28.0, trials: IQ4_NL.plain },
    weighted: Plan { widest: 26.0, trials: &[-124.0, -144.0, -132.0, -108.0, 112.0, 128.0] },
};

/// No level of IQ4 is zero. So a tiny value of great importance can want several times the usual scale.
pub(super) const IQ4_XS_SCOUTS: Either<&[f32]> = Either { plain: &[], weighted: &[-127.0, 113.0] };
