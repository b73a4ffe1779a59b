//! `[tissue]`: diffusion of the voltage between the cells of a grid.

use blastema_diagnostics::Problem;
use blastema_model::{Class, Expr, Method, Role, Unit, VariableId};

use crate::amount::{millimetres, per};
use crate::draft::{Draft, Slot, Subject};
use crate::timing::Timing;
use crate::{Amount, Field, Formula, Given, Tissue};

impl Tissue {
    /// Whether every cell is coupled alike, along the axes only.
    pub(crate) fn is_even(&self) -> bool {
        self.even_diffusivity().is_some()
    }

    fn even_diffusivity(&self) -> Option<Given<Vec<Amount>>> {
        let given = self.diffusivity.as_ref().filter(|_| self.mask.is_none() && self.fibres.is_none())?;
        let amounts = given.value.iter().map(|field| match field {
            Field::Formula(Formula::Amount(amount)) => Some(amount.clone()),
            _ => None,
        });
        Some(Given { value: amounts.collect::<Option<_>>()?, origin: given.origin.clone() })
    }
}

impl<'a> Draft<'a> {
    /// Returns the voltage and its diffusion term, unless something is wrong with the voltage.
    pub fn couple(&mut self, tissue: &Tissue, timing: &Timing) -> Option<(Subject<'a>, Expr)> {
        let (lattice, name) = (self.cells.lattice?, tissue.voltage.as_ref()?);
        let voltage = self.target(&name.value).and_then(|subject| {
            let place = subject.places[0].probe;
            check_voltage(&self.classes[place.class.index()], place.variable, subject.places.len(), &subject.title)?;
            Ok(subject)
        });
        let voltage = self.note(&name.origin, voltage)?;
        let (part, unit) = (voltage.parts().remove(0), per(&millimetres(2), self.time_unit));
        let diffusion = match tissue.even_diffusivity() {
            Some(given) => self.even_diffusion(&given, part.slot, &unit, timing),
            None => self.uneven_diffusion(tissue, &part, &unit, timing),
        };
        if let Some(diffusion) = &diffusion {
            self.add_to_rate(part.slot, diffusion.clone());
        }
        self.classes[part.slot.0.index()].grid = Some(lattice.grid);
        Some((voltage, diffusion.unwrap_or(0.0.into())))
    }

    fn even_diffusion(
        &mut self,
        given: &Given<Vec<Amount>>,
        (class, variable): Slot,
        unit: &Unit,
        timing: &Timing,
    ) -> Option<Expr> {
        let lattice = self.cells.lattice?;
        let values = given.value.iter().map(|amount| match amount.in_unit(unit)? {
            value if value < 0.0 => Err(Problem::new("it cannot be negative")),
            value => Ok(value / (lattice.spacing * lattice.spacing)),
        });
        let values = self.note(&given.origin, values.collect::<Result<Vec<f64>, _>>())?;
        let axes = (0..3u8).zip(values.into_iter().cycle());
        let couplings: Vec<_> = axes.filter(|(axis, _)| lattice.grid.shape[usize::from(*axis)] > 1).collect();
        let stability = check_stability(couplings.iter().map(|(_, coupling)| coupling).sum(), timing);
        self.note(timing.step_origin.as_ref().unwrap_or(&given.origin), stability);

        let terms = couplings.into_iter().map(|(axis, coupling)| {
            let difference = |forward| Expr::Neighbour { variable, axis, forward } - variable;
            let name = format!("tissue.coupling_{}", char::from(b'x' + axis));
            self.constant(class, name, coupling) * (difference(false) + difference(true))
        });
        terms.reduce(|sum, term| sum + term)
    }
}

/// `places` is how many instances have a variable of this title.
pub(crate) fn check_voltage(class: &Class, voltage: VariableId, places: usize, title: &str) -> Result<(), Problem> {
    if class.variable(voltage).role != Role::State {
        return Err(Problem::new(format!("`{title}` is not a state, so it cannot diffuse")));
    }
    if places > 1 || class.instances > 1 {
        return Err(Problem::new(format!("the model has several instances of the equations of `{title}`"))
            .help("a tissue is made from the model of one cell"));
    }
    Ok(())
}

/// The checkerboard pattern decays at 4·Σ D/dx², and a method is stable while the step times that rate is within
/// its reach along the negative real axis.
pub(crate) fn check_stability(coupling: f64, timing: &Timing) -> Result<(), Problem> {
    let reach = if timing.method == Method::Rk4 { 2.785 } else { 2.0 };
    let largest = reach / (4.0 * coupling.abs()) * (1.0 + 1e-12);
    match timing.step {
        _ if largest == 0.0 || largest.is_nan() => Err(Problem::new("the spacing is too small for any step")),
        Some(step) if step > largest => {
            // Rounded down, so that the advice works as written.
            let digits = format!("{largest:.15e}");
            let (mantissa, exponent) = digits.split_once('e').unwrap_or((&digits, "0"));
            let advised: f64 = format!("{mantissa:.4}e{exponent}").parse().unwrap_or(largest);
            let method = timing.method.name();
            Err(Problem::new(format!("a step of {step:?} is too large for explicit diffusion with {method}"))
                .help(format!("use a step of at most {advised:?}, or a wider spacing")))
        }
        _ => Ok(()),
    }
}
