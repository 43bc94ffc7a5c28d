//! The signals that would end the process in the middle of a write.

use std::ffi::c_int;

use signal_hook::consts::signal::*;

/// Those that a terminal, a job scheduler or a resource limit sends, unless the caller ignores them. `nohup` and
/// a shell's `&` do that to keep a command running.
#[cfg(unix)]
pub(super) fn fatal() -> impl Iterator<Item = c_int> {
    let all = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ];
    all.into_iter().filter(|&signal| !is_ignored(signal))
}

#[cfg(not(unix))]
pub(super) fn fatal() -> impl Iterator<Item = c_int> {
    [SIGINT, SIGTERM].into_iter()
}

#[cfg(unix)]
#[allow(unsafe_code)]
fn is_ignored(signal: c_int) -> bool {
    // SAFETY: all zeros is a valid `sigaction`. Without a new action, the call only fills in the current one.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut current) == 0 && current.sa_sigaction == libc::SIG_IGN
    }
}
