//! Time courses, and algorithms by their terms in the Kinetic Simulation Algorithm Ontology (KiSAO).

use blastema_model::Method;

use super::{Algorithm, Course, Reader, listed};
use crate::xml::{self, Node};

const EULER: u32 = 30;
const RK4: u32 = 32;

/// Solvers of differential equations that control their error, for which ours can stand in: CVODE, CVODES, LSODA and
/// its relatives, IDA, the Runge-Kutta pairs, Radau, BDF, Adams and Rosenbrock methods, and "any ODE solver".
const ADAPTIVE: [u32; 28] = [
    19, 20, 33, 64, 71, 86, 87, 88, 89, 90, 91, 93, 94, 280, 283, 288, 289, 304, 321, 355, 433, 435, 436, 496, 535,
    537, 560, 694,
];

const RELATIVE_TOLERANCE: u32 = 209;
const ABSOLUTE_TOLERANCE: u32 = 211;
const STEP_SIZE: u32 = 483;
const SEED: u32 = 488;

/// Settings that tell another solver how to work, not what to compute: its limits on steps and orders, and its
/// choices of integration method, iteration, linear solver, preconditioner, bandwidths and interpolation.
const TUNING: [u32; 15] = [216, 219, 220, 415, 467, 475, 476, 477, 478, 479, 480, 481, 485, 559, 671];

/// The number in `KISAO:0000019`.
pub fn kisao(term: &str) -> Option<u32> {
    term.rsplit_once("KISAO")?.1.strip_prefix([':', '_'])?.parse().ok()
}

impl<'a> Reader<'a, '_> {
    pub(super) fn course(&mut self, node: Node) -> Option<Course> {
        match xml::tag(node) {
            "uniformTimeCourse" => {
                let times = ["initialTime", "outputStartTime", "outputEndTime"].map(|name| self.number(node, name));
                let (intervals, [start, first_row, end]) = (self.intervals(node)?, times);
                let (start, first_row, end) = (start?, first_row?, end?);
                if start > first_row || first_row > end || (first_row == end) != (intervals == 0) {
                    let rule = "initialTime ≤ outputStartTime < outputEndTime, and at least 1 step";
                    return self.fail(node, format!("a time course needs {rule}"));
                }
                Some(Course::Uniform { start, first_row, end, intervals })
            }
            "oneStep" => match self.number(node, "step")? {
                ..=0.0 => self.fail(node, "`step` must be greater than 0"),
                step => Some(Course::OneStep(step)),
            },
            _ => self.unsupported(node),
        }
    }

    pub(super) fn algorithm(&mut self, simulation: Node<'a, 'a>) -> Option<Algorithm> {
        let mut algorithm = Algorithm { method: Method::Adaptive, step: None, rtol: None, atol: None, seed: None };
        let Some(node) = xml::child(simulation, "algorithm") else { return Some(algorithm) };
        let term = self.problems.note(self.file.required(node, "kisaoID"))?;
        algorithm.method = match kisao(term) {
            Some(EULER) => Method::Euler,
            Some(RK4) => Method::Rk4,
            Some(number) if ADAPTIVE.contains(&number) => Method::Adaptive,
            _ => {
                let problem = self.file.problem(node, format!("the algorithm `{term}` is not supported"));
                self.problems.push(problem.help("for a deterministic time course, name `KISAO:0000019`"));
                return None;
            }
        };
        for parameter in listed(node, "listOfAlgorithmParameters") {
            let term = self.problems.note(self.file.required(parameter, "kisaoID"))?;
            let mut positive = || self.number(parameter, "value").filter(|value| *value > 0.0);
            match kisao(term) {
                Some(RELATIVE_TOLERANCE) => algorithm.rtol = positive(),
                Some(ABSOLUTE_TOLERANCE) => algorithm.atol = positive(),
                Some(STEP_SIZE) => algorithm.step = positive(),
                Some(SEED) => algorithm.seed = positive().map(|seed| seed as u64),
                Some(number) if TUNING.contains(&number) => {}
                _ => {
                    let warning = self.file.problem(parameter, format!("the algorithm parameter `{term}` is not used"));
                    self.description.warnings.push(warning);
                }
            }
        }
        Some(algorithm)
    }
}
