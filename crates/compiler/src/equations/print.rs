//! The equation level as text, for people.

use std::fmt::{self, Display, Formatter};

use blastema_model::{Class, Role, VariableId};

use super::graph::{Column, Id, Leaf, Op};
use super::{ClassEquations, Equations, Lifetime};

impl Display for Equations<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let classes = self.model.classes.iter().zip(&self.classes);
        classes.into_iter().try_for_each(|(class, equations)| Printer { class, equations }.fmt(f))
    }
}

struct Printer<'a> {
    class: &'a Class,
    equations: &'a ClassEquations,
}

impl Display for Printer<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let (equations, graph) = (self.equations, &self.equations.graph);
        writeln!(f, "class {:?}, {} instances", self.class.name, self.class.instances)?;
        for (number, table) in equations.tables.iter().enumerate() {
            let (count, rows, abscissa) = (table.functions.len(), table.axis.rows(), self.operand(table.abscissa));
            let [low, high] = [table.axis.abscissa(0, -0.5), table.axis.abscissa(rows - 1, 0.5)];
            writeln!(f, "  table {number}: {count} functions of {abscissa}, in {rows} rows from {low:e} to {high:e}")?;
        }
        let tabulated = equations.tables.iter().flat_map(|table| &table.functions).map(|function| function.written);
        let live = graph.reachable(equations.roots().chain(tabulated));
        for id in graph.ids().filter(|&id| live[id.index()] && !graph.operands(id).is_empty()) {
            let operation = match graph.op(id) {
                Op::Unary(op) => format!("{op:?}").to_lowercase(),
                Op::Binary(op) => format!("{op:?}").to_lowercase(),
                Op::Compare(op) => format!("{op:?}").to_lowercase(),
                Op::Call(function) => format!("{function:?}").to_lowercase(),
                Op::Delay(variable) => format!("delay {} by", self.name(variable)),
                Op::Lookup(lookup) => {
                    let function = &equations.tables[lookup.table as usize].functions[lookup.function as usize];
                    format!("lookup in table {} of {} at", lookup.table, self.operand(function.written))
                }
                op => format!("{op:?}").to_lowercase(),
            };
            let operands: Vec<String> = graph.operands(id).iter().map(|&operand| self.operand(operand)).collect();
            writeln!(f, "  {} = {operation} {}", self.operand(id), operands.join(", "))?;
        }
        for id in self.class.variable_ids() {
            let (name, start) = (self.name(id), self.operand(equations.starts[id.index()]));
            let definition = self.operand(equations.definitions[id.index()]);
            let kind = if equations.gates.contains(&id) { "gate" } else { "state" };
            match equations.lifetimes[id.index()] {
                _ if self.class.variable(id).role == Role::State => {
                    writeln!(f, "  {kind} {name} from {start} at rate {definition}")?;
                }
                Lifetime::Constant => writeln!(f, "  constant {name} = {start}")?,
                Lifetime::Stored => writeln!(f, "  assigned {name} from {start}")?,
                Lifetime::Held => writeln!(f, "  held {name} from {start} = {definition}")?,
                Lifetime::Transient => writeln!(f, "  algebraic {name} = {definition}")?,
            }
        }
        equations.writes.iter().try_for_each(|write| {
            writeln!(f, "  {:?}: {} <- {}", write.pass, self.column(write.column), self.operand(write.value))
        })
    }
}

impl Printer<'_> {
    fn name(&self, variable: VariableId) -> &str {
        &self.class.variable(variable).name
    }

    fn column(&self, column: Column) -> String {
        match column {
            Column::Value(variable) | Column::Published(variable) => self.name(variable).to_owned(),
            Column::StepStart(variable) => format!("start({})", self.name(variable)),
            Column::Slopes(variable) => format!("slopes({})", self.name(variable)),
        }
    }

    fn operand(&self, id: Id) -> String {
        match self.equations.graph.op(id) {
            Op::Literal(scalar) => format!("{:?}", scalar.to_f64()),
            Op::Leaf(Leaf::Constant(variable) | Leaf::Held(variable)) => self.name(variable).to_owned(),
            Op::Leaf(Leaf::Stored(column)) => self.column(column),
            Op::Leaf(Leaf::NeighbourState(variable, side) | Leaf::NeighbourConstant(variable, side)) => {
                format!(
                    "{}[{}{}]",
                    self.name(variable),
                    ["x", "y", "z"][side.axis as usize],
                    ["-1", "+1"][side.forward as usize]
                )
            }
            Op::Leaf(leaf) => format!("<{leaf:?}>"),
            _ => format!("%{}", id.index()),
        }
    }
}
