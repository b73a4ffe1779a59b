//! Columns with units, where a formula gives no unit to convert them to and their numbers are used as written.

use std::collections::BTreeMap;

use blastema_diagnostics::Problem;
use blastema_model::{ClassId, Expr, Operator, Scale, Unit};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::amount::scale_of;
use crate::data::Datum;
use crate::draft::{Draft, Slot};

/// Of an expression with its definitions written out. Nothing deeper is looked at for a warning.
const DEEPEST: usize = 100;

fn differ_in_size(a: &Scale, b: &Scale) -> bool {
    a.convert(1.0, b).is_some_and(|ratio| (ratio - 1.0).abs() > 1e-12)
}

impl Draft<'_> {
    /// They must not state one kind of quantity in different units. Returns a warning if the result is in the unit of
    /// one, and should be in another `unit` of that kind.
    pub fn check_written_units(
        &self,
        class: ClassId,
        expr: &Expr,
        unit: Option<&Unit>,
    ) -> Result<Option<Problem>, Problem> {
        if !self.data.has_units {
            return Ok(None);
        }
        let scaled = self.written_columns(class, expr);
        for ((a, unit_a), (b, unit_b)) in scaled.iter().flat_map(|a| scaled.iter().map(move |b| (a, b))) {
            if differ_in_size(unit_a, unit_b) {
                let message = format!(
                    "`{}` is in {} and `{}` in {}, and here neither is converted",
                    a.name, a.unit, b.name, b.unit
                );
                return Err(Problem::new(message).help("give both columns in one unit"));
            }
        }
        let Some((unit, wanted)) = unit.and_then(|unit| Some((unit, unit.scale.as_ref()?))) else { return Ok(None) };
        let gives_its_unit = |datum: &Datum| {
            Powers { draft: self, class, unit: &datum.unit, known: FxHashMap::default() }.of(expr, 0) == 1.0
        };
        let doubtful = scaled.iter().find(|(datum, own)| differ_in_size(own, wanted) && gives_its_unit(datum));
        Ok(doubtful.map(|(Datum { name, unit: own, .. }, _)| {
            Problem::new(format!("`{name}` is in {own}, and here it is not converted to {}", unit.name))
                .help("its numbers are used as written; give the column in the variable's unit")
        }))
    }

    /// One column stands for all that have its unit.
    fn written_columns(&self, class: ClassId, expr: &Expr) -> Vec<(&Datum, Scale)> {
        let (mut pending, mut seen, mut by_name) = (self.reads(class, expr), FxHashSet::default(), BTreeMap::new());
        while let Some(slot) = pending.pop() {
            if !seen.insert(slot) {
                continue;
            } else if let Some(definition) = self.definition_of(slot) {
                pending.extend(self.reads(slot.0, definition));
            } else if slot.0 == class {
                by_name.extend(self.written_column(slot).map(|datum| (&datum.name, datum)));
            }
        }
        let mut units = FxHashSet::default();
        let stated = by_name.into_values().filter(|it| !it.unit.is_empty() && units.insert(&it.unit));
        stated.filter_map(|datum| Some((datum, scale_of(&datum.unit).ok()?))).collect()
    }

    fn definition_of(&self, slot: Slot) -> Option<&Expr> {
        let variable = self.variable(slot);
        let is_defined = self.defined.get(&variable.name)?.places.iter().any(|place| place.slot() == slot);
        is_defined.then_some(&variable.value)
    }

    fn written_column(&self, slot: Slot) -> Option<&Datum> {
        let name = &self.variable(slot).name;
        self.geometry.get(&(slot.0, name.clone())).filter(|own| **own == slot.1)?;
        self.data.find(name).ok()
    }
}

/// The power to which a value has the unit of some columns.
struct Powers<'d, 'a> {
    draft: &'d Draft<'a>,
    class: ClassId,
    unit: &'d str,
    known: FxHashMap<Slot, f64>,
}

impl Powers<'_, '_> {
    fn of(&mut self, expr: &Expr, depth: usize) -> f64 {
        use Operator::*;
        let (operator, operands) = match expr {
            _ if depth > DEEPEST => return 0.0,
            Expr::Variable(variable) => return self.of_variable((self.class, *variable), depth),
            Expr::Apply(operator, operands) => (*operator, operands),
            _ => return 0.0,
        };
        let powers: Vec<f64> = operands.iter().map(|operand| self.of(operand, depth + 1)).collect();
        match (operator, &powers[..], operands.last()) {
            (Add | Subtract | Min | Max | Abs | Negate | Piecewise, ..) => powers.into_iter().fold(f64::MIN, f64::max),
            (Multiply, ..) => powers.iter().sum(),
            (Divide, [above, below], _) => above - below,
            (Sqrt, [radicand], _) => radicand / 2.0,
            (Power, [base, _], Some(Expr::Number(exponent))) => base * exponent,
            _ => 0.0,
        }
    }

    fn of_variable(&mut self, slot: Slot, depth: usize) -> f64 {
        if let Some(&power) = self.known.get(&slot) {
            return power;
        }
        let power = match self.draft.definition_of(slot) {
            Some(definition) => self.of(definition, depth + 1),
            None => self.draft.written_column(slot).is_some_and(|datum| datum.unit == self.unit).into(),
        };
        self.known.insert(slot, power);
        power
    }
}
