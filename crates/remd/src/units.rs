//! The two systems of units, and the units that a quantity may be written in.

use blastema_diagnostics::Problem;
use blastema_experiment::Amount;

/// In kJ/(mol·K).
const GAS_CONSTANT: f64 = 0.008_314_462_618_153_24;
/// In kJ/mol.
const ELECTRONVOLT: f64 = 96.485_332_123_310_02;
/// In g/cm³.
const DALTON_PER_CUBIC_ANGSTROM: f64 = 1.660_539_068_92;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Units {
    /// Boltzmann's constant is 1.
    #[default]
    Reduced,
    /// Å, ps, u, K and kJ/mol.
    Physical,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Dimension {
    Number,
    Length,
    InverseLength,
    Time,
    Energy,
    Temperature,
    Mass,
    /// Atoms per volume, for atoms of this mean mass.
    Density(f64),
}

impl Units {
    pub fn name(self) -> &'static str {
        if self == Self::Reduced { "reduced" } else { "physical" }
    }

    pub fn boltzmann(self) -> f64 {
        if self == Self::Reduced { 1.0 } else { GAS_CONSTANT }
    }

    /// The unit of mass in energy·time²/length².
    pub(crate) fn mass(self) -> f64 {
        if self == Self::Reduced { 1.0 } else { 0.01 }
    }

    pub(crate) fn convert(self, amount: &Amount, dimension: Dimension) -> Result<f64, Problem> {
        let Some(unit) = &amount.unit else { return Ok(amount.number) };
        if self == Self::Reduced {
            return Err(Problem::new(format!("a run in reduced units takes bare numbers, not `{unit}`"))
                .help("put `units = \"physical\"` at the top of the file"));
        }
        let known = match dimension {
            Dimension::Number => return Err(Problem::new(format!("expected a bare number, without `{unit}`"))),
            Dimension::Length => vec![("A", 1.0), ("Å", 1.0), ("angstrom", 1.0), ("nm", 10.0), ("pm", 0.01)],
            Dimension::InverseLength => vec![("/A", 1.0), ("/Å", 1.0), ("/angstrom", 1.0), ("/nm", 0.1)],
            Dimension::Time => vec![("fs", 1e-3), ("ps", 1.0), ("ns", 1e3)],
            Dimension::Temperature => vec![("K", 1.0)],
            Dimension::Mass => vec![("u", 1.0), ("Da", 1.0), ("g/mol", 1.0)],
            Dimension::Energy => vec![
                ("kJ/mol", 1.0),
                ("kcal/mol", 4.184),
                ("eV", ELECTRONVOLT),
                ("meV", ELECTRONVOLT / 1e3),
                ("K", GAS_CONSTANT),
            ],
            Dimension::Density(mass) => {
                let gram = self.mass() / (mass * DALTON_PER_CUBIC_ANGSTROM);
                vec![("/A^3", 1.0), ("/Å^3", 1.0), ("/nm^3", 1e-3), ("g/cm^3", gram), ("kg/m^3", gram / 1e3)]
            }
        };
        let found = known.iter().find(|(name, _)| *name == unit.strip_prefix('1').unwrap_or(unit));
        found.map(|(_, factor)| amount.number * factor).ok_or_else(|| {
            let names: Vec<_> = known.iter().map(|(name, _)| *name).collect();
            Problem::new(format!("`{unit}` is not a unit of this quantity")).help(format!("use {}", names.join(", ")))
        })
    }
}
