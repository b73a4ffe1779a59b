//! Names and units as a reader expects to see them.

use blastema_formats::table::title_with_unit;
use blastema_picture::{Axis, number};
use blastema_results::Heading;

const PREFIXES: [(&str, &str); 8] = [
    ("", ""),
    ("kilo", "k"),
    ("centi", "c"),
    ("milli", "m"),
    ("micro", "µ"),
    ("nano", "n"),
    ("pico", "p"),
    ("femto", "f"),
];
const UNITS: [(&str, &str); 16] = [
    ("second", "s"),
    ("volt", "V"),
    ("ampere", "A"),
    ("siemens", "S"),
    ("farad", "F"),
    ("coulomb", "C"),
    ("molar", "M"),
    ("mole", "mol"),
    ("litre", "L"),
    ("liter", "L"),
    ("metre", "m"),
    ("meter", "m"),
    ("gram", "g"),
    ("kelvin", "K"),
    ("joule", "J"),
    ("pascal", "Pa"),
];

pub(super) fn axis(heading: &Heading) -> Axis {
    Axis::new(&heading.name, symbol(&heading.unit))
}

pub(super) fn titled(heading: &Heading) -> String {
    title_with_unit(&heading.name, &symbol(&heading.unit))
}

pub(super) fn quantity(value: f64, digits: usize, unit: &str) -> String {
    format!("{} {}", number(value, digits), symbol(unit)).trim_end().into()
}

pub(super) fn is_time(unit: &str) -> bool {
    ["s", "ms", "µs"].contains(&symbol(unit).as_str())
}

pub(super) fn is_voltage(unit: &str) -> bool {
    millivolts(unit).is_some()
}

/// How many there are in the unit.
pub(super) fn millivolts(unit: &str) -> Option<f64> {
    match symbol(unit).as_str() {
        "V" => Some(1000.0),
        "mV" => Some(1.0),
        _ => None,
    }
}

/// `µA/cm²` for `microA_per_cm2`. A name with any unknown word stays as it is.
fn symbol(unit: &str) -> String {
    if ["dimensionless", "1"].contains(&unit) {
        return String::new();
    }
    let words: Vec<_> = unit.split('_').collect();
    let product = |(position, words): (usize, &[&str])| {
        let factors = words.iter().map(|word| factor(word)).collect::<Option<Vec<_>>>()?;
        Some(match factors.len() {
            0 => (position == 0).then_some("1")?.to_owned(),
            2.. if position > 0 => format!("({})", factors.join(" ")),
            _ => factors.join(" "),
        })
    };
    let parts: Option<Vec<_>> = words.split(|word| *word == "per").enumerate().map(product).collect();
    parts.map_or_else(|| unit.into(), |parts| parts.join("/"))
}

fn factor(word: &str) -> Option<String> {
    let raised =
        [('2', "²"), ('3', "³")].into_iter().find_map(|(digit, power)| Some((word.strip_suffix(digit)?, power)));
    let (word, power) = raised.unwrap_or((word, ""));
    PREFIXES.iter().find_map(|&(long, short)| {
        let spellings = [long, short, if short == "µ" { "u" } else { short }];
        let rests = spellings.into_iter().filter_map(|prefix| word.strip_prefix(prefix));
        let known = |rest| UNITS.iter().find(|(name, symbol)| rest == *name || rest == *symbol);
        rests.filter_map(known).next().map(|(_, symbol)| format!("{short}{symbol}{power}"))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn units_become_symbols() {
        let units =
            ["millivolt", "microA_per_cm2", "uA_per_uF", "per_mV_ms", "mM", "mole", "dimensionless", "flux_units", ""];
        assert_eq!(units.map(super::symbol), ["mV", "µA/cm²", "µA/µF", "1/(mV ms)", "mM", "mol", "", "flux_units", ""]);
    }
}
