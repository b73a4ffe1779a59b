//! Axes: their ranges, their ticks, and the numbers on them.

/// Values beyond this are drawn at it, so that differences stay finite.
const LARGEST: f64 = 1e300;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Axis {
    pub label: String,
    pub unit: String,
    pub scale: Scale,
    /// Without it, the data's range and a margin.
    pub range: Option<[f64; 2]>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Scale {
    #[default]
    Linear,
    /// Linear, with ticks at whole numbers.
    Whole,
    /// Numbers that are not positive are gaps.
    Log,
    /// The names of the places 0, 1, 2 and so on.
    Names(Vec<String>),
}

impl Axis {
    pub fn new(label: impl Into<String>, unit: impl Into<String>) -> Self {
        Self { label: label.into(), unit: unit.into(), ..Self::default() }
    }

    pub fn scaled(self, scale: Scale) -> Self {
        Self { scale, ..self }
    }

    pub fn over(self, range: Option<[f64; 2]>) -> Self {
        Self { range, ..self }
    }
}

/// The least and the greatest of the finite numbers seen, if any.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Extent(pub Option<[f64; 2]>);

impl Extent {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let mut extent = Self::default();
        values.into_iter().for_each(|value| extent.add(value));
        extent
    }

    pub fn add(&mut self, value: f64) {
        if value.is_finite() {
            let [low, high] = self.0.unwrap_or([value; 2]);
            self.0 = Some([low.min(value), high.max(value)]);
        }
    }
}

/// The least of 1, 2 or 5 times a power of ten that is no less than `least`.
pub fn round_step(least: f64) -> f64 {
    let power = 10f64.powi(least.log10().floor() as i32);
    [1.0, 2.0, 5.0].map(|factor| factor * power).into_iter().find(|step| *step >= least * 0.999).unwrap_or(10.0 * power)
}

/// Rounded to so many significant digits, for people to read.
pub fn number(value: f64, digits: usize) -> String {
    let scientific = format!("{value:.*e}", digits.max(1) - 1);
    let text = match scientific.split_once('e').map(|(mantissa, exponent)| (mantissa, exponent.parse())) {
        Some((mantissa, Ok(exponent))) if !(-4..9).contains(&exponent) => {
            format!("{}×{}", mantissa.parse().unwrap_or(value), power_of_ten(exponent))
        }
        _ => (scientific.parse().unwrap_or(value) + 0.0).to_string(),
    };
    text.replace('-', "−")
}

fn power_of_ten(exponent: i32) -> String {
    let raised = |digit: char| digit.to_digit(10).and_then(|digit| "⁰¹²³⁴⁵⁶⁷⁸⁹".chars().nth(digit as usize));
    "10".chars().chain(exponent.to_string().chars().map(|digit| raised(digit).unwrap_or('⁻'))).collect()
}

/// An axis with its range settled.
pub(crate) struct Ruler<'a> {
    axis: &'a Axis,
    /// Logarithms on a log scale.
    low: f64,
    high: f64,
}

pub(crate) struct Ticks {
    /// Each with its share of the way along. Minor ticks have no text.
    pub marks: Vec<(f64, String)>,
    /// With the unit, and the power of ten that the ticks leave out.
    pub label: String,
}

impl<'a> Ruler<'a> {
    /// `margins` are the shares of the data's range to add below and above it.
    pub fn new(axis: &'a Axis, data: Extent, margins: [f64; 2]) -> Self {
        let blank = Self { axis, low: 0.0, high: 1.0 };
        let straight = |[low, high]: [f64; 2]| {
            Some([blank.straighten(low), blank.straighten(high)]).filter(|[low, high]| low <= high)
        };
        let [low, high] = match (axis.range.and_then(straight), data.0.and_then(straight), &axis.scale) {
            (Some(range), ..) => range,
            (_, _, Scale::Names(names)) => [-0.6, names.len() as f64 - 0.4],
            (_, Some([low, high]), _) => [low - margins[0] * (high - low), high + margins[1] * (high - low)],
            _ => return blank,
        };
        let magnitude = low.abs().max(high.abs());
        if high - low > (1e-12 * magnitude).max(1.0 / LARGEST) {
            return Self { axis, low, high };
        }
        let reach = if magnitude > 1e3 / LARGEST && axis.scale == Scale::Linear { 0.05 * magnitude } else { 0.5 };
        let reach = reach.max(1e-9 * magnitude);
        Self { axis, low: low - reach, high: high + reach }
    }

    fn straighten(&self, value: f64) -> f64 {
        let value = if self.axis.scale == Scale::Log { value.log10() } else { value };
        if value.is_finite() { value.clamp(-LARGEST, LARGEST) } else { f64::NAN }
    }

    pub fn span(&self) -> f64 {
        self.high - self.low
    }

    /// From 0 at the start to 1 at the end; NaN for a gap.
    pub fn share(&self, value: f64) -> f64 {
        ((self.straighten(value) - self.low) / self.span()).clamp(-100.0, 100.0)
    }

    /// With about `most` numbers, or up to `most_names` names.
    pub fn ticks(&self, most: f64, most_names: f64) -> Ticks {
        let (marks, exponent) = match &self.axis.scale {
            Scale::Names(names) => {
                let named =
                    names.iter().enumerate().step_by((names.len() as f64 / most_names).ceil().max(1.0) as usize);
                (named.map(|(place, name)| (place as f64, name.clone())).collect(), 0)
            }
            Scale::Log if self.span() >= 1.0 => (self.decades(most), 0),
            Scale::Log => even([self.low, self.high].map(|end| 10f64.powf(end).min(LARGEST)), most, false),
            scale => even([self.low, self.high], most, *scale == Scale::Whole),
        };
        let marks = marks.into_iter().map(|(value, text)| (self.share(value), text));
        let factor = if exponent == 0 { String::new() } else { power_of_ten(exponent) };
        let unit = format!("{factor} {}", self.axis.unit);
        let label = match unit.trim() {
            "" => self.axis.label.clone(),
            unit => format!("{} ({unit})", self.axis.label),
        };
        Ticks { marks: marks.filter(|(share, _)| (-1e-6..=1.000_001).contains(share)).collect(), label }
    }

    fn decades(&self, most: f64) -> Vec<(f64, String)> {
        let stride = (self.span() / most).ceil().max(1.0) as i32;
        let plain = self.low >= -4.0 && self.high <= 6.0;
        let mut marks = Vec::new();
        for exponent in (self.low.floor() as i32..=self.high.ceil() as i32).filter(|exponent| exponent % stride == 0) {
            let power = 10f64.powi(exponent);
            marks.push((power, if plain { number(power, 1) } else { power_of_ten(exponent) }));
            for digit in (2..10).filter(|_| stride == 1) {
                let (value, named) = (f64::from(digit) * power, plain && self.span() < 2.0 && [2, 5].contains(&digit));
                marks.push((value, if named { number(value, 1) } else { String::new() }));
            }
        }
        marks
    }
}

/// Round numbers at equal distances, and the power of ten that their texts leave out.
fn even([low, high]: [f64; 2], most: f64, whole: bool) -> (Vec<(f64, String)>, i32) {
    let step = round_step((high - low) / most.max(3.0)).max(if whole { 1.0 } else { f64::MIN_POSITIVE });
    let order = low.abs().max(high.abs()).log10().floor() as i32;
    let exponent = if (-2..5).contains(&order) { 0 } else { 3 * (order + i32::from(order < 0)).div_euclid(3) };
    let shown_step = step / 10f64.powi(exponent);
    let decimals = (-shown_step.log10() - 1e-6).ceil().clamp(0.0, 17.0) as usize;
    let multiples = (low / step - 1e-9).ceil() as i64..=(high / step + 1e-9).floor() as i64;
    let text = |multiple: i64| format!("{:.decimals$}", multiple as f64 * shown_step).replace('-', "−");
    (multiples.take(1000).map(|multiple| (multiple as f64 * step, text(multiple))).collect(), exponent)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ticks(scale: Scale, range: [f64; 2]) -> String {
        let axis = Axis::new("c", "mM").scaled(scale);
        let Ticks { marks, label } = Ruler::new(&axis, Extent(Some(range)), [0.0; 2]).ticks(5.0, 5.0);
        let texts: Vec<_> = marks.into_iter().map(|(_, text)| text).filter(|text| !text.is_empty()).collect();
        format!("{label}: {}", texts.join(" "))
    }

    #[test]
    fn ticks_are_round_and_distinct() {
        assert_eq!(ticks(Scale::Linear, [-84.0, 41.0]), "c (mM): −50 0");
        assert_eq!(ticks(Scale::Linear, [0.0, 0.6]), "c (mM): 0.0 0.2 0.4 0.6");
        assert_eq!(ticks(Scale::Linear, [1e-4, 6.5e-3]), "c (10⁻³ mM): 2 4 6");
        assert_eq!(ticks(Scale::Linear, [0.0, 1e6]), "c (10⁶ mM): 0.0 0.2 0.4 0.6 0.8 1.0");
        assert_eq!(ticks(Scale::Linear, [140.0, 140.000_03]), "c (mM): 140.00000 140.00001 140.00002 140.00003");
        assert_eq!(ticks(Scale::Linear, [5.0, 5.0]), "c (mM): 4.8 4.9 5.0 5.1 5.2");
        assert_eq!(ticks(Scale::Whole, [0.0, 2.0]), "c (mM): 0 1 2");
        assert_eq!(ticks(Scale::Log, [0.01, 100.0]), "c (mM): 0.01 0.1 1 10 100");
        assert_eq!(ticks(Scale::Log, [1e-9, 1.0]), "c (mM): 10⁻⁸ 10⁻⁶ 10⁻⁴ 10⁻² 10⁰");
    }

    #[test]
    fn numbers_are_rounded_for_reading() {
        let shown = [0.30000000000000004, -84.567_89, 123_456.0, 1.5e-7, -0.0, f64::NAN].map(|value| number(value, 4));
        assert_eq!(shown, ["0.3", "−84.57", "123500", "1.5×10⁻⁷", "0", "NaN"]);
    }
}
