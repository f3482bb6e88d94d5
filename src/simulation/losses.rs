//! Which samples the contract lets each stop, crash and power cut lose or send twice.

use std::collections::BTreeSet;
use std::time::Instant;

use super::core::Core;

#[derive(Default)]
pub struct Losses {
    /// Each with how many of its samples may be lost.
    allowances: Vec<(BTreeSet<u32>, u64)>,
}

impl Losses {
    /// At most `count` of the samples that have not arrived, and whose time of fetching passes
    /// `at_risk`.
    pub fn allow(&mut self, core: &Core, count: u64, at_risk: impl Fn(Instant) -> bool) {
        let missing = core.missing().into_iter();
        let serials = missing.filter(|serial| at_risk(core.samples[*serial as usize].fetched));
        self.allowances.push((serials.collect(), count));
        // Those without a number first, so that no count is used up needlessly.
        self.allowances.sort_by_key(|(_, count)| *count != u64::MAX);
    }

    /// The samples that have not arrived, and that nothing excuses.
    pub fn unexplained(&self, core: &Core) -> Vec<u32> {
        let mut left = Vec::from_iter(self.allowances.iter().map(|(_, count)| *count));
        let mut is_excused = |serial: &u32| {
            let fits =
                |index: &usize| left[*index] > 0 && self.allowances[*index].0.contains(serial);
            (0..self.allowances.len()).find(fits).map(|index| left[index] -= 1).is_some()
        };
        // Those that may only be set aside come last, for the same reason.
        let mut missing = core.missing();
        missing.sort_by_key(|serial| core.refused.contains(serial));
        missing.into_iter().filter(|serial| !is_excused(serial)).collect()
    }
}
