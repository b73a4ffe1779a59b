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

impl Scale {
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
