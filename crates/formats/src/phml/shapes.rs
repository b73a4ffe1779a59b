//! Finds the modules outside templates that are copies of one another, but for their numbers.
//!
//! Two modules have one shape if their quantities agree in order, role, unit and equations, and in their names
//! apart from digits. The names of the modules and their wiring play no part: the model's passes sort that out.

use std::mem::{Discriminant, discriminant};

use blastema_model::{Class, Expr, Moment, Operator, Reduction, Role, Variable, VariableId};
use rustc_hash::FxHashMap;

use super::quantities::Contents;

/// Fewer copies than this do not fill a vector.
const FEWEST_COPIES: usize = 8;
/// Classes must save half of the expression nodes, or this many. So one cell with many like gates stays one class.
const WORTHWHILE_SAVING: usize = 4096;

#[derive(PartialEq, Eq, Hash)]
enum Token<'a> {
    Quantity { name: String, unit: &'a str, role: Role, max_delay: Option<u64>, has_initial: bool },
    Assignment(Moment),
    Reader(VariableId, Reduction),
    Leaf(Discriminant<Expr>),
    Mention(VariableId),
    Apply(Operator, usize),
    Exponent(u64),
}

fn shape<'a>(contents: &'a Contents) -> Vec<Token<'a>> {
    let mut tokens: Vec<_> = contents.readers.iter().map(|it| Token::Reader(it.variable, it.reduction)).collect();
    for variable in &contents.variables {
        tokens.push(Token::Quantity {
            name: variable.name.replace(|c: char| c.is_ascii_digit(), ""),
            unit: &variable.unit.name,
            role: variable.role,
            max_delay: variable.max_delay.map(f64::to_bits),
            has_initial: variable.initial.is_some(),
        });
        tokens.extend(variable.assignments.iter().map(|assignment| Token::Assignment(assignment.moment)));
        for expression in variable.expressions() {
            expression.visit(&mut |expr| match *expr {
                Expr::Apply(operator, ref operands) => {
                    tokens.push(Token::Apply(operator, operands.len()));
                    // A cube is two multiplications, but a power that differs between instances is a function call.
                    if let (Operator::Power | Operator::Root, &[_, Expr::Number(exponent)]) = (operator, &operands[..])
                        && (2.0 * exponent).fract() == 0.0
                    {
                        tokens.push(Token::Exponent(exponent.to_bits()));
                    }
                }
                Expr::Variable(id) | Expr::Rate(id) | Expr::Delay { variable: id, .. } => {
                    tokens.extend([Token::Leaf(discriminant(expr)), Token::Mention(id)]);
                }
                _ => tokens.push(Token::Leaf(discriminant(expr))),
            });
        }
    }
    tokens
}

/// Sorts `modules` into the sets that are to share a class. Most sets have one module or many.
pub fn group(modules: impl Iterator<Item = usize>, contents: &[Contents]) -> Vec<Vec<usize>> {
    let mut groups: Vec<Vec<usize>> = Vec::new();
    let mut by_shape = FxHashMap::default();
    for module in modules {
        let index = *by_shape.entry(shape(&contents[module])).or_insert(groups.len());
        if index == groups.len() {
            groups.push(Vec::new());
        }
        groups[index].push(module);
    }
    let weight = |group: &Vec<usize>| contents[group[0]].variables.iter().map(Variable::weight).sum::<usize>();
    let total: usize = groups.iter().map(|group| group.len() * weight(group)).sum();
    let repeated = groups.iter().filter(|group| group.len() >= FEWEST_COPIES);
    let saving: usize = repeated.map(|group| (group.len() - 1) * weight(group)).sum();
    let pays = saving >= WORTHWHILE_SAVING.min(total / 2);
    let size = |group: &Vec<usize>| if pays && group.len() >= FEWEST_COPIES { group.len() } else { 1 };
    let mut groups: Vec<_> = groups.iter().flat_map(|group| group.chunks(size(group)).map(<[usize]>::to_vec)).collect();
    groups.sort_by_key(|group| group[0]);
    groups
}

/// The variables that a group shares. Numbers in which its modules differ become columns of `class`.
pub fn shared_variables(class: &mut Class, group: &[usize], contents: &[Contents]) -> Vec<Variable> {
    let mut variables = contents[group[0]].variables.clone();
    let mut columns: Vec<Vec<f64>> = Vec::new();
    for &module in group {
        let mut position = 0;
        for expression in contents[module].variables.iter().flat_map(Variable::expressions) {
            expression.visit(&mut |expr| {
                if let Expr::Number(number) = *expr {
                    if position == columns.len() {
                        columns.push(Vec::with_capacity(group.len()));
                    }
                    columns[position].push(number);
                    position += 1;
                }
            });
        }
    }
    let mut columns = columns.into_iter();
    for expression in variables.iter_mut().flat_map(Variable::expressions_mut) {
        expression.edit(&mut |expr| {
            if let Expr::Number(_) = expr
                && let Some(column) = columns.next()
            {
                *expr = class.add_column(column);
            }
        });
    }
    variables
}
