//! Process settings, and every use of `unsafe`.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_ulong, c_void};
use std::ops::Range;
use std::sync::Arc;

use grpcio::GrpcSlice;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Sets up the C library. Call it before any thread starts.
pub fn prepare_process() {
    #[cfg(target_env = "gnu")]
    glibc::prepare();
    widen_futex_table();
}

/// Since Linux 6.17 a process's sleeping threads share a hash table that is sized by the number of
/// cores. With thousands of idle workers in it, every wake-up would walk a long chain.
fn widen_futex_table() {
    const PR_FUTEX_HASH: c_int = 78;
    const SET_SLOTS: c_ulong = 1;
    const SLOTS: c_ulong = 4096;
    const NONE: c_ulong = 0;
    // SAFETY: every argument is a number. An older kernel refuses the call, and needs none.
    unsafe { libc::prctl(PR_FUTEX_HASH, SET_SLOTS, SLOTS, NONE, NONE) };
}

/// Hands freed heap pages back to the kernel.
pub fn release_free_memory() {
    // SAFETY: `malloc_trim` takes the allocator's own locks and touches only free chunks.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Lets whatever is running finish its turn when this thread wakes. Its share of the processor
/// stays the same, and workers that wake together no longer interrupt each other. A policy that
/// the operator has chosen stays.
pub fn stop_preempting() {
    // SAFETY: all zeros is a valid `sched_param`, which the call only reads. A refusal is harmless.
    unsafe {
        if libc::sched_getscheduler(0) == libc::SCHED_OTHER {
            libc::sched_setscheduler(0, libc::SCHED_BATCH, &std::mem::zeroed());
        }
    }
}

#[cfg(target_env = "gnu")]
mod glibc {
    use std::ffi::{c_char, c_int};

    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
    }

    pub fn prepare() {
        // SAFETY: `mallopt` only stores numbers, and no other thread is allocating yet.
        unsafe {
            // Workers allocate what the sender frees, so more arenas only strand memory.
            libc::mallopt(libc::M_ARENA_MAX, 1);
            // Bodies reuse warm pages, and `release_free_memory` returns what a burst left.
            libc::mallopt(libc::M_MMAP_THRESHOLD, 2 << 20);
            libc::mallopt(libc::M_TRIM_THRESHOLD, c_int::MAX);
        }
        // A static glibc has these two built in. Any other would be loaded from the host's
        // glibc, of another version, and can crash.
        if cfg!(target_feature = "crt-static") {
            // SAFETY: both strings end in NUL, and no other thread is looking up a name yet.
            unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
        }
    }
}

/// Raises the soft limit on open files to the hard one, and returns the limit now in force.
pub fn raise_open_file_limit() -> u64 {
    let maximum = getrlimit(Resource::Nofile).maximum;
    // A refusal shows in the result.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Lends `bytes[range]` to gRPC, which keeps the `Arc` until it has written them.
pub fn lend_to_grpc(bytes: Arc<Vec<u8>>, range: Range<usize>) -> GrpcSlice {
    unsafe extern "C" fn give_back(owner: *mut c_void) {
        // SAFETY: `owner` came from `Arc::into_raw` below, and gRPC calls this once.
        drop(unsafe { Arc::from_raw(owner.cast::<Vec<u8>>()) });
    }

    let part = &bytes[range];
    let (start, len) = (part.as_ptr().cast_mut().cast(), part.len());
    let owner = Arc::into_raw(bytes).cast_mut().cast();
    let mut slice = GrpcSlice::default();
    // SAFETY: the `Arc` keeps the bytes alive and unchanged until `give_back`, and gRPC only reads
    // what it sends. The empty slice that is overwritten owns nothing.
    unsafe {
        *slice.as_mut_ptr() =
            grpcio_sys::grpc_slice_new_with_user_data(start, len, Some(give_back), owner);
    }
    slice
}
