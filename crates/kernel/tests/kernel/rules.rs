//! The verifier and the printer.

use blastema_kernel::{AtomicOp, Builder, Elementary, Kernel, MAX_NESTING, Op, Scalar, Type, verify};

fn grouped(write: impl FnOnce(&Builder)) -> Kernel {
    let b = Builder::with_groups("test", 32);
    write(&b);
    b.finish()
}

#[track_caller]
fn assert_refused(kernel: &Kernel, cause: &str) {
    let problem = verify(kernel).unwrap_err().problem;
    assert!(problem.contains(cause), "{problem}");
}

#[track_caller]
fn refuses<T>(cause: &str, write: impl FnOnce(&Builder) -> T) {
    assert_refused(&grouped(|b| drop(write(b))), cause);
}

fn sample() -> Kernel {
    grouped(|b| {
        let (data, tile) = (b.buffer(Type::F64), b.group_array(Type::I32, 4));
        let (limit, total) = (b.argument(Type::I64), b.local_from(b.parameter(0.5)));
        b.count(0, limit, |n| {
            b.atomic(AtomicOp::Max, tile, n, 7);
            b.barrier();
        });
        b.attempt(|| {
            let grow = || b.set(total, b.call(Elementary::Exp, &[b.lookup(&[1.0, 2.0], b.item())]) + b.get(total));
            b.repeat_while(|| b.get(total).lt(b.load(data, limit)), grow);
        });
        b.store(data, b.item(), b.get(total));
    })
}

#[test]
fn a_kernel_prints_readably() {
    let expected = "kernel test
  buffer0: f64[], written
  argument0: i64
  parameter0: f64 = 0.5
  groups of 32
  array0: i32[4]
  local0: f64
begin
  v0: i64 = argument0
  v1: f64 = parameter0
  local0 = v1
  v2: i64 = 0
  for v3 in v2..v0
    v4: i32 = 7
    atomic max array0[v3], v4
    barrier
  attempt
    loop
      v5: f64 = local0
      v6: f64 = buffer0[v0]
      v7: bool = v5 < v6
    while v7
      v8: i64 = item
      v9: f64 = [1.0, 2.0][v8]
      v10: f64 = exp(v9)
      v11: f64 = local0
      v12: f64 = v10 + v11
      local0 = v12
  v13: i64 = item
  v14: f64 = local0
  buffer0[v13] = v14
end
";
    assert_eq!(sample().to_string(), expected);
    assert_eq!(verify(&sample()), Ok(()));
}

#[test]
fn every_definition_verifies() {
    for (index, function) in Elementary::ALL.into_iter().enumerate() {
        assert_eq!(function as usize, index);
        let (arguments, body) = (vec![Type::F64; function.operands()], function.definition().body.clone());
        assert_eq!(verify(&Kernel { arguments, body, ..Builder::new("").finish() }), Ok(()), "{function:?}");
    }
}

#[test]
fn wrong_types_are_refused() {
    refuses("v1 is f64 where i64 is needed", |b| (b.item() + b.constant(1.0)).ty);
    refuses("Sqrt is not defined on i64", |b| b.item().sqrt().ty);
    refuses("Remainder is not defined on f64", |b| (b.constant(1.0) % 2.0).ty);
    refuses("Equal is not defined on bool", |b| b.constant(true).equals(false).ty);
    refuses("Fma is not defined on i64", |b| b.item().fma(1, 1).ty);
    refuses("no bitcast from i64 to f32", |b| b.item().bitcast(Type::F32).ty);
    refuses("no conversion from i64 to bool", |b| b.item().convert(Type::Bool).ty);
    refuses("declared as f64 but defined as i64", |b| b.op(Type::F64, Op::Item).ty);
    refuses("do not fit in i32", |b| b.constant(Scalar { ty: Type::I32, bits: 1 << 32 }).ty);
    refuses("Pow takes 2 operands, not 1", |b| b.call(Elementary::Pow, &[b.constant(1.0)]).ty);
    refuses("3, is not a power of two", |b| b.lookup(&[0.0; 3], b.item()).ty);
    refuses("where bool is needed", |b| b.when(b.item(), || ()));
    refuses("an atomic acts on f64", |b| b.atomic(AtomicOp::Add, b.buffer(Type::F64), 0, 1.0));
    refuses("a buffer holds bool", |b| b.buffer(Type::Bool));
}

#[test]
fn wrong_structure_is_refused() {
    refuses("not visible", |b| {
        let mut escaped = b.item();
        b.count(0, 1, |counter| escaped = counter);
        (escaped + 1).ty
    });
    refuses("an attempt writes", |b| b.attempt(|| b.count(0, 1, |n| b.store(b.buffer(Type::I64), n, n))));
    refuses("an attempt holds a barrier", |b| b.attempt(|| b.barrier()));
    refuses("more than 49152 bytes", |b| b.group_array(Type::F64, 6145));
    assert_refused(&Builder::with_groups("", 48).finish(), "group size 48");
    assert_refused(&Kernel { group: None, ..grouped(Builder::barrier) }, "needs groups");

    let mut kernel = sample();
    kernel.buffers[0].written = false;
    assert_refused(&kernel, "not marked");
    let mut kernel = sample();
    kernel.body.block.insert(0, kernel.body.block[0].clone());
    assert_refused(&kernel, "v0 is defined twice");
}

#[test]
fn nesting_is_limited() {
    fn nest(b: &Builder, depth: usize) {
        if depth > 0 {
            b.when(b.constant(true), || nest(b, depth - 1));
        }
    }
    assert_eq!(verify(&grouped(|b| nest(b, MAX_NESTING))), Ok(()));
    refuses("nested", |b| nest(b, MAX_NESTING + 1));
}

#[test]
fn a_group_must_reach_a_barrier_together() {
    refuses("may differ", |b| b.when(b.index_in_group().lt(3), || b.barrier()));
    refuses("may differ", |b| b.count(0, b.load(b.buffer(Type::I64), b.item()), |_| b.barrier()));
    refuses("may differ", |b| {
        let stop = b.local(Type::Bool);
        let test = || {
            b.barrier();
            !b.get(stop)
        };
        b.repeat_while(test, || b.when(b.item().equals(0), || b.set(stop, true)));
    });
    let together = grouped(|b| {
        let left = b.local_from(b.load(b.buffer(Type::I64), b.group_index()));
        b.repeat_while(
            || b.get(left).gt(0),
            || {
                b.barrier();
                b.set(left, b.get(left) - 1);
            },
        );
    });
    assert_eq!(verify(&together), Ok(()));
}

#[test]
fn damaged_kernels_never_panic() {
    let text = serde_json::to_string(&sample()).unwrap();
    let (mut accepted, mut refused) = (0, 0);
    for (position, _) in text.match_indices(|c: char| c.is_ascii_digit()) {
        for number in ["0", "1", "3", "9", "14", "4294967295"] {
            let damaged = format!("{}{number}{}", &text[..position], &text[position + 1..]);
            let Ok(kernel) = serde_json::from_str::<Kernel>(&damaged) else { continue };
            assert!(kernel.to_string().ends_with("end\n"));
            *if verify(&kernel).is_ok() { &mut accepted } else { &mut refused } += 1;
        }
    }
    assert!(accepted > 50 && refused > 200, "{accepted} {refused}");
}
