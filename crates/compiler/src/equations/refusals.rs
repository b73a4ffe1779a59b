//! What only one method can run.

use blastema_diagnostics::{Problem, Problems};
use blastema_model::{Distribution, Expr, Method, Model, Operator, Role};

/// Names the first event, implicit equation and interpolated delay of each class.
pub fn refuse_adaptive_constructs(model: &Model, method: Method) -> Result<(), Problems> {
    let mut problems = Problems::default();
    let mut refuse = |what: String, location| {
        let problem = Problem::new(format!("the method `{}` cannot run {what}", method.name()));
        problems.push(problem.at(location).help("use `--method adaptive`"));
    };
    let looks_back = |expression: &Expr| {
        let mut found = false;
        expression.visit(&mut |part| found |= matches!(part, Expr::Apply(Operator::Past, _)));
        found
    };
    for class in &model.classes {
        if let Some(event) = class.events.first() {
            refuse(format!("the event `{}`", event.name), event.location.clone());
        }
        if let Some(unknown) = class.variables.iter().find(|variable| variable.role == Role::Implicit) {
            refuse(format!("the implicit equation for `{}`", unknown.name), unknown.location.clone());
        }
        if let Some(delayed) = class.variables.iter().find(|variable| variable.expressions().any(looks_back)) {
            refuse(format!("the interpolated delay in `{}`", delayed.name), delayed.location.clone());
        }
    }
    problems.or(())
}

/// Names a variable that a Wiener process drives, unless the method is made for that.
pub fn refuse_white_noise(model: &Model, method: Method) -> Result<(), Problem> {
    let is_noise = |operator| operator == Operator::Random(Distribution::WhiteNoise);
    let mut variables = model.classes.iter().flat_map(|class| &class.variables);
    match variables.find(|variable| method != Method::EulerMaruyama && variable.value.applies(is_noise)) {
        Some(driven) => {
            let message = format!("the method `{}` cannot run the Wiener process `{}`", method.name(), driven.name);
            Err(Problem::new(message).at(driven.location.clone()).help("use `--method euler-maruyama`"))
        }
        None => Ok(()),
    }
}
