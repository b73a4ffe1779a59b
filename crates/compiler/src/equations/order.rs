//! The order in which variables can be computed, and the loops that prevent one.

use blastema_diagnostics::{Problem, Problems};
use blastema_model::{Class, ClassId, Expr, Model, Role, VariableId};
use rustc_hash::FxHashMap;

/// A variable's `value` expression, or its value at time 0.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Vertex {
    Definition(ClassId, VariableId),
    Start(ClassId, VariableId),
}

/// Every variable, each after those whose definitions it needs while stepping. Constants come last, so that giving
/// them other expressions leaves the order of the rest alone.
pub fn definition_order(model: &Model) -> Result<Vec<(ClassId, VariableId)>, Problems> {
    let mut variables: Vec<_> =
        model.class_ids().flat_map(|class| model.class(class).variable_ids().map(move |v| (class, v))).collect();
    variables.sort_by_key(|&(class, v)| model.class(class).variable(v).role == Role::Constant);

    let definitions = variables.iter().map(|&(class, v)| Vertex::Definition(class, v));
    let starts = variables.iter().map(|&(class, v)| Vertex::Start(class, v));
    let order = sort(model, definitions.clone(), false)?;
    sort(model, starts.chain(definitions), true)?;
    Ok(order.into_iter().map(Vertex::variable).collect())
}

impl Vertex {
    fn variable(self) -> (ClassId, VariableId) {
        let (Self::Definition(class, variable) | Self::Start(class, variable)) = self;
        (class, variable)
    }

    fn needs(self, model: &Model, at_start: bool) -> Vec<Vertex> {
        let (class_id, id) = self.variable();
        let (class, mut needs) = (model.class(class_id), Vec::new());
        let expression = match self {
            Self::Definition(..) => &class.variable(id).value,
            Self::Start(..) => class.variable(id).at_start(),
        };
        expression.visit(&mut |part| {
            match *part {
                Expr::Rate(state) => needs.push(Self::Definition(class_id, state)),
                Expr::Delay { variable, .. } if at_start => needs.push(Self::Start(class_id, variable)),
                _ => {}
            }
            for (class, variable) in direct_reads(class_id, class, part) {
                if at_start {
                    needs.push(Self::Start(class, variable));
                } else if matches!(model.class(class).variable(variable).role, Role::Algebraic | Role::Input) {
                    needs.push(Self::Definition(class, variable));
                }
            }
        });
        needs.reverse();
        needs
    }
}

/// The variables whose present values this expression, apart from its operands, reads.
pub fn direct_reads(id: ClassId, class: &Class, part: &Expr) -> Vec<(ClassId, VariableId)> {
    match *part {
        Expr::Variable(variable) | Expr::Neighbour { variable, .. } => vec![(id, variable)],
        Expr::Link(link) => class.links[link.index()].feeds.iter().map(|feed| (feed.class, feed.variable)).collect(),
        _ => vec![],
    }
}

/// Depth first, with a stack of its own because chains of definitions may be long.
fn sort(model: &Model, roots: impl Iterator<Item = Vertex>, at_start: bool) -> Result<Vec<Vertex>, Problems> {
    const MOST_LOOPS: usize = 20;
    let (mut order, mut problems) = (Vec::new(), Problems::default());
    // The depth of each vertex on the path; `None` once it is done.
    let mut seen: FxHashMap<Vertex, Option<usize>> = FxHashMap::default();
    let mut path: Vec<(Vertex, Vec<Vertex>)> = Vec::new();
    for root in roots {
        let mut next = Some(root);
        loop {
            match next.map(|vertex| (vertex, seen.get(&vertex))) {
                Some((vertex, None)) => {
                    seen.insert(vertex, Some(path.len()));
                    path.push((vertex, vertex.needs(model, at_start)));
                }
                Some((_, Some(&Some(depth)))) if problems.0.len() < MOST_LOOPS => {
                    let problem = describe_loop(model, path[depth..].iter().map(|(vertex, _)| *vertex), at_start);
                    if !problems.0.contains(&problem) {
                        problems.push(problem);
                    }
                }
                Some(_) => {}
                None => order.extend(path.pop().map(|(vertex, _)| vertex).inspect(|&vertex| {
                    seen.insert(vertex, None);
                })),
            }
            let Some((_, needs)) = path.last_mut() else { break };
            next = needs.pop();
        }
    }
    problems.or(order)
}

fn describe_loop(model: &Model, vertices: impl Iterator<Item = Vertex>, at_start: bool) -> Problem {
    const MOST_NAMES: usize = 12;
    let members: Vec<_> = vertices.map(Vertex::variable).map(|(class, v)| model.class(class).variable(v)).collect();
    let mut names: Vec<String> = members.iter().take(MOST_NAMES).map(|member| format!("`{}`", member.name)).collect();
    names.extend((members.len() > MOST_NAMES).then(|| format!("{} more", members.len() - MOST_NAMES)));
    names.push(names[0].clone());
    let (what, help) = if at_start {
        ("these initial values depend on each other", "give one of them a value of its own")
    } else {
        ("these equations form an algebraic loop", "each variable must be computable from the states and constants")
    };
    Problem::new(format!("{what}: {}", names.join(" needs ")))
        .at(members.iter().find_map(|member| member.location.clone()))
        .help(help)
}
