//! The searches, for one group at a time and without tricks on the bits of floats.

use half::f16;

use super::plain_layout::Fitted;
use crate::TensorType::{self, *};
use crate::encode::groups::LEAST_IMPORTANCE;
use crate::encode::lanes::{LARGEST_HALF, NEGLIGIBLE};
use crate::encode::levels::IQ4_CURVE;
use crate::encode::plans::{self, Either, Plan};
use crate::iq4::IQ4_LEVELS;

fn reciprocal(x: f32) -> f32 {
    if x.abs() > NEGLIGIBLE { 1.0 / x } else { 0.0 }
}

fn rounded(x: f32, [low, high]: [f32; 2]) -> f32 {
    x.round_ties_even().clamp(low, high) + 0.0
}

fn half(x: f32) -> f16 {
    f16::from_f32(x.clamp(-LARGEST_HALF, LARGEST_HALF))
}

fn half_beyond(x: f32) -> f32 {
    let powers = (-14..16).map(|power| 2_f32.powi(power));
    let spacing = powers.filter(|&power| power <= x.abs()).fold(1.0 / 16384.0, f32::max) / 1024.0;
    half(x + (spacing * 0.49).copysign(x)).to_f32()
}

/// A unit and the range of its factors, or else any half.
type Storable = Option<(f32, [f32; 2])>;

fn factor(x: f32, storable: Storable) -> f32 {
    storable.map_or(0.0, |(unit, factors)| rounded(x * reciprocal(unit), factors))
}

fn stored(x: f32, storable: Storable) -> f32 {
    storable.map_or(half(x).to_f32(), |(unit, _)| factor(x, storable) * unit)
}

fn extremes(values: &[f32]) -> (f32, f32) {
    values.iter().fold((f32::MAX, f32::MIN), |(low, high), &x| (low.min(x) + 0.0, high.max(x) + 0.0))
}

fn peak(values: &[f32]) -> f32 {
    let (low, high) = extremes(values);
    if high >= -low { high } else { low }
}

/// The first of the levels that are nearest to `x`.
fn nearest(levels: impl Iterator<Item = f32>, x: f32) -> (usize, f32) {
    let miss = |level: f32| (f64::from(level) - f64::from(x)).abs();
    levels.enumerate().min_by(|a, b| miss(a.1).total_cmp(&miss(b.1))).unwrap()
}

/// Each value with its weight.
fn weighted(values: &[f32], importance: Option<&[f32]>) -> Vec<(f32, f32)> {
    let (measures, least) = importance.map_or((values, 1.0), |importance| (importance, LEAST_IMPORTANCE));
    let norm = reciprocal(peak(measures).abs());
    values.iter().zip(measures).map(|(&x, measure)| (x, measure.abs() * norm + least)).collect()
}

fn sum(group: &[(f32, f32)], term: impl Fn(f32, f32) -> f32) -> f32 {
    group.iter().fold(0.0, |sum, &(x, weight)| sum + term(x, weight))
}

struct Line {
    scale: f32,
    offset: f32,
    bias: f32,
    error: f32,
}

fn line(
    group: &[(f32, f32)],
    (low, high): (f32, f32),
    top: f32,
    [scales, offsets]: [Storable; 2],
    trials: &[[f32; 2]],
) -> Line {
    let per_total = reciprocal(sum(group, |_, weight| weight));
    let mean = sum(group, |x, weight| weight * x) * per_total;
    let fitted = |[first, last]: &[f32; 2]| {
        let inverse = reciprocal(high - low) * (last - first);
        let shift = (mean - low) * inverse + first;
        let middle = rounded(shift, [0.0, top]);
        let level = |x: f32| rounded((x - mean) * inverse + shift, [0.0, top]) - middle;
        let drift = sum(group, |x, weight| weight * level(x)) * per_total;
        let variance = sum(group, |x, weight| weight * level(x) * level(x)) * per_total - drift * drift;
        let covariance = sum(group, |x, weight| weight * level(x) * (x - mean)) * per_total;
        let level = middle + drift;
        let offset = stored(mean - stored(covariance * reciprocal(variance), scales) * level, offsets);
        let rest = mean - offset;
        let scale = stored((covariance + level * rest) * reciprocal(variance + level * level), scales);
        let bias = scale * level - rest;
        Line { scale, offset, bias, error: scale * (scale * variance - 2.0 * covariance) + bias * bias }
    };
    trials.iter().map(fitted).reduce(|best, line| if line.error < best.error { line } else { best }).unwrap()
}

struct Block<'a> {
    values: &'a [f32],
    importance: Option<&'a [f32]>,
}

impl Block<'_> {
    fn groups(&self, len: usize) -> impl Iterator<Item = (&[f32], Vec<(f32, f32)>)> {
        self.values.chunks(len).enumerate().map(move |(index, values)| {
            (values, weighted(values, self.importance.map(|all| &all[index * len..][..len])))
        })
    }

    /// `even` is the range of the levels, unless they are those of IQ4. `most` is for blocks with factors.
    fn scaled(&self, len: usize, even: Option<[f32; 2]>, most: Option<f32>, plan: &Plan<f32>) -> Fitted {
        let level = |x: f32| {
            let (within, [a, b, c]) = (x.clamp(-127.0, 113.0), IQ4_CURVE);
            let code = rounded(within * (within.abs() * c + b) + a, [0.0, 15.0]);
            even.map_or(IQ4_LEVELS[code as usize].into(), |range| rounded(x, range))
        };
        let code = |x: f32| match even {
            Some(range) => rounded(x, range) as i32,
            None => nearest(IQ4_LEVELS.into_iter().map(f32::from), x.clamp(-127.0, 113.0)).0 as i32,
        };
        let search = |values: &[f32], group: &[(f32, f32)], trials: &[f32], storable: Storable| {
            let (mut least, mut best) = (0.0, 0.0);
            for landing in trials {
                let inverse = reciprocal(peak(values)) * landing;
                let squares = sum(group, |x, weight| weight * level(x * inverse) * level(x * inverse));
                let products = sum(group, |x, weight| weight * level(x * inverse) * x);
                let scale = stored(products * reciprocal(squares), storable);
                let error = scale * (scale * squares - 2.0 * products);
                if error < least {
                    (least, best) = (error, scale);
                }
            }
            best
        };
        let storable = most.map(|most| {
            let (peak, depth) = (peak(self.values), even.map_or(127.0, |[low, _]| -low));
            let scouts =
                if even.is_none() { *plans::IQ4_XS_SCOUTS.of(self.importance.is_some()) } else { &[] };
            let needs = self
                .groups(len)
                .map(|(values, group)| search(values, &group, scouts, None).abs() / (most - 1.0));
            (
                half_beyond(needs.fold(peak.abs() / (depth * plan.widest), f32::max).copysign(peak)),
                [-most, most - 1.0],
            )
        });
        let mut fitted = Fitted::default();
        for (values, group) in self.groups(len) {
            let scale = search(values, &group, plan.trials, storable);
            fitted.halves[0] = half(storable.map_or(scale, |(unit, _)| unit));
            fitted.factors[0].push(factor(scale, storable) as i32);
            fitted.codes.extend(values.iter().map(|x| code(x * reciprocal(scale))));
        }
        fitted
    }

    fn with_offset(&self, top: f32, trials: &[[f32; 2]]) -> Fitted {
        let group = weighted(self.values, self.importance);
        let Line { scale, offset, .. } = line(&group, extremes(self.values), top, [None; 2], trials);
        self.rounded_by(scale, offset, |x| rounded(x, [0.0, top]) as i32)
    }

    fn with_minima(&self, len: usize, top: f32, most: f32, plans: &Either<Plan<[f32; 2]>>) -> Fitted {
        let ends = |values: &[f32]| (extremes(values).0.min(0.0), extremes(values).1);
        let groups: Vec<_> = self.groups(len).map(|(values, group)| (group, ends(values))).collect();
        let ranges: Vec<_> = groups.iter().map(|(_, (low, high))| high - low).collect();
        let weight = |index: usize| {
            let share = |all: &[f32]| peak(&all[index * len..][..len]) * reciprocal(peak(all));
            self.importance.map_or(1.0, share) * sum(&groups[index].0, |_, weight| weight)
        };
        let lanes = |term: &dyn Fn(usize) -> f32| -> [f32; 8] {
            std::array::from_fn(|lane| (lane..groups.len()).step_by(8).fold(0.0, |sum, at| sum + term(at)))
        };
        let storable = |unit: f32| Some((unit, [0.0, most]));
        let attempt = |units: [f32; 2], trials: &[[f32; 2]]| {
            let lines: Vec<_> = groups
                .iter()
                .map(|(group, ends)| line(group, *ends, top, units.map(storable), trials))
                .collect();
            let minima: Vec<_> = lines.iter().map(|line| factor(line.offset, storable(units[1]))).collect();
            let errors = lanes(&|at| weight(at) * lines[at].error);
            let products = lanes(&|at| weight(at) * minima[at] * lines[at].bias);
            let squares = lanes(&|at| weight(at) * minima[at] * minima[at]);
            let leeway = units[1].abs() * (2.0 / most);
            let excess = products.iter().sum::<f32>() * reciprocal(squares.iter().sum());
            let unit = half(units[1] - excess.clamp(-leeway, leeway) + 0.0);
            let change = unit.to_f32() - units[1];
            let error = |lane: usize| errors[lane] + change * (change * squares[lane] + 2.0 * products[lane]);
            let mut fitted = Fitted { halves: [half(units[0]), -unit], ..Fitted::default() };
            for ((values, line), minimum) in self.values.chunks(len).zip(lines).zip(minima) {
                fitted.factors[0].push(factor(line.scale, storable(units[0])) as i32);
                fitted.factors[1].push(minimum as i32);
                let code =
                    |x: &f32| rounded((x - minimum * unit.to_f32()) * reciprocal(line.scale), [0.0, top]);
                fitted.codes.extend(values.iter().map(|x| code(x) as i32));
            }
            ((0..8).map(error).sum::<f32>(), fitted)
        };

        let plan = plans.of(self.importance.is_some());
        let units = [peak(&ranges) / (top * plan.widest), -ends(self.values).0.abs() / most].map(half_beyond);
        let (error, fitted) = attempt(units, plan.trials);
        let stake = |at: usize| weight(at) * ranges[at] * ranges[at];
        let deciding = (0..groups.len()).fold(0, |best, at| if stake(at) > stake(best) { at } else { best });
        if stake(deciding) * groups.len() as f32 <= plans::DECIDING * lanes(&stake).iter().sum::<f32>() {
            return fitted;
        }
        let ((group, ends), trials) = (&groups[deciding], plans.of(true).trials);
        let wanted = line(group, *ends, top, [None; 2], trials);
        let through = |(x, unit): (f32, f32)| match factor(x, storable(unit)) {
            0.0 => unit,
            factor => half_beyond(x * reciprocal(factor)),
        };
        let other = attempt([(wanted.scale, units[0]), (wanted.offset, units[1])].map(through), trials);
        if other.0 < error { other.1 } else { fitted }
    }

    fn rounded_by(&self, scale: f32, offset: f32, code: impl Fn(f32) -> i32) -> Fitted {
        let codes = self.values.iter().map(|x| code((x - offset) * reciprocal(scale))).collect();
        Fitted { halves: [half(scale), half(offset)], codes, ..Fitted::default() }
    }

    fn mxfp4(&self) -> Fitted {
        let magnitudes = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0];
        let levels = || magnitudes.into_iter().chain(magnitudes.map(|magnitude| -magnitude));
        let over = |x: f32, exponent: i32| (f64::from(x) * 2_f64.powi(127 - exponent)) as f32;
        let mut exponent = (0..255).find(|&exponent| over(peak(self.values).abs(), exponent) < 8.0).unwrap();
        let group = weighted(self.values, self.importance);
        let error = |step: f32| {
            sum(&group, |x, weight| {
                let miss = nearest(levels(), over(x, exponent) / step).1 * step - over(x, exponent);
                weight * miss * miss
            })
        };
        exponent += i32::from(self.importance.is_some() && error(2.0) < error(1.0));
        let codes = self.values.iter().map(|&x| nearest(levels(), over(x, exponent)).0 as i32).collect();
        Fitted { factors: [vec![exponent], vec![]], codes, ..Fitted::default() }
    }
}

/// For a group that shares no unit.
fn alone(trials: &'static [f32]) -> Plan<f32> {
    Plan { widest: 1.0, trials }
}

pub(super) fn fit(tensor_type: TensorType, values: &[f32], importance: Option<&[f32]>) -> Fitted {
    let (block, is_weighted, (low, high)) =
        (Block { values, importance }, importance.is_some(), extremes(values));
    let first_peak = values.iter().fold(0.0_f32, |peak, &x| if x.abs() > peak.abs() { x } else { peak });
    let centred = |middle: i32| {
        let code = |x: f32| ((x + (middle as f32 + 0.5)) as i32).min(2 * middle - 1) - middle;
        block.rounded_by(first_peak / -middle as f32, 0.0, code)
    };
    match tensor_type {
        Q8_0 if !is_weighted => block.rounded_by(first_peak.abs() / 127.0, 0.0, |x| x.round() as i32),
        Q4_0 if !is_weighted => centred(8),
        Q5_0 if !is_weighted => centred(16),
        Q4_1 if !is_weighted => block.rounded_by((high - low) / 15.0, low, |x| (x + 0.5) as i32),
        Q5_1 if !is_weighted => block.rounded_by((high - low) / 31.0, low, |x| (x + 0.5) as i32),
        Q8_0 => block.scaled(32, Some([-127.0, 127.0]), None, &alone(plans::Q8_0)),
        Q4_0 => block.scaled(32, Some([-8.0, 7.0]), None, &alone(plans::Q4_0)),
        Q5_0 => block.scaled(32, Some([-16.0, 15.0]), None, &alone(plans::Q5_0)),
        Q4_1 => block.with_offset(15.0, plans::Q4_1),
        Q5_1 => block.with_offset(31.0, plans::Q5_1),
        Q2_K => block.with_minima(16, 3.0, 15.0, &plans::Q2_K),
        Q3_K => block.scaled(16, Some([-4.0, 3.0]), Some(32.0), plans::Q3_K.of(is_weighted)),
        Q4_K => block.with_minima(32, 15.0, 63.0, &plans::Q4_K),
        Q5_K => block.with_minima(32, 31.0, 63.0, &plans::Q5_K),
        Q6_K => block.scaled(16, Some([-32.0, 31.0]), Some(128.0), plans::Q6_K.of(is_weighted)),
        IQ4_NL => block.scaled(32, None, None, &alone(plans::IQ4_NL.of(is_weighted))),
        IQ4_XS => block.scaled(32, None, Some(32.0), plans::IQ4_XS.of(is_weighted)),
        MXFP4 => block.mxfp4(),
        _ => unreachable!("{tensor_type} has no encoder"),
    }
}
