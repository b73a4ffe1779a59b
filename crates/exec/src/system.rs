//! The few calls of the C library that the standard one lacks.

use std::fs::File;
use std::io;
use std::os::fd::FromRawFd;
use std::sync::atomic::{AtomicI32, Ordering};

/// Has freed buffers kept for the next transfer. Fresh pages would cost more than copying into them does.
pub fn recycle_large_allocations() {
    #[cfg(target_env = "gnu")]
    for (option, bytes) in
        [(libc::M_MMAP_THRESHOLD, 32 << 20), (libc::M_TRIM_THRESHOLD, 256 << 20), (libc::M_TOP_PAD, 64 << 20)]
    {
        // SAFETY: it only tunes the allocator.
        unsafe { libc::mallopt(option, bytes) };
    }
}

/// Sends this process's standard output, where the driver puts what kernels print, to a file in memory.
pub fn capture_output() -> io::Result<File> {
    // SAFETY: the name ends in NUL, and the descriptor is checked and new.
    unsafe {
        let descriptor = libc::memfd_create(c"printed".as_ptr(), libc::MFD_CLOEXEC);
        if descriptor < 0 || libc::dup2(descriptor, libc::STDOUT_FILENO) < 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(File::from_raw_fd(descriptor))
    }
}

pub fn flush_c_streams() {
    // SAFETY: null stands for all streams.
    unsafe { libc::fflush(std::ptr::null_mut()) };
}

static PROGRAM: AtomicI32 = AtomicI32::new(0);

/// Leaves it to the program what a signal means: it may still need its GPU to tidy up.
pub fn forward_signals(program: u32) {
    extern "C" fn forward(signal: i32, details: *mut libc::siginfo_t, _: *mut libc::c_void) {
        // SAFETY: the system gives the details, and `kill` may be called from a handler. What a terminal sends comes
        // from the kernel, and has reached the program already.
        unsafe {
            if (*details).si_code <= 0 {
                libc::kill(PROGRAM.load(Ordering::SeqCst), signal);
            }
        }
    }
    PROGRAM.store(program as i32, Ordering::SeqCst);
    for signal in [libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGHUP, libc::SIGUSR1, libc::SIGUSR2] {
        // SAFETY: zeros are an empty action, and the handler has the form that `SA_SIGINFO` asks for.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            (action.sa_sigaction, action.sa_flags) =
                (forward as *const () as usize, libc::SA_SIGINFO | libc::SA_RESTART);
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}
