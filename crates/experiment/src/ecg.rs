//! `[ecg]`: the potential that a tissue makes at points in an endless, even conductor around it.
//!
//! It is −∫ D∇V·∇(1/r) over the tissue. Nothing crosses the border, so that is the sum over the cells of their
//! diffusion term times volume/r. Classes of ever fewer instances add it up through links, in a tree that the cells'
//! indices fix. So it has the same bits on every device and partition, and is computed only when a row is due.

use blastema_diagnostics::Problem;
use blastema_model::{Class, ClassId, Expr, Feed, Operator, Role, Unit, Variable};

use crate::amount::{millimetres, per};
use crate::document::Item;
use crate::draft::{Draft, Slot, Subject};
use crate::{Amount, Given};

/// How many terms each node of the tree adds. It decides the rounding.
const FAN_IN: u64 = 64;

#[derive(Clone, Debug)]
pub struct Electrode {
    /// With `ecg.` in front.
    pub name: String,
    pub position: Given<Vec<Amount>>,
}

impl Electrode {
    pub(crate) fn read(item: &Item) -> Option<Self> {
        let position = item.each(|coordinate| Some(coordinate.numeric()?.value))?;
        let problem = || Problem::new("expected the three coordinates of an electrode, like `[30, 5, 10]`");
        let position = item.checked((position.len() == 3).then_some(position).ok_or_else(problem))?;
        Some(Self { name: format!("ecg.{}", item.key), position })
    }
}

impl<'a> Draft<'a> {
    /// Whether the class has one instance for the whole tissue, not some for each cell.
    pub fn is_total(&self, class: ClassId) -> bool {
        self.totals == Some(class)
    }

    /// Makes the names known. The electrodes are the first variables of a new class.
    pub fn name_electrodes(&mut self, electrodes: &[Electrode], voltage: Option<&Given<String>>) {
        if electrodes.is_empty() {
            return;
        }
        let class = ClassId(self.classes.len() as u32);
        self.classes.push(Class { name: "ecg".into(), instances: 1, ..Class::default() });
        self.totals = Some(class);
        let voltage = voltage.and_then(|name| self.subject(&name.value).ok()).map(|it| it.unit).unwrap_or_default();
        let unit = per(&times_area(voltage), self.time_unit);
        for Electrode { name, .. } in electrodes {
            let variable = Variable { unit: unit.clone(), ..Variable::new(name, Role::Algebraic, Expr::Time) };
            let slot = (class, self.add(class, variable));
            self.defined.insert(name.clone(), Subject::of(name.clone(), unit.clone(), slot));
        }
    }

    /// With their names, in the order of the file.
    pub fn electrodes(&self) -> Vec<(String, Subject<'a>)> {
        let variables = self.totals.iter().flat_map(|class| &self.classes[class.index()].variables);
        let names = variables.map(|variable| &variable.name).filter(|name| name.starts_with("ecg."));
        names.map(|name| (name.clone(), self.defined[name].clone())).collect()
    }

    /// Each cell's term for each electrode. `class` is the voltage's.
    pub fn lead_terms(&mut self, electrodes: &[Electrode], class: ClassId, diffusion: &Expr) -> Vec<Slot> {
        let term = |electrode: &Electrode| {
            let weight = self.lead_weight(electrode, class);
            let weight = self.note(&electrode.position.origin, weight)?;
            let term = Variable::new(format!("{} term", electrode.name), Role::Algebraic, diffusion.clone() * weight);
            Some((class, self.add(class, Variable { observes: true, ..term })))
        };
        electrodes.iter().filter_map(term).collect()
    }

    fn lead_weight(&mut self, electrode: &Electrode, class: ClassId) -> Result<Expr, Problem> {
        let mut squares = Vec::new();
        for (axis, coordinate) in electrode.position.value.iter().enumerate() {
            let offset = self.cell_position(class, axis)? - coordinate.in_unit(&millimetres(1))?;
            squares.push(offset.clone() * offset);
        }
        let spacing = self.cells.lattice.map_or(1.0, |lattice| lattice.spacing);
        // An electrode may lie inside a cell.
        let distance = Operator::Max.of([Operator::Sqrt.of([Operator::Add.of(squares)]), (spacing / 2.0).into()]);
        let volume = Expr::from(spacing * spacing * spacing);
        Ok(self.constant(class, format!("{} weight", electrode.name), volume / distance))
    }

    /// Gives each electrode the sum of its terms. Comes when the cells have been replicated.
    pub fn add_up(&mut self, mut terms: Vec<Slot>) {
        let Some(totals) = self.totals else { return };
        self.classes[totals.index()].instances = 1;
        let mut count = self.cells.count;
        while count > FAN_IN {
            let (class, instances) = (ClassId(self.classes.len() as u32), count.div_ceil(FAN_IN));
            self.classes.push(Class { name: "ecg sums".into(), instances, ..Class::default() });
            for term in &mut terms {
                let sum = self.link(class, runs_of(*term, count));
                *term = (class, self.add(class, Variable::new("ecg sum", Role::Algebraic, sum)));
            }
            count = instances;
        }
        for (electrode, term) in terms.into_iter().enumerate() {
            self.classes[totals.index()].variables[electrode].value = self.link(totals, runs_of(term, count));
        }
    }
}

/// Each reader gets the next run of the `count` instances.
fn runs_of((class, variable): Slot, count: u64) -> Feed {
    let starts = (0..=count.div_ceil(FAN_IN)).map(|run| (run * FAN_IN).min(count) as u32).collect();
    Feed { class, variable, starts, sources: (0..count as u32).collect() }
}

fn times_area(unit: Unit) -> Unit {
    let area = millimetres(2);
    let name = if unit.name.is_empty() { unit.name } else { format!("{}*{}", unit.name, area.name) };
    Unit { name, scale: unit.scale.zip(area.scale).map(|(unit, area)| unit.times(&area)) }
}
