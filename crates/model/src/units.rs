//! Physical units.

use std::collections::BTreeMap;

/// A unit as a model names it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Unit {
    /// Empty when the model gives none.
    pub name: String,
    /// `None` when the name is only a label.
    pub scale: Option<Scale>,
}

/// A multiple of a product of powers of base units.
#[derive(Clone, Debug, PartialEq)]
pub struct Scale {
    /// The factor is `multiplier · 10^decade`, kept apart so that prefixes convert without rounding.
    pub multiplier: f64,
    pub decade: f64,
    /// By the name of an SI base unit (`second`, `metre`, `kilogram`, …) or of a model's own. None is 0.
    pub exponents: BTreeMap<String, f64>,
}

const BASES: [&str; 7] = ["metre", "kilogram", "second", "ampere", "kelvin", "mole", "candela"];

/// Each unit's name, its power of ten, and its exponents of [`BASES`].
const NAMED: &[(&str, i8, [i8; 7])] = &[
    ("ampere", 0, [0, 0, 0, 1, 0, 0, 0]),
    ("becquerel", 0, [0, 0, -1, 0, 0, 0, 0]),
    ("candela", 0, [0, 0, 0, 0, 0, 0, 1]),
    ("coulomb", 0, [0, 0, 1, 1, 0, 0, 0]),
    ("dimensionless", 0, [0, 0, 0, 0, 0, 0, 0]),
    ("farad", 0, [-2, -1, 4, 2, 0, 0, 0]),
    ("gram", -3, [0, 1, 0, 0, 0, 0, 0]),
    ("gray", 0, [2, 0, -2, 0, 0, 0, 0]),
    ("henry", 0, [2, 1, -2, -2, 0, 0, 0]),
    ("hertz", 0, [0, 0, -1, 0, 0, 0, 0]),
    ("joule", 0, [2, 1, -2, 0, 0, 0, 0]),
    ("katal", 0, [0, 0, -1, 0, 0, 1, 0]),
    ("kelvin", 0, [0, 0, 0, 0, 1, 0, 0]),
    ("kilogram", 0, [0, 1, 0, 0, 0, 0, 0]),
    ("liter", -3, [3, 0, 0, 0, 0, 0, 0]),
    ("litre", -3, [3, 0, 0, 0, 0, 0, 0]),
    ("lumen", 0, [0, 0, 0, 0, 0, 0, 1]),
    ("lux", 0, [-2, 0, 0, 0, 0, 0, 1]),
    ("meter", 0, [1, 0, 0, 0, 0, 0, 0]),
    ("metre", 0, [1, 0, 0, 0, 0, 0, 0]),
    ("mole", 0, [0, 0, 0, 0, 0, 1, 0]),
    ("newton", 0, [1, 1, -2, 0, 0, 0, 0]),
    ("ohm", 0, [2, 1, -3, -2, 0, 0, 0]),
    ("pascal", 0, [-1, 1, -2, 0, 0, 0, 0]),
    ("radian", 0, [0, 0, 0, 0, 0, 0, 0]),
    ("second", 0, [0, 0, 1, 0, 0, 0, 0]),
    ("siemens", 0, [-2, -1, 3, 2, 0, 0, 0]),
    ("sievert", 0, [2, 0, -2, 0, 0, 0, 0]),
    ("steradian", 0, [0, 0, 0, 0, 0, 0, 0]),
    ("tesla", 0, [0, 1, -2, -1, 0, 0, 0]),
    ("volt", 0, [2, 1, -3, -1, 0, 0, 0]),
    ("watt", 0, [2, 1, -3, 0, 0, 0, 0]),
    ("weber", 0, [2, 1, -2, -1, 0, 0, 0]),
];

const PREFIXES: &[(&str, i8)] = &[
    ("yotta", 24),
    ("zetta", 21),
    ("exa", 18),
    ("peta", 15),
    ("tera", 12),
    ("giga", 9),
    ("mega", 6),
    ("kilo", 3),
    ("hecto", 2),
    ("deca", 1),
    ("deka", 1),
    ("deci", -1),
    ("centi", -2),
    ("milli", -3),
    ("micro", -6),
    ("nano", -9),
    ("pico", -12),
    ("femto", -15),
    ("atto", -18),
    ("zepto", -21),
    ("yocto", -24),
];

/// The power of ten of an SI prefix that is spelt out, such as `milli`.
pub fn prefix_decade(name: &str) -> Option<f64> {
    PREFIXES.iter().find(|(known, _)| *known == name).map(|&(_, decade)| decade.into())
}

impl Scale {
    /// An SI unit that is spelt out (`volt`), or `gram`, `litre` or `dimensionless`. Not `celsius`, which is no
    /// multiple of the kelvin.
    pub fn named(name: &str) -> Option<Self> {
        let &(_, decade, exponents) = NAMED.iter().find(|(known, ..)| *known == name)?;
        let used = BASES.into_iter().zip(exponents).filter(|&(_, exponent)| exponent != 0);
        let exponents = used.map(|(base, exponent)| (base.to_owned(), exponent.into())).collect();
        Some(Self { multiplier: 1.0, decade: decade.into(), exponents })
    }

    /// The names that [`Scale::named`] knows.
    pub fn names() -> impl Iterator<Item = &'static str> {
        NAMED.iter().map(|&(name, ..)| name)
    }

    pub fn one() -> Self {
        Self { multiplier: 1.0, decade: 0.0, exponents: BTreeMap::new() }
    }

    pub fn base(name: &str) -> Self {
        Self { exponents: [(name.to_owned(), 1.0)].into(), ..Self::one() }
    }

    #[must_use]
    pub fn scaled(self, multiplier: f64, decade: f64) -> Self {
        Self { multiplier: self.multiplier * multiplier, decade: self.decade + decade, ..self }
    }

    #[must_use]
    pub fn power(mut self, exponent: f64) -> Self {
        self.exponents.values_mut().for_each(|own| *own *= exponent);
        self.exponents.retain(|_, own| *own != 0.0);
        Self { multiplier: libm::pow(self.multiplier, exponent), decade: self.decade * exponent, ..self }
    }

    #[must_use]
    pub fn times(mut self, other: &Self) -> Self {
        for (base, exponent) in &other.exponents {
            *self.exponents.entry(base.clone()).or_default() += exponent;
        }
        self.exponents.retain(|_, exponent| exponent.abs() > 1e-9);
        self.scaled(other.multiplier, other.decade)
    }

    /// Expresses `value`, given in this unit, in `target`. `None` if they measure different things.
    pub fn convert(&self, value: f64, target: &Self) -> Option<f64> {
        if !self.clone().times(&target.clone().power(-1.0)).exponents.is_empty() {
            return None;
        }
        // Dividing by 1000 rounds once; multiplying by 0.001 rounds twice.
        let decade = self.decade - target.decade;
        let (value, power) = (value * self.multiplier / target.multiplier, libm::pow(10.0, decade.abs()));
        Some(if decade < 0.0 { value / power } else { value * power })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A product of named units, each to the power of 1 or -1.
    fn ratio(above: &[&str], below: &[&str]) -> Scale {
        let product = |names: &[&str]| names.iter().fold(Scale::one(), |all, n| all.times(&Scale::named(n).unwrap()));
        product(above).times(&product(below).power(-1.0))
    }

    #[test]
    fn derived_units_obey_their_definitions() {
        let definitions: &[(&str, &[&str], &[&str])] = &[
            ("newton", &["kilogram", "metre"], &["second", "second"]),
            ("pascal", &["newton"], &["metre", "meter"]),
            ("joule", &["newton", "metre"], &[]),
            ("watt", &["joule"], &["second"]),
            ("coulomb", &["ampere", "second"], &[]),
            ("volt", &["watt"], &["ampere"]),
            ("farad", &["coulomb"], &["volt"]),
            ("ohm", &["volt"], &["ampere"]),
            ("siemens", &[], &["ohm"]),
            ("weber", &["volt", "second"], &[]),
            ("tesla", &["weber"], &["metre", "metre"]),
            ("henry", &["weber"], &["ampere"]),
            ("lux", &["candela", "steradian"], &["metre", "metre"]),
            ("gray", &["joule"], &["kilogram"]),
            ("katal", &["mole", "hertz"], &[]),
        ];
        for (name, above, below) in definitions {
            assert_eq!(ratio(&[name], &[]).convert(1.0, &ratio(above, below)), Some(1.0), "{name}");
        }
    }

    #[test]
    fn prefixes_convert_with_one_rounding() {
        let millivolt = ratio(&["volt"], &[]).scaled(1.0, prefix_decade("milli").unwrap());
        assert_eq!(millivolt.convert(9.0, &ratio(&["volt"], &[])), Some(0.009));
        assert_eq!(ratio(&["gram"], &["litre"]).convert(2.0, &ratio(&["kilogram"], &["metre"; 3])), Some(2.0));
        assert_eq!(millivolt.convert(1.0, &ratio(&["ampere"], &[])), None);
    }
}
