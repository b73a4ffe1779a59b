//! The values of a one-instance model with its states at their initial values.

use blastema_model::{Expr, Model, Role, VariableId};

pub struct Evaluator<'a> {
    pub model: &'a Model,
    pub time: f64,
}

impl Evaluator<'_> {
    pub fn id(&self, title: &str) -> VariableId {
        let group = &self.model.names.groups[0];
        let index = group.quantities.iter().position(|quantity| quantity.title == title).expect(title);
        group.placements[0].variables[index]
    }

    pub fn value(&self, title: &str) -> f64 {
        self.evaluate(&Expr::Variable(self.id(title)))
    }

    pub fn rate(&self, title: &str) -> f64 {
        self.evaluate(&Expr::Rate(self.id(title)))
    }

    fn evaluate(&self, expression: &Expr) -> f64 {
        let class = &self.model.classes[0];
        let value = expression.evaluate(&mut |leaf| match leaf {
            Expr::Time => Some(self.time),
            Expr::Variable(id) => Some(self.evaluate(class.variable(*id).at_start())),
            Expr::Rate(id) if class.variable(*id).role == Role::State => {
                Some(self.evaluate(&class.variable(*id).value))
            }
            _ => None,
        });
        value.unwrap_or_else(|| panic!("CellML has no {expression:?}"))
    }
}
