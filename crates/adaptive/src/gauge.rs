//! Measures, as kernel code that both solvers run after each step.
//!
//! A gauge covers the step with *pieces* of its own, which are so short that the signal is a parabola on each, within
//! the tolerance. Four equally spaced samples give the parabola and its error. A jump is closed in on until its piece
//! is of the finest stride, and that piece counts as a straight line. The solver never hears of any of this.

use blastema_compiler::continuous::Signal;
use blastema_kernel::{Builder, Memory, Operand, Term, Type};
use blastema_model::MeasureKind as Kind;

use crate::control::{FINEST_STRIDE, FIRST_STEP};

/// Where in a piece the samples lie, apart from the last.
pub const PARTS: [f64; 3] = [0.0, 1.0 / 3.0, 2.0 / 3.0];

/// A parabola's error over the third difference of the samples.
const ERROR_PER_DIFFERENCE: f64 = 0.22;

/// A piece's relative error may be this many times a step's, within bounds.
const TOLERANCE_FACTOR: f64 = 10.0;
const TOLERANCE_BOUNDS: [f64; 2] = [1e-10, 1e-4];

/// The part of the run that a piece may cover if the signal can have features that no step need resolve.
const LONGEST_UNRESOLVED: f64 = 1e-3;

/// A signal that needs more pieces than these is taken for noise, and is given up.
const MOST_PIECES: f64 = 1e6;
const PIECES_PER_STEP: f64 = 64.0;

/// The relative error that is forgiven in a window that ends with the run.
const ROUNDING: f64 = 1e-12;

/// What a gauge keeps. The result of each window follows these.
#[derive(Clone, Copy)]
pub enum Slot {
    /// The next piece. It begins at infinity when all windows are over.
    From,
    Until,
    /// Infinite once the signal has been given up.
    Pieces,
    Stride,
    /// Window -1 is the instant before the first, from which a jump at its start is seen.
    Window,
    Opened,
    Closes,
    Largest,
    Previous,
    SoFar,
    // For a duration.
    Onset,
    Rest,
    Peak,
}

pub const SLOTS: usize = Slot::Peak as usize + 1;

/// A cell's gauge, within a kernel.
pub struct Gauge<'b> {
    pub b: &'b Builder,
    pub signal: &'b Signal,
    pub memory: Memory,
    /// The index of the first slot, and the distance from one to the next.
    pub first: Term<'b>,
    pub spacing: Term<'b>,
    /// The values of [`Signal::frame`].
    pub frame: [Term<'b>; 4],
    /// The run's.
    pub length: Term<'b>,
}

/// The samples of a piece, and what they are judged by.
pub struct Piece<'b> {
    pub end: Term<'b>,
    pub values: [Term<'b>; 4],
    /// Whether [`Signal::branch`] differs between them.
    pub branches: Term<'b>,
    pub relative_tolerance: Term<'b>,
    pub absolute_tolerance: Term<'b>,
    /// The solver's, so far.
    pub steps: Term<'b>,
}

/// `start + s·(slope + s·bend)` for `s` from 0 to 1.
struct Parabola<'b> {
    from: Term<'b>,
    width: Term<'b>,
    start: Term<'b>,
    slope: Term<'b>,
    bend: Term<'b>,
}

impl<'b> Parabola<'b> {
    /// When it passes `level` in a direction, 1 or -1, with `s` at most `last`.
    fn time_at(&self, level: Term<'b>, direction: Term<'b>, last: Term<'b>) -> Term<'b> {
        let rise = level - self.start;
        let slope_there = direction * (self.bend * rise).fma(4.0, self.slope * self.slope).max(0.0).sqrt();
        // Of the root's two forms, this takes the one without cancellation.
        let agree = (direction * self.slope).ge(0.0);
        let above = agree.select(rise * 2.0, slope_there - self.slope);
        let s = above / agree.select(slope_there + self.slope, self.bend * 2.0);
        s.max(0.0).min(last).fma(self.width, self.from)
    }
}

fn bend_of(x: [Term; 4]) -> Term {
    ((x[3] - x[2]) - (x[1] - x[0])) * 2.25
}

fn is_nan(x: Term) -> Term {
    x.differs(x)
}

impl<'b> Gauge<'b> {
    pub fn get(&self, slot: Slot) -> Term<'b> {
        self.b.load(self.memory, self.first + self.spacing * slot as i64)
    }

    fn set(&self, slot: Slot, value: impl Operand<'b>) {
        self.b.store(self.memory, self.first + self.spacing * slot as i64, value.term(self.b, Type::F64));
    }

    fn keep(&self, window: Term<'b>, result: Term<'b>) {
        self.b.store(self.memory, self.first + self.spacing * (window + SLOTS as i64), result);
    }

    pub fn start(&self) {
        let (b, [_, from, ..]) = (self.b, self.frame);
        b.count(0, self.signal.windows as i64, |window| self.keep(window, b.constant(f64::NAN)));
        let is_later = !from.le(0.0);
        self.set(Slot::From, is_later.select((from.bitcast(Type::I64) - 1).bitcast(Type::F64), 0.0));
        self.set(Slot::Stride, self.length * FIRST_STEP);
        self.set(Slot::Previous, f64::NAN);
        self.open(is_later.select(b.constant(-1.0), 0.0));
        self.plan();
    }

    fn open(&self, window: Term<'b>) {
        let ([_, from, to, period], now) = (self.frame, self.get(Slot::From));
        let closes = window.lt(0.0).select(from, window.fma(period, to));
        let closes = closes.le(self.length * (1.0 + ROUNDING)).select(closes.min(self.length), closes);
        self.set(Slot::Window, window);
        self.set(Slot::Opened, now);
        self.set(Slot::Closes, closes.max(now));
        self.set(Slot::From, window.lt(self.signal.windows as f64).select(now, f64::INFINITY));
        self.set(Slot::Onset, f64::NAN);
        self.set(Slot::Rest, f64::INFINITY);
        self.set(
            Slot::SoFar,
            match self.signal.kind {
                Kind::Peak | Kind::MaxSlope => f64::NEG_INFINITY,
                Kind::Minimum => f64::INFINITY,
                Kind::Integral | Kind::Mean | Kind::Spikes => 0.0,
                Kind::Crossing { .. } | Kind::Duration { .. } | Kind::Final => f64::NAN,
            },
        );
    }

    fn plan(&self) {
        self.set(Slot::Until, (self.get(Slot::From) + self.get(Slot::Stride)).min(self.get(Slot::Closes)));
    }

    /// Takes the samples of the next piece, which the end of the step may have cut short, and plans another.
    pub fn take(&self, piece: &Piece<'b>) {
        let (b, x, stride) = (self.b, piece.values, self.get(Slot::Stride));
        let (width, finest) = (piece.end - self.get(Slot::From), self.length * FINEST_STRIDE);
        let largest = x.iter().fold(self.get(Slot::Largest), |largest, x| x.abs().max(largest));
        let relative = (piece.relative_tolerance * TOLERANCE_FACTOR).max(TOLERANCE_BOUNDS[0]).min(TOLERANCE_BOUNDS[1]);
        let allowed = largest.fma(relative, piece.absolute_tolerance);
        let mut error = (x[1] - x[2]).fma(3.0, x[3] - x[0]).abs() * ERROR_PER_DIFFERENCE;
        if !matches!(self.signal.kind, Kind::Integral | Kind::Mean | Kind::MaxSlope | Kind::Final) {
            // Next to a kink the parabola may turn where the signal does not, so a turn is closed in on too.
            let bend = bend_of(x).abs();
            error = bend.gt((x[3] - x[0]).abs()).select(error.max(bend * 0.25), error);
        }
        let is_rough = error.gt(allowed) | piece.branches;

        let growth = ((allowed / allowed.fma(1e-3, error)).sqrt().sqrt() * 0.8).min(4.0).max(0.25);
        let growth = piece.branches.select(b.constant(0.25), growth);
        let next = growth.ge(1.0).select(stride.max(width * growth), width * growth).max(finest);
        let longest = if self.signal.branch.is_some() { LONGEST_UNRESOLVED } else { 1.0 };
        self.set(Slot::Stride, next.min(self.length * longest));

        b.when(!is_rough | stride.le(finest), || {
            self.absorb(x, width, is_rough, allowed);
            self.set(Slot::Largest, largest.lt(f64::INFINITY).select(largest, 0.0));
            self.set(Slot::From, piece.end);
            b.rarely(piece.end.ge(self.get(Slot::Closes)), || self.close());
        });
        let pieces = self.get(Slot::Pieces) + 1.0;
        self.set(Slot::Pieces, pieces);
        b.rarely(pieces.gt(piece.steps.fma(PIECES_PER_STEP, MOST_PIECES)), || {
            [Slot::Pieces, Slot::From].into_iter().for_each(|slot| self.set(slot, f64::INFINITY));
        });
        self.plan();
    }

    fn close(&self) {
        let (window, so_far) = (self.get(Slot::Window), self.get(Slot::SoFar));
        let span = self.get(Slot::Closes) - self.get(Slot::Opened);
        self.b.when(window.ge(0.0) & span.gt(0.0), || {
            let result = match self.signal.kind {
                Kind::Mean => so_far / span,
                Kind::MaxSlope => so_far.gt(f64::NEG_INFINITY).select(so_far, f64::NAN),
                _ => so_far,
            };
            self.keep(window.convert(Type::I64), result);
        });
        self.open(window + 1.0);
    }

    fn absorb(&self, x: [Term<'b>; 4], width: Term<'b>, is_rough: Term<'b>, allowed: Term<'b>) {
        let (b, so_far, change) = (self.b, self.get(Slot::SoFar), x[3] - x[0]);
        let rises: [_; 3] = std::array::from_fn(|k| x[k + 1] - x[k]);
        let (second, third) = (rises[2] - rises[0], rises[2] + rises[0] - rises[1] * 2.0);
        let bend = is_rough.select(b.constant(0.0), bend_of(x));
        let parabola = Parabola { from: self.get(Slot::From), width, start: x[0], slope: change - bend, bend };

        // A NaN stays.
        let greatest = |so_far: Term<'b>, x: Term<'b>| is_nan(x).select(x, x.max(so_far));
        match self.signal.kind {
            Kind::Final => self.set(Slot::SoFar, x[3]),
            Kind::Peak => self.set(Slot::SoFar, x.into_iter().fold(so_far, greatest)),
            Kind::Minimum => self.set(Slot::SoFar, -x.map(|x| -x).into_iter().fold(-so_far, greatest)),
            Kind::Integral | Kind::Mean => {
                self.set(Slot::SoFar, (x[1] + x[2]).fma(3.0, x[0] + x[3]).fma(width * 0.125, so_far));
            }
            Kind::MaxSlope => b.when(!is_rough & width.gt(0.0), || {
                // A secant is a slope that the signal has. Those at the ends are inferred, which a kink forbids.
                let secant = rises.into_iter().reduce(greatest).expect("there are three");
                let at_ends = (rises[0].max(rises[2]) * 3.0 - rises[1]) * 0.5;
                let is_gentle = third.abs().lt(secant.abs() * 0.01) & second.abs().lt(secant.abs() * 0.2);
                let rise = is_gentle.select(at_ends.max(secant), secant);
                // Rounding, of the values and of their times, must not make a short piece the steepest.
                let noise = (x[0].abs() + rise.abs() * (parabola.from / width)) * (16.0 * f64::EPSILON);
                let slope = rise.equals(0.0).select(rise, (rise - noise) * 3.0 / width);
                b.when(rise.differs(0.0) | width.gt(self.length * FINEST_STRIDE), || {
                    self.set(Slot::SoFar, greatest(so_far, slope));
                });
            }),
            Kind::Crossing { .. } | Kind::Duration { .. } | Kind::Spikes => {
                // Steps meet only within the tolerance, which must not look like a way back over the threshold.
                let previous = self.get(Slot::Previous);
                let first = (x[0] - previous).abs().le(allowed).select(previous, x[0]);
                b.count(0, 2, |k| self.go_to(k.equals(0).select(first, x[3]), &parabola, k.convert(Type::F64)));
            }
        }
    }

    /// Follows the signal one way to `value`: by a jump at the parabola's start if `stretch` is 0, along it if it is 1.
    fn go_to(&self, value: Term<'b>, parabola: &Parabola<'b>, stretch: Term<'b>) {
        let (b, [threshold, ..]) = (self.b, self.frame);
        let (previous, so_far) = (self.get(Slot::Previous), self.get(Slot::SoFar));
        let (rises, falls) = (previous.lt(threshold) & value.ge(threshold), |x| previous.gt(x) & value.le(x));
        self.set(Slot::Previous, value);
        match self.signal.kind {
            Kind::Crossing { upward } => {
                b.rarely(is_nan(so_far) & if upward { rises } else { falls(threshold) }, || {
                    self.set(
                        Slot::SoFar,
                        parabola.time_at(threshold, b.constant(if upward { 1.0 } else { -1.0 }), stretch),
                    );
                })
            }
            Kind::Duration { fraction } => {
                let [onset, rest, peak] = [Slot::Onset, Slot::Rest, Slot::Peak].map(|slot| self.get(slot));
                let (waits, level) = (is_nan(onset), fraction.map_or(threshold, |part| peak - (peak - rest) * part));
                b.rarely(waits & rises | !waits & is_nan(so_far) & falls(level), || {
                    let direction = waits.select(b.constant(1.0), -1.0);
                    let time = parabola.time_at(waits.select(threshold, level), direction, stretch);
                    self.set(Slot::Onset, waits.select(time, onset));
                    self.set(Slot::SoFar, time - onset);
                });
                self.set(Slot::Rest, waits.select(value.min(rest), rest));
                self.set(Slot::Peak, waits.select(value, value.max(peak)));
            }
            _ => self.set(Slot::SoFar, so_far + rises.convert(Type::F64)),
        }
    }
}
