//! The real schedule, ring, backlog and delivery in virtual time, under faults drawn from a seed.
//!
//! Only the threads, the devices, the disk and the Core are stand-ins. Safety is checked after
//! every step, and recovery once the faults have ended.

mod bench;
mod core;
mod disk;
mod losses;
mod pipeline;
mod process;
mod world;

pub use self::core::CoreState;
use crate::testing::for_each_seed;
pub use bench::Bench;
pub use disk::{Faults, MemoryDisk};
use world::World;

fn simulate(mut world: World, seconds: f64) {
    world.run_with_faults(seconds);
    world.check_nothing_stays_blocked();
    world.retry_what_is_set_aside();
    world.check_every_endpoint_is_on_its_grid();
    world.stop_and_check_every_sample_arrived();
}

/// Verifies: US-2, FR-16, FR-19, FR-20, FR-26, FR-27, FR-30, FR-31, ADR-9, Norm-3, Norm-4
#[test]
fn under_any_faults_the_counters_add_up_and_afterwards_everything_has_arrived() {
    for_each_seed(300, |random| simulate(World::new(random.fork(), false), 90.0));
}

/// Verifies: US-2, NFR-2
#[test]
fn with_large_bodies_memory_and_the_window_stay_within_their_bounds() {
    for_each_seed(8, |random| simulate(World::new(random.fork(), true), 60.0));
}
