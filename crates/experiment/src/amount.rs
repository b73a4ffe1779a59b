//! Numbers with units, as people type them: `2 ms`, `-20 mV`, `0.1 mm^2/ms`.

use std::str::FromStr;

use blastema_diagnostics::Problem;
use blastema_model::{Scale, Unit, prefix_decade};

/// What word processors make of a hyphen.
pub(crate) const MINUS_SIGNS: [char; 2] = ['−', '–'];

/// A finite number, in the model's own units unless it carries one.
#[derive(Clone, Debug, PartialEq)]
pub struct Amount {
    pub number: f64,
    /// As written. It is read only when it is converted, because it may be a name that only the model knows.
    pub unit: Option<String>,
}

impl From<f64> for Amount {
    fn from(number: f64) -> Self {
        Self { number, unit: None }
    }
}

impl FromStr for Amount {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let text = text.trim().replace(MINUS_SIGNS, "-");
        let sign = usize::from(text.starts_with(['-', '+']));
        let (digits, unit) = text.split_at(sign + number_length(&text[sign..]));
        let number = digits.parse::<f64>().ok().filter(|number| number.is_finite());
        let unit = unit.trim();
        let begins_well = unit.starts_with(|c: char| c.is_alphabetic() || c == '/') || unit.starts_with("1/");
        match number {
            Some(number) if unit.is_empty() => Ok(number.into()),
            Some(number) if begins_well => Ok(Self { number, unit: Some(unit.to_owned()) }),
            _ => Err(Problem::new(format!("`{text}` is not a finite number, with or without a unit"))
                .help("write it like `0.5` or `0.5 ms`")),
        }
    }
}

impl Amount {
    /// The number in `target`.
    pub(crate) fn in_unit(&self, target: &Unit) -> Result<f64, Problem> {
        let Some(written) = self.unit.as_ref().filter(|written| **written != target.name) else {
            return Ok(self.number);
        };
        let scale = scale_of(written)?;
        let Some(wanted) = &target.scale else {
            let reason = match target.name.as_str() {
                "" => "the model gives no unit for this".to_owned(),
                name => format!("the model does not define its unit `{name}`"),
            };
            return Err(Problem::new(format!("cannot convert from `{written}`: {reason}"))
                .help("write a bare number, in the model's own units"));
        };
        match scale.convert(self.number, wanted) {
            Some(number) if number.is_finite() => Ok(number),
            Some(_) => Err(Problem::new(format!("the value is too large to express in `{}`", target.name))),
            None => Err(Problem::new(format!("`{written}` cannot be converted to `{}`", target.name))),
        }
    }
}

/// The bytes of the unsigned decimal number that `text` begins with.
pub(crate) fn number_length(text: &str) -> usize {
    let mantissa = text.bytes().take_while(|byte| byte.is_ascii_digit() || *byte == b'.').count();
    let Some(exponent) = text[mantissa..].strip_prefix(['e', 'E']).filter(|_| mantissa > 0) else { return mantissa };
    let unsigned = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
    match unsigned.bytes().take_while(u8::is_ascii_digit).count() {
        0 => mantissa,
        digits => text.len() - unsigned.len() + digits,
    }
}

pub(crate) fn millimetres(power: u8) -> Unit {
    let name = if power == 1 { "mm".to_owned() } else { format!("mm^{power}") };
    Unit { name, scale: Some(Scale::base("metre").scaled(1.0, -3.0).power(power.into())) }
}

pub(crate) fn per(numerator: &Unit, denominator: &Unit) -> Unit {
    if numerator.name.is_empty() || denominator.name.is_empty() {
        return Unit::default();
    }
    let scales = numerator.scale.clone().zip(denominator.scale.clone());
    Unit {
        name: format!("{}/{}", numerator.name, denominator.name),
        scale: scales.map(|(above, below)| above.times(&below.power(-1.0))),
    }
}

const SYMBOLS: [(&str, &str); 21] = [
    ("s", "second"),
    ("sec", "second"),
    ("m", "metre"),
    ("g", "gram"),
    ("A", "ampere"),
    ("K", "kelvin"),
    ("mol", "mole"),
    ("V", "volt"),
    ("S", "siemens"),
    ("F", "farad"),
    ("C", "coulomb"),
    ("Ohm", "ohm"),
    ("\u{3a9}", "ohm"),
    ("\u{2126}", "ohm"),
    ("Hz", "hertz"),
    ("J", "joule"),
    ("N", "newton"),
    ("W", "watt"),
    ("Pa", "pascal"),
    ("L", "litre"),
    ("l", "litre"),
];

const PREFIXES: [(char, f64); 13] = [
    ('a', -18.0),
    ('f', -15.0),
    ('p', -12.0),
    ('n', -9.0),
    ('u', -6.0),
    ('\u{b5}', -6.0),
    ('\u{3bc}', -6.0),
    ('m', -3.0),
    ('c', -2.0),
    ('d', -1.0),
    ('k', 3.0),
    ('M', 6.0),
    ('G', 9.0),
];

fn unprefixed(word: &str) -> Option<Scale> {
    let seconds = |count| Some(Scale::base("second").scaled(count, 0.0));
    match word {
        "M" | "molar" => Some(Scale::named("mole")?.times(&Scale::named("litre")?.power(-1.0))),
        "min" | "minute" => seconds(60.0),
        "h" | "hour" => seconds(3600.0),
        "day" => seconds(86400.0),
        "mmHg" => Some(Scale::named("pascal")?.scaled(133.322_387_415, 0.0)),
        _ => Scale::named(SYMBOLS.iter().find(|(symbol, _)| *symbol == word).map_or(word, |(_, name)| name)),
    }
}

/// A symbol or a name, with or without a prefix: `mV`, `millivolt`, `milliseconds`.
pub(crate) fn unit_word(word: &str) -> Option<Scale> {
    let singular = |word: &str| {
        let short = PREFIXES.iter().filter_map(|(prefix, decade)| Some((word.strip_prefix(*prefix)?, *decade)));
        let long = (3..=5).filter_map(|end| Some((word.get(end..)?, prefix_decade(word.get(..end)?)?)));
        let mut readings = std::iter::once((word, 0.0)).chain(short).chain(long);
        readings.find_map(|(rest, decade)| Some(unprefixed(rest)?.scaled(1.0, decade)))
    };
    // Only names take a plural: `mVs` is not millivolts.
    let is_name = |word: &&str| word.len() > 2 && word.bytes().all(|byte| byte.is_ascii_lowercase());
    singular(word).or_else(|| singular(word.strip_suffix('s').filter(is_name)?))
}

/// Reads a product of powers, in which `/` divides by the one factor or bracket that follows it.
pub(crate) fn scale_of(written: &str) -> Result<Scale, Problem> {
    let text = written.replace('²', "^2").replace('³', "^3").replace("⁻¹", "^-1").replace("**", "^");
    let malformed = || Problem::new(format!("`{written}` is not a unit")).help("write it like `mV` or `uA/cm^2`");
    let (mut product, mut divide) = (Scale::one(), false);
    let mut enclosing = Vec::new();
    let mut rest = if text.starts_with("1/") { &text[1..] } else { &text };
    let mut awaits_factor = false;
    while let Some(first) = rest.chars().next() {
        let letters = rest.find(|c: char| !c.is_alphabetic()).unwrap_or(rest.len());
        let (token, after) = rest.split_at(letters.max(first.len_utf8()));
        rest = after;
        let factor = match first {
            _ if first.is_whitespace() => continue,
            '*' | '·' | '.' | '/' if !awaits_factor => {
                (divide, awaits_factor) = (first == '/', true);
                continue;
            }
            '(' => {
                enclosing.push((std::mem::replace(&mut product, Scale::one()), std::mem::take(&mut divide)));
                awaits_factor = true;
                continue;
            }
            ')' if !awaits_factor => {
                let (outer, outer_divides) = enclosing.pop().ok_or_else(malformed)?;
                divide = outer_divides;
                std::mem::replace(&mut product, outer)
            }
            _ if letters > 0 => unit_word(token).ok_or_else(|| {
                Problem::new(format!("there is no unit `{token}`")).help("units are case-sensitive, as in `mV` or `mM`")
            })?,
            _ => return Err(malformed()),
        };
        let signed = rest.strip_prefix('^').unwrap_or(rest);
        let after = signed.strip_prefix('-').unwrap_or(signed).trim_start_matches(|c: char| c.is_ascii_digit());
        let exponent = match &signed[..signed.len() - after.len()] {
            "" if signed.len() == rest.len() => 1,
            digits => digits.parse::<i8>().map_err(|_| malformed())?,
        };
        rest = after;
        product = product.times(&factor.power(f64::from(exponent) * if divide { -1.0 } else { 1.0 }));
        (divide, awaits_factor) = (false, false);
    }
    if awaits_factor || !enclosing.is_empty() { Err(malformed()) } else { Ok(product) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn convert(text: &str, target: &str) -> Result<f64, Problem> {
        text.parse::<Amount>()?.in_unit(&Unit { name: "own".into(), scale: Some(scale_of(target).unwrap()) })
    }

    #[test]
    fn converts_by_powers_of_ten_without_extra_rounding() {
        for (text, target, expected) in [
            ("2 ms", "s", 0.002),
            ("2ms", "millisecond", 2.0),
            ("3 seconds", "ms", 3000.0),
            ("−20 mV", "V", -0.02),
            ("10 µs", "ms", 0.01),
            ("10 μs", "ms", 0.01),
            ("1e1 us", "ms", 0.01),
            ("0.1 mm^2/ms", "mm2/s", 100.0),
            ("1 cm²/s", "mm**2 ms^-1", 0.1),
            ("5 uM", "mmol/L", 0.005),
            ("1 mM", "mol/m^3", 1.0),
            ("2 min", "s", 120.0),
            ("4 /ms", "Hz", 4000.0),
            ("4 1/ms", "kHz", 4.0),
            ("8 J/(mol*K)", "J/kmol/K", 8000.0),
            ("7 uA/uF", "mV/ms", 7.0),
            ("1 MOhm", "kΩ", 1000.0),
            ("3", "mV", 3.0),
            ("3 own", "mV", 3.0),
        ] {
            assert_eq!(convert(text, target), Ok(expected), "{text} in {target}");
        }
    }

    #[test]
    fn refuses_what_it_cannot_convert() {
        for text in
            ["2 mV", "2 mS", "2 sek", "1,5 ms", "1 000", "ms", "inf", "1e999", "2 ms/", "2 ms^", "2 (ms", "2 ms)"]
        {
            assert!(convert(text, "s").is_err(), "{text}");
        }
        let unknown = "2 ms".parse::<Amount>().unwrap().in_unit(&Unit::default());
        assert!(unknown.unwrap_err().message.contains("no unit"));
    }
}
