//! Turns each [`Statement::Attempt`] into straight code and a fallback.
//!
//! ```text
//! saved = locals;  flag = false
//! Attempt { the fast version }
//! Rarely(flag) { locals = saved;  the careful version }
//! ```
//!
//! The fast version has its elementary functions inlined and no [`Statement::Rarely`]: their conditions are ORed
//! into the flag. Until the flag is raised it computes just what the original does, so a flag that stays down
//! proves the result. The careful version is the original, with its calls left as calls. The `Attempt` that remains
//! only marks the fast version, and runs as a plain block.

use blastema_kernel::{BinaryOp, Block, Body, Local, Op, Scalar, Statement, Type, Value, walk};
use rustc_hash::{FxHashMap, FxHashSet};

pub struct Speculated {
    /// It means the same as the original, whose values and locals keep their numbers.
    pub body: Body,
    /// The operations that the back end asked to guess at. It may get them wrong, provided that it then sets
    /// [`Self::flag`] at the end of the enclosing [`Statement::Attempt`].
    pub guesses: FxHashSet<Value>,
    /// A `Bool` that sends an item to the careful version.
    pub flag: Local,
}

/// `guess` picks, by result type and operation, what the back end has a quick but fallible way to compute.
pub fn speculate(body: &Body, guess: impl Fn(Type, &Op) -> bool) -> Speculated {
    let mut pass = Pass {
        values: body.values.clone(),
        locals: [body.locals.as_slice(), &[Type::Bool]].concat(),
        flag: Local(body.locals.len() as u32),
        guess: &guess,
        guesses: FxHashSet::default(),
        fallible: false,
        open: vec![],
        held: FxHashMap::default(),
    };
    let block = pass.outside(body, &body.block);
    Speculated {
        body: Body { values: pass.values, locals: pass.locals, block },
        guesses: pass.guesses,
        flag: pass.flag,
    }
}

struct Pass<'a> {
    values: Vec<Type>,
    locals: Vec<Type>,
    flag: Local,
    guess: &'a dyn Fn(Type, &Op) -> bool,
    guesses: FxHashSet<Value>,
    /// Whether the fast version being written can raise the flag.
    fallible: bool,
    open: Vec<Scope>,
    /// What locals are known to hold at the point being written.
    held: FxHashMap<Local, Value>,
}

#[derive(Default)]
struct Scope {
    block: Block,
    known: FxHashMap<Op, Value>,
    /// The conditions that are in the flag already.
    raising: FxHashSet<Value>,
}

/// The kernel or an inlined function, and what its names have become in the fast version.
struct Frame<'a> {
    body: &'a Body,
    renamed: FxHashMap<Value, Value>,
    first_local: u32,
    /// `None` for the kernel, whose arguments are the launch's.
    operands: Option<&'a [Value]>,
}

impl Frame<'_> {
    fn value(&self, value: Value) -> Value {
        self.renamed.get(&value).copied().unwrap_or(value)
    }

    fn local(&self, local: Local) -> Local {
        Local(self.first_local + local.0)
    }
}

impl Pass<'_> {
    fn outside(&mut self, body: &Body, block: &Block) -> Block {
        replace_attempts(block, &mut |attempt| self.attempt(body, attempt))
    }

    fn attempt(&mut self, body: &Body, original: &Block) -> Block {
        self.fallible = false;
        self.held.clear();
        let first_own_local = self.locals.len() as u32;
        let mut frame = Frame { body, renamed: FxHashMap::default(), first_local: 0, operands: None };
        let mut fast = self.block(|pass| {
            let lowered = pass.constant(false.into());
            pass.set(pass.flag, lowered);
            pass.copy(&mut frame, original);
        });
        remove_dead_code(&mut fast, first_own_local);
        if !self.fallible {
            return vec![Statement::Attempt(fast)];
        }

        let (mut result, mut careful) = (vec![], vec![]);
        for local in locals_to_restore(original) {
            let saved = self.fresh(self.locals[local.index()]);
            result.push(Statement::Let(saved, Op::Get(local)));
            careful.push(Statement::Set(local, saved));
        }
        careful.extend(without_attempts(original));
        let condition = self.fresh(Type::Bool);
        result.push(Statement::Attempt(fast));
        result.push(Statement::Let(condition, Op::Get(self.flag)));
        result.push(Statement::Rarely { condition, then: careful });
        result
    }

    /// Appends the fast version of a block.
    fn copy(&mut self, frame: &mut Frame, block: &Block) {
        for statement in block {
            match statement {
                Statement::Let(value, op) => {
                    let renamed = self.define(frame, frame.body.values[value.index()], op);
                    frame.renamed.insert(*value, renamed);
                }
                Statement::Set(local, value) => self.set(frame.local(*local), frame.value(*value)),
                Statement::Rarely { condition, .. } => {
                    self.raise_if(frame.value(*condition));
                }
                Statement::Attempt(inner) => self.copy(frame, inner),
                Statement::If { condition, then, otherwise } => {
                    let before = self.held.clone();
                    let then = self.block(|pass| pass.copy(frame, then));
                    self.held = before;
                    let otherwise = self.block(|pass| pass.copy(frame, otherwise));
                    self.push(Statement::If { condition: frame.value(*condition), then, otherwise });
                }
                Statement::For { counter, start, end, body } => {
                    self.held.clear();
                    let renamed = self.fresh(Type::I64);
                    frame.renamed.insert(*counter, renamed);
                    let body = self.block(|pass| pass.copy(frame, body));
                    let (start, end) = (frame.value(*start), frame.value(*end));
                    self.push(Statement::For { counter: renamed, start, end, body });
                }
                Statement::While { test, condition, body } => {
                    self.held.clear();
                    let mut inner = vec![];
                    let test = self.block(|pass| {
                        pass.copy(frame, test);
                        inner = pass.block(|pass| pass.copy(frame, body));
                    });
                    self.push(Statement::While { test, condition: frame.value(*condition), body: inner });
                }
                Statement::Store { .. } | Statement::Atomic { .. } | Statement::Barrier => {
                    unreachable!("a verified attempt has no effects")
                }
            }
        }
    }

    fn raise_if(&mut self, condition: Value) {
        if self.open.iter().all(|scope| !scope.raising.contains(&condition)) {
            self.fallible = true;
            self.scope().raising.insert(condition);
            let before = self.get(self.flag);
            let after = self.pure(Type::Bool, Op::Binary(BinaryOp::Or, before, condition));
            self.set(self.flag, after);
        }
    }

    fn define(&mut self, frame: &Frame, ty: Type, op: &Op) -> Value {
        let mut op = op.clone();
        op.operands_mut().into_iter().for_each(|operand| *operand = frame.value(*operand));
        match (&op, frame.operands) {
            (Op::Get(local), _) => self.get(frame.local(*local)),
            (Op::Argument(index), Some(operands)) => operands[*index as usize],
            (Op::Call(function, operands), _) => self.known(&op).unwrap_or_else(|| {
                let function = function.definition();
                let (body, first_local) = (&function.body, self.locals.len() as u32);
                let mut frame = Frame { body, renamed: FxHashMap::default(), first_local, operands: Some(operands) };
                self.locals.extend(&body.locals);
                for (local, &ty) in (first_local..).zip(&body.locals) {
                    let zero = self.constant(Scalar::zero(ty));
                    self.set(Local(local), zero);
                }
                self.copy(&mut frame, &body.block);
                let result = frame.value(function.result);
                self.scope().known.insert(op.clone(), result);
                result
            }),
            // Loads too, since an attempt has no stores.
            _ => self.pure(ty, op),
        }
    }

    fn known(&self, op: &Op) -> Option<Value> {
        self.open.iter().find_map(|scope| scope.known.get(op).copied())
    }

    fn pure(&mut self, ty: Type, op: Op) -> Value {
        self.known(&op).unwrap_or_else(|| {
            let value = self.fresh(ty);
            if (self.guess)(ty, &op) {
                self.fallible = true;
                self.guesses.insert(value);
            }
            self.scope().known.insert(op.clone(), value);
            self.push(Statement::Let(value, op));
            value
        })
    }

    fn constant(&mut self, value: Scalar) -> Value {
        self.pure(value.ty, Op::Constant(value))
    }

    fn get(&mut self, local: Local) -> Value {
        self.held.get(&local).copied().unwrap_or_else(|| {
            let value = self.fresh(self.locals[local.index()]);
            self.push(Statement::Let(value, Op::Get(local)));
            self.held.insert(local, value);
            value
        })
    }

    fn set(&mut self, local: Local, value: Value) {
        self.push(Statement::Set(local, value));
        self.held.insert(local, value);
    }

    fn fresh(&mut self, ty: Type) -> Value {
        self.values.push(ty);
        Value(self.values.len() as u32 - 1)
    }

    fn scope(&mut self) -> &mut Scope {
        self.open.last_mut().expect("inside an attempt")
    }

    fn push(&mut self, statement: Statement) {
        self.scope().block.push(statement);
    }

    fn block(&mut self, fill: impl FnOnce(&mut Self)) -> Block {
        self.open.push(Scope::default());
        fill(self);
        self.held.clear();
        self.open.pop().expect("pushed above").block
    }
}

fn blocks_mut(statement: &mut Statement) -> Vec<&mut Block> {
    match statement {
        Statement::If { then: first, otherwise: second, .. } | Statement::While { test: first, body: second, .. } => {
            vec![first, second]
        }
        Statement::Rarely { then: block, .. } | Statement::For { body: block, .. } | Statement::Attempt(block) => {
            vec![block]
        }
        _ => vec![],
    }
}

/// Copies a block with other statements in place of each outermost attempt.
fn replace_attempts(block: &Block, replace: &mut dyn FnMut(&Block) -> Block) -> Block {
    let mut result = vec![];
    for statement in block {
        if let Statement::Attempt(inner) = statement {
            result.extend(replace(inner));
        } else {
            let mut statement = statement.clone();
            blocks_mut(&mut statement).into_iter().for_each(|inner| *inner = replace_attempts(inner, replace));
            result.push(statement);
        }
    }
    result
}

fn without_attempts(block: &Block) -> Block {
    replace_attempts(block, &mut without_attempts)
}

/// The locals that an attempt changes, less those that it is sure to set before it reads them: a saved value takes
/// a register for the whole fast version.
fn locals_to_restore(block: &Block) -> Vec<Local> {
    let (mut read, mut overwritten, mut changed) = (FxHashSet::default(), FxHashSet::default(), vec![]);
    for statement in block {
        if let Statement::Set(local, _) = statement
            && !read.contains(local)
        {
            overwritten.insert(*local);
        }
        walk(std::slice::from_ref(statement), &mut |inner| match inner {
            Statement::Let(_, Op::Get(local)) => drop(read.insert(*local)),
            Statement::Set(local, _) => changed.push(*local),
            _ => {}
        });
    }
    changed.sort_unstable();
    changed.dedup();
    changed.retain(|local| !overwritten.contains(local));
    changed
}

/// Locals from `first_own_local` up belong to inlined functions, so nothing outside the block reads them.
fn remove_dead_code(block: &mut Block, first_own_local: u32) {
    let mut read = FxHashSet::default();
    walk(block, &mut |statement| {
        if let Statement::Let(_, Op::Get(local)) = statement {
            read.insert(*local);
        }
    });
    sweep(block, &|local| local.0 < first_own_local || read.contains(&local), &mut FxHashSet::default());
}

/// Goes backwards, keeping what `used` values and later readers of locals need.
fn sweep(block: &mut Block, is_read: &dyn Fn(Local) -> bool, used: &mut FxHashSet<Value>) {
    let mut overwritten = FxHashSet::default();
    block.reverse();
    block.retain_mut(|statement| {
        match statement {
            Statement::Let(value, _) if !used.contains(value) => return false,
            Statement::Let(_, Op::Get(local)) => drop(overwritten.remove(local)),
            Statement::Let(_, op) => used.extend(op.operands()),
            Statement::Set(local, _) if !is_read(*local) || !overwritten.insert(*local) => return false,
            Statement::Set(_, value) => drop(used.insert(*value)),
            Statement::If { condition, .. } | Statement::While { condition, .. } => drop(used.insert(*condition)),
            Statement::For { start, end, .. } => used.extend([*start, *end]),
            _ => {}
        }
        for inner in blocks_mut(statement).into_iter().rev() {
            overwritten.clear();
            sweep(inner, is_read, used);
        }
        true
    });
    block.reverse();
}

/// The back ends' conformance tests check the meaning. These check that the fast version is lean.
#[cfg(test)]
mod tests {
    use blastema_kernel::{Builder, Elementary, Kernel, verify};

    use super::*;

    fn count(block: &[Statement], matches: impl Fn(&Statement) -> bool) -> usize {
        let mut count = 0;
        walk(block, &mut |statement| count += usize::from(matches(statement)));
        count
    }

    fn speculated(b: &Builder) -> Speculated {
        let kernel = b.finish();
        let result = speculate(&kernel.body, |_, op| matches!(op, Op::Binary(BinaryOp::Divide, ..)));
        verify(&Kernel { body: result.body.clone(), ..kernel }).unwrap();
        result
    }

    #[test]
    fn the_fast_version_is_straight_and_saves_only_what_it_must() {
        let b = Builder::new("step");
        let (buffer, state, steps) = (b.buffer(Type::F64), b.local(Type::F64), b.local(Type::I64));
        b.attempt(|| {
            b.set(state, b.load(buffer, 0));
            b.count(0, 10, |_| {
                let exp = || b.call(Elementary::Exp, &[b.get(state)]);
                let _unused = b.get(state) / 3.0;
                b.set(state, exp() / (exp() + 1.0));
                b.set(steps, b.get(steps) + 1);
            });
        });
        let Speculated { body, guesses, .. } = speculated(&b);
        let [Statement::Let(_, Op::Get(saved)), Statement::Attempt(fast), _, Statement::Rarely { then: careful, .. }] =
            body.block.as_slice()
        else {
            panic!("{body:?}")
        };
        let is_call = |statement: &Statement| matches!(statement, Statement::Let(_, Op::Call(..)));
        assert_eq!(*saved, steps);
        assert_eq!((count(fast, is_call), count(careful, is_call)), (0, 2));
        assert_eq!(count(fast, |statement| matches!(statement, Statement::Rarely { .. })), 0);
        assert_eq!(count(fast, |statement| matches!(statement, Statement::Let(_, Op::Lookup { .. }))), 1);
        assert_eq!(count(fast, |statement| matches!(statement, Statement::Let(v, _) if guesses.contains(v))), 1);
        // The flag and the state before the loop, and those and the count of steps within it.
        assert_eq!(count(fast, |statement| matches!(statement, Statement::Set(..))), 5);
    }

    #[test]
    fn an_attempt_that_cannot_fail_has_no_fallback() {
        let b = Builder::new("sum");
        let total = b.local(Type::F64);
        b.attempt(|| b.set(total, b.get(total) + 1.0));
        assert!(matches!(speculated(&b).body.block.as_slice(), [Statement::Attempt(_)]));
    }
}
