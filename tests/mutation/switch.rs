//! Selects the mutant that `HSP_MUTANT` names. Without it, reports each mutant that is reached.

use std::io::Write;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

static SELECTED: OnceLock<Option<usize>> = OnceLock::new();
static REACHED: [AtomicBool; 1 << 16] = [const { AtomicBool::new(false) }; _];

pub fn is_on(mutant: usize) -> bool {
    match SELECTED.get_or_init(|| std::env::var("HSP_MUTANT").ok()?.parse().ok()) {
        Some(selected) => *selected == mutant,
        None => {
            if !REACHED[mutant].swap(true, Ordering::Relaxed) {
                // Not `eprintln!`, which the test harness would capture.
                std::io::stderr().write_all(format!("reached {mutant}\n").as_bytes()).unwrap();
            }
            false
        }
    }
}
