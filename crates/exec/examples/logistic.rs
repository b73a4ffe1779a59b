//! An ordinary cudarc program, for `blastema exec` to run: it iterates the logistic map from many starting points.

use cudarc::driver::{CudaContext, DriverError, LaunchConfig, PushKernelArg};
use cudarc::nvrtc::Ptx;

const POINTS: u32 = 4096;
const KERNEL: &str = "
.version 7.0
.target sm_70
.address_size 64
.visible .entry iterate(.param .u64 points, .param .f64 rate)
{
    .reg .b32 %r<3>;
    .reg .b64 %at;
    .reg .f64 %x, %rest, %rate;
    mov.u32 %r0, %ctaid.x;
    mov.u32 %r1, %ntid.x;
    mov.u32 %r2, %tid.x;
    mad.lo.u32 %r0, %r0, %r1, %r2;
    ld.param.u64 %at, [points];
    ld.param.f64 %rate, [rate];
    mad.wide.u32 %at, %r0, 8, %at;
    ld.f64 %x, [%at];
    sub.rn.f64 %rest, 1.0, %x;
    mul.rn.f64 %x, %x, %rate;
    mul.rn.f64 %x, %x, %rest;
    st.f64 [%at], %x;
    ret;
}";

fn main() -> Result<(), DriverError> {
    let context = CudaContext::new(0)?;
    let stream = context.default_stream();
    let iterate = context.load_module(Ptx::from_src(KERNEL))?.load_function("iterate")?;
    let starts: Vec<f64> = (1..=POINTS).map(|index| f64::from(index) / f64::from(POINTS + 1)).collect();
    let mut points = stream.clone_htod(&starts)?;
    for step in 0..100 {
        let mut launch = stream.launch_builder(&iterate);
        // SAFETY: these are the kernel's parameters, and there is a point for each thread.
        unsafe { launch.arg(&mut points).arg(&3.9_f64).launch(LaunchConfig::for_num_elems(POINTS)) }?;
        if step == 50 && std::env::var_os("PAUSE_HALFWAY").is_some() {
            eprintln!("halfway");
            std::io::stdin().lines().next();
        }
    }
    println!("sum {}", stream.clone_dtoh(&points)?.iter().sum::<f64>());
    Ok(())
}
