//! Compares the fast division and square root with the full ones, on operands that the device makes up itself.

use blastema_device::{BufferId, BufferRole, BufferSpec, Device, KernelId, Launch, Queue};
use blastema_kernel::{AtomicOp, Builder, Kernel, Term, Type};

const MANTISSA: i64 = (1 << 52) - 1;
const ONE: i64 = 1023 << 52;
const SIGN: i64 = i64::MIN;

type Operands = for<'b> fn(&mut Random<'b>) -> [Term<'b>; 2];

const FAMILIES: [(&str, Operands); 7] = [
    ("any bits", |random| [random.bits().bitcast(Type::F64), random.bits().bitcast(Type::F64)]),
    ("ordinary", |random| [random.bits(), random.bits()].map(|bits| random.scale(unit(bits), 200))),
    ("beside a midpoint", |random| beside_midpoint(random).map(|x| random.scale(x, 200))),
    ("beside a midpoint, any size", |random| beside_midpoint(random).map(|x| random.scale(x, 1022))),
    ("beside a power of two", |random| [edge(random), edge(random)].map(|bits| random.scale(unit(bits), 200))),
    ("at the ends of the range", |random| [extreme(random), extreme(random)]),
    ("beside a midpoint's square", |random| [square_beside_midpoint(random), square_beside_midpoint(random)]),
];

/// The SplitMix64 sequence.
struct Random<'b>(Term<'b>);

impl<'b> Random<'b> {
    fn bits(&mut self) -> Term<'b> {
        self.0 = self.0 + 0x9e37_79b9_7f4a_7c15_u64 as i64;
        let x = (self.0 ^ (self.0 >> 30)) * 0xbf58_476d_1ce4_e5b9_u64 as i64;
        let x = (x ^ (x >> 27)) * 0x94d0_49bb_1331_11eb_u64 as i64;
        x ^ (x >> 31)
    }

    fn below(&mut self, bound: i64) -> Term<'b> {
        (self.bits() >> 1) % bound
    }

    /// `x` times a power of two up to `reach` either way, and a sign.
    fn scale(&mut self, x: Term<'b>, reach: i64) -> Term<'b> {
        x * (((self.below(2 * reach) + (1023 - reach)) << 52) | (self.bits() & SIGN)).bitcast(Type::F64)
    }
}

/// The number in [1, 2) with this mantissa.
fn unit(bits: Term) -> Term {
    ((bits & MANTISSA) | ONE).bitcast(Type::F64)
}

/// A mantissa whose leading bits, of any number, are all zeros or all ones.
fn edge<'b>(random: &mut Random<'b>) -> Term<'b> {
    (random.bits() >> (random.below(52) + 12)) ^ -random.below(2)
}

/// Zeros, subnormals, infinities, NaNs, and the sizes where the fast division gives up.
fn extreme<'b>(random: &mut Random<'b>) -> Term<'b> {
    let centres = [0_u64, 0, 54, 969, 1023, 1075, 1992, 2040].map(f64::from_bits);
    let centre = random.0.builder.lookup(&centres, random.bits()).bitcast(Type::I64);
    let exponent = (centre + random.below(13) - 5).max(0);
    ((exponent << 52) | (edge(random) & MANTISSA) | (random.bits() & SIGN)).bitcast(Type::F64)
}

/// The hardest operands to round. With the divisor as an odd integer B and a midpoint as an odd integer M, the
/// product B·M is within 7 of a multiple of 2^54 or 2^53, and that multiple is the numerator.
fn beside_midpoint<'b>(random: &mut Random<'b>) -> [Term<'b>; 2] {
    let mantissa = random.below(2).equals(0).select(random.bits(), edge(random));
    let divisor = (mantissa & MANTISSA) | ((1 << 52) + 1);
    // Each Newton step doubles the number of right bits in the inverse modulo 2^64.
    let inverse = (0..5).fold(divisor, |inverse, _| inverse * (-(divisor * inverse) + 2));
    let below_midpoint = unit((inverse * (random.below(8) * 2 - 7)) >> 1);
    let divisor = unit(divisor);
    [divisor.fma(below_midpoint, divisor * (f64::EPSILON / 2.0)), divisor]
}

/// The hardest operands for a square root: those nearest to M², for an odd M whose square is within 1,024 of a
/// multiple of 2^54.
fn square_beside_midpoint<'b>(random: &mut Random<'b>) -> Term<'b> {
    let residue = random.below(256) * 8 - 1023;
    // Each step makes one more bit of the square right.
    let (b, root) = (residue.builder, residue.builder.local_from(residue.like(1)));
    b.count(3, 54, |bit| {
        let so_far = b.get(root);
        b.set(root, so_far + ((((so_far * so_far - residue) >> bit) & 1) << (bit - 1)));
    });
    let root = b.get(root);
    let below_midpoint = unit(random.below(2).equals(0).select(root, -root) >> 1);
    let power_of_four = ((random.below(900) * 2 + 123) << 52).bitcast(Type::F64);
    below_midpoint * (below_midpoint + f64::EPSILON) * power_of_four
}

/// Its buffer takes the number of wrong results, the last item with one, the operands of a chosen item if it is
/// wrong, and a 1 if that item ran.
fn kernel(name: &str, operands: Operands) -> Kernel {
    let b = Builder::new(name);
    let (report, chosen) = (b.buffer(Type::I64), b.argument(Type::I64));
    let [x, y] = operands(&mut Random(b.item() * 0x2545_f491_4f6c_dd1d));
    b.when(b.item().equals(chosen), || b.store(report, 4, 1));
    let mut pairs = vec![(x, y)];
    pairs.extend([1.0, -0.3, 9.9e14, 2e-290, 1e300, -0.0].map(|known| (b.constant(known), y)));
    pairs.extend([3.0, -(2.0 - f64::EPSILON)].map(|known| (x, b.constant(known))));
    pairs.extend([0.7, 1e-300, 1e308, 1e-310, 0.0].map(|known| (x, b.parameter(known))));
    let divisions = pairs.into_iter().map(|(numerator, divisor)| (numerator, Some(divisor)));
    for (operand, divisor) in divisions.chain([(x, None), (y.abs(), None)]) {
        let compute = || divisor.map_or_else(|| operand.sqrt(), |divisor| operand / divisor);
        // An attempt each, so that one's fallback cannot hide another's fault.
        let result = b.local(Type::F64);
        b.attempt(|| b.set(result, compute()));
        let (fast, full) = (b.get(result), compute());
        let differ = fast.bitcast(Type::I64).differs(full.bitcast(Type::I64));
        b.when(differ & (fast.equals(fast) | full.equals(full)), || {
            b.atomic(AtomicOp::Add, report, 0, 1);
            b.atomic(AtomicOp::Max, report, 1, b.item());
            b.when(b.item().equals(chosen), || {
                b.store(report, 2, operand.bitcast(Type::I64));
                b.store(report, 3, divisor.unwrap_or(operand).bitcast(Type::I64));
            });
        });
    }
    b.finish()
}

pub fn kernels() -> Vec<Kernel> {
    FAMILIES.map(|(name, operands)| kernel(name, operands)).to_vec()
}

/// Tries `items` pairs of each family in every form of the operations, and describes the families that fail.
pub fn check(device: &mut dyn Device, items: u64) -> Vec<String> {
    device.load(KernelId(0), &kernels()).unwrap();
    let mut run = |kernel, chosen: i64| {
        let (id, mut report) = (BufferId(0), [0_i64; 5]);
        device.allocate(id, BufferSpec { element: Type::I64, length: 5, role: BufferRole::State }).unwrap();
        let launch = Launch { kernel, items, buffers: vec![id], arguments: vec![chosen.into()], steps: 0..0 };
        device.launch(Queue::MAIN, &launch).unwrap();
        device.read(Queue::MAIN, id.at(0), bytemuck::cast_slice_mut(&mut report)).unwrap();
        device.free(id).unwrap();
        report
    };
    let mut failures = vec![];
    for (index, (name, _)) in (0..).zip(FAMILIES) {
        let [wrong, last, .., ran] = run(KernelId(index), items as i64 - 1);
        if ran != 1 {
            failures.push(format!("{name}: the last item did not run"));
        }
        if wrong > 0 {
            let [_, _, numerator, divisor, _] = run(KernelId(index), last);
            failures.push(format!("{name}: {wrong} wrong results, as from {numerator:#018x} and {divisor:#018x}"));
        }
    }
    failures
}
