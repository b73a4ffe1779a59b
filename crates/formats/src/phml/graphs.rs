//! State graphs. The quantity is a state with no slope, whose value is the id of its node; the arcs are an
//! assignment before each step.

use blastema_diagnostics::Problem;
use blastema_model::{Distribution, Expr, Operator, VariableId};

use super::scope::Scope;
use super::{Node, Report, find, items};
use crate::{mathml, xml};

/// The sums of probabilities are written out for each arc, so they grow with the square of this.
const MOST_CHANCES: usize = 256;
/// In one module. Each mention of a node searches them all.
const MOST_NODES: usize = 4096;

/// The nodes of all graphs of a module.
#[derive(Default)]
pub struct Graphs(Vec<GraphNode>);

struct GraphNode {
    graph: VariableId,
    id: i32,
    name: String,
}

impl Graphs {
    pub fn declare(&mut self, report: &mut Report, graph: VariableId, element: Node) {
        for node in items(element, "node-set", "node") {
            if self.0.len() == MOST_NODES {
                return report.error(node, format!("the graphs of this module have over {MOST_NODES} nodes"));
            }
            let Some(id) = report.id(node, "node-id") else { continue };
            let name = xml::child(node, "name").map(xml::text).unwrap_or_default().into_owned();
            if self.of(graph).any(|other| other.id == id || other.name == name && !name.is_empty()) {
                report.error(node, format!("two nodes of this graph have the id {id} or the name `{name}`"));
            }
            self.0.push(GraphNode { graph, id, name });
        }
    }

    fn of(&self, graph: VariableId) -> impl Iterator<Item = &GraphNode> {
        self.0.iter().filter(move |node| node.graph == graph)
    }

    /// A quantity that is no graph itself, such as a copy of one, may be compared with a node of any.
    pub fn node(&self, quantity: VariableId, name: &str) -> Result<f64, Problem> {
        let is_graph = self.of(quantity).next().is_some();
        let nodes = || self.0.iter().filter(move |node| !is_graph || node.graph == quantity);
        let mut ids = nodes().filter(|node| node.name == name).map(|node| node.id);
        match ids.next() {
            Some(id) if ids.all(|other| other == id) => Ok(id.into()),
            Some(_) => Err(Problem::new(format!("several graphs of this module have a node `{name}`"))),
            None => {
                Err(Problem::new(format!("the graph has no node `{name}`"))
                    .suggest(name, nodes().map(|node| &node.name)))
            }
        }
    }
}

struct Arc<'a> {
    element: Node<'a>,
    tail: i32,
    head: i32,
    is_chance: bool,
    /// The condition or the probability.
    value: Expr,
}

/// The node after one step.
pub fn transition(scope: &mut Scope, graph: Node) -> Expr {
    let own = scope.defined.first;
    let arcs: Vec<Arc> = items(graph, "arc-set", "arc").filter_map(|arc| read_arc(scope, arc)).collect();
    let draw = scope.draw(Distribution::Uniform, [0.0.into(), 1.0.into()]);
    let draw = draw.map_err(|problem| scope.report.add(graph, problem)).unwrap_or(f64::NAN.into());
    let mut pieces = Vec::new();
    if let Some(math) = find(graph, &["event-condition", "math"]).filter(|math| math.first_element_child().is_some()) {
        pieces.extend([Operator::Not.of([mathml::read(scope, math)]), own.into()]);
    }
    for node in scope.contents.graphs.of(own) {
        let leaving: Vec<&Arc> = arcs.iter().filter(|arc| arc.tail == node.id).collect();
        if let Some(odd) = leaving.iter().find(|arc| arc.is_chance != leaving[0].is_chance) {
            scope
                .report
                .error(odd.element, format!("the arcs that leave `{}` mix conditions and probabilities", node.name));
        } else if leaving.len() > MOST_CHANCES && leaving[0].is_chance {
            scope.report.error(graph, format!("over {MOST_CHANCES} arcs with probabilities leave `{}`", node.name));
            continue;
        }
        for (position, arc) in leaving.iter().enumerate() {
            let so_far =
                || Expr::Apply(Operator::Add, leaving[..=position].iter().map(|arc| arc.value.clone()).collect());
            let fires = if arc.is_chance { Operator::Less.of([draw.clone(), so_far()]) } else { arc.value.clone() };
            let is_here = Operator::Equal.of([own.into(), f64::from(node.id).into()]);
            pieces.extend([Operator::And.of([is_here, fires]), f64::from(arc.head).into()]);
        }
    }
    pieces.push(own.into());
    Operator::Piecewise.of(pieces)
}

fn read_arc<'a>(scope: &mut Scope, element: Node<'a>) -> Option<Arc<'a>> {
    let [tail, head] = ["tail-node-id", "head-node-id"].map(|end| {
        let id = scope.report.id(element, end)?;
        let exists = scope.contents.graphs.of(scope.defined.first).any(|node| node.id == id);
        exists.then_some(id).or_else(|| {
            scope.report.error(element, format!("the graph has no node {id}"));
            None
        })
    });
    let transition = scope.report.child(element, "transition")?;
    let is_chance = match scope.report.required(transition, "type")? {
        "condition" => false,
        "probability" => true,
        other => {
            scope.report.error(transition, format!("a transition is a `condition` or a `probability`, not `{other}`"));
            return None;
        }
    };
    let math = scope.report.child(transition, "math")?;
    let value = mathml::read(scope, math);
    Some(Arc { element, tail: tail?, head: head?, is_chance, value })
}
