//! The real schedule, ring, courier and spool in virtual time, under faults drawn from a seed.
//!
//! Only the threads, the devices and the Core are stand-ins. Safety is checked after every step,
//! and recovery once the faults have ended.

mod core;
mod process;
mod world;

use crate::testing::for_each_seed;
use world::World;

/// Verifies: US-2, FR-16, FR-19, FR-20, FR-26, FR-27, FR-30, FR-31, ADR-9, Norm-3, Norm-4
#[test]
fn under_any_faults_the_books_balance_and_afterwards_everything_has_arrived() {
    for_each_seed(300, |random| {
        let mut world = World::new(random.fork());
        world.run_with_faults(90.0);
        world.run_until_recovered();
        world.check_every_endpoint_is_on_its_grid();
        world.stop_and_check_every_sample_arrived();
    });
}
