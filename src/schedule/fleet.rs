//! Brings the schedule's endpoints and devices in line with a configuration.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use super::{DeviceEntry, DeviceId, Entry, Schedule, Stage};
use crate::config::{Device, Endpoint, Polling};
use crate::schedule::grid::{Grid, Rank};
use crate::schedule::history::History;
use crate::schedule::turns::{EndpointId, Turns};
use crate::status::EndpointState;

/// What a configuration did to the endpoints.
#[derive(Debug, Default)]
pub struct Changes {
    pub added: Vec<Arc<Endpoint>>,
    pub removed: Vec<Arc<Endpoint>>,
    pub paused: Vec<Arc<Endpoint>>,
    pub resumed: Vec<Arc<Endpoint>>,
    /// In a setting, the name or the group.
    pub changed: Vec<Arc<Endpoint>>,
    /// The failing endpoints, which are tried at once.
    pub retried: usize,
    /// With the removed ones whose last poll is still running.
    pub devices: usize,
}

impl<C: Default> Schedule<C> {
    /// Endpoints that stay keep their state and, if the interval is the same, their grid.
    pub fn configure(&mut self, polling: &Polling, now: Instant) -> Changes {
        self.retries = polling.retries;
        self.rate_limit = polling.rate_limit;
        let old_list = std::mem::take(&mut self.listed);
        let mut leaving: HashMap<String, EndpointId> =
            old_list.iter().map(|&id| (self.endpoints[id].endpoint.identity(), id)).collect();
        let staying: Vec<Option<EndpointId>> =
            polling.endpoints.iter().map(|endpoint| leaving.remove(&endpoint.identity())).collect();

        let mut changes = Changes::default();
        let mut devices = self.devices.iter().map(|(id, d)| (d.device.clone(), id)).collect();
        let (count, polls_per_second) = (polling.endpoints.len(), polling.polls_per_second());
        let mut starting = Vec::new();
        for (index, (endpoint, stays)) in polling.endpoints.iter().zip(staying).enumerate() {
            let grid = Grid::new(endpoint, Rank { index, count }, polls_per_second, self.anchor);
            let id = stays.unwrap_or_else(|| {
                changes.added.push(endpoint.clone());
                self.add(endpoint, grid, &mut devices, now)
            });
            let has_new_grid = self.update(id, endpoint, grid, &mut changes);
            if self.apply_pause(id) || has_new_grid || stays.is_none() {
                starting.push(id);
            }
            self.listed.push(id);
        }
        self.set_first_timers(&starting, now);

        leaving.values().for_each(|&id| self.endpoints[id].removed = true);
        self.drop_turns_of_unpolled();
        self.devices.iter_mut().for_each(|(_, device)| device.enabled.clear());
        for &id in self.listed.iter().filter(|&&id| self.endpoints[id].endpoint.enabled) {
            self.devices[self.endpoints[id].device].enabled.push(id);
        }
        for id in old_list {
            if self.endpoints[id].removed {
                changes.removed.push(self.endpoints[id].endpoint.clone());
                self.set_timer(id, None);
                if matches!(self.endpoints[id].poll, None | Some(Stage::Waiting)) {
                    self.forget(id);
                }
            }
        }
        for id in self.listed.clone() {
            if self.endpoints[id].history.status.state.is_failing() {
                changes.retried += 1;
                self.retry(id, now);
            }
        }
        Changes { devices: self.devices.len(), ..changes }
    }

    /// Pauses the endpoints with these URLs, and resumes those that an earlier call has paused.
    pub fn pause_for(&mut self, urls: BTreeSet<String>, cause: &'static str, now: Instant) {
        if urls != self.paused.0 {
            self.paused = (urls, cause);
            let mut resumed = self.listed.clone();
            resumed.retain(|id| self.apply_pause(*id));
            self.drop_turns_of_unpolled();
            self.set_first_timers(&resumed, now);
        }
    }

    fn drop_turns_of_unpolled(&mut self) {
        for (_, device) in &mut self.devices {
            device.turns.retain(|id| self.endpoints[id].is_polled());
        }
    }

    fn add(
        &mut self,
        endpoint: &Arc<Endpoint>,
        grid: Grid,
        devices: &mut HashMap<Device, DeviceId>,
        now: Instant,
    ) -> EndpointId {
        let device = *devices.entry(endpoint.device.clone()).or_insert_with_key(|device| {
            let (device, turns) = (device.clone(), Turns::default());
            self.devices.insert(DeviceEntry {
                device,
                turns,
                connection: C::default(),
                endpoints: 0,
                enabled: Vec::new(),
            })
        });
        self.devices[device].endpoints += 1;
        self.endpoints.insert(Entry {
            endpoint: endpoint.clone(),
            device,
            grid,
            next: None,
            poll: None,
            due: now,
            last_start: None,
            history: History::default(),
            removed: false,
            is_paused: false,
            starved_at: None,
        })
    }

    /// Returns whether its timer has to be set anew.
    fn update(
        &mut self,
        id: EndpointId,
        endpoint: &Arc<Endpoint>,
        grid: Grid,
        changes: &mut Changes,
    ) -> bool {
        let entry = &mut self.endpoints[id];
        let old = std::mem::replace(&mut entry.endpoint, endpoint.clone());
        match (old.enabled, endpoint.enabled) {
            (true, false) => changes.paused.push(endpoint.clone()),
            (false, true) => changes.resumed.push(endpoint.clone()),
            _ if old != *endpoint => changes.changed.push(endpoint.clone()),
            _ => {}
        }
        let is_new = entry.grid.interval != grid.interval;
        if is_new {
            entry.grid = grid;
        }
        is_new && entry.history.is_on_grid()
    }

    /// Pauses or resumes an endpoint, as need be. Returns whether it is resumed.
    fn apply_pause(&mut self, id: EndpointId) -> bool {
        let entry = &mut self.endpoints[id];
        entry.is_paused = self.paused.0.contains(&*entry.endpoint.url);
        let (was_paused, is_polled) =
            (entry.history.status.state == EndpointState::Paused, entry.is_polled());
        if is_polled && was_paused {
            entry.history.restart_as(EndpointState::Pending);
        } else if !is_polled {
            entry.history.restart_as(EndpointState::Paused);
            entry.history.status.last_error = entry.is_paused.then(|| self.paused.1.into());
            entry.poll.take_if(|stage| *stage == Stage::Waiting);
            if !was_paused {
                // A device under maintenance may have no other connection to offer.
                self.devices[entry.device].connection = C::default();
            }
            self.set_timer(id, None);
        }
        is_polled && was_paused
    }

    /// Tries a failing endpoint as soon as the rate limit allows.
    fn retry(&mut self, id: EndpointId, now: Instant) {
        let entry = &mut self.endpoints[id];
        let allowed =
            entry.last_start.map_or(now, |start| now.max(start.time + self.rate_limit.period));
        match entry.poll {
            Some(Stage::Running) => entry.history.retry_at_once = true,
            Some(Stage::Waiting | Stage::Queued) => {}
            None if !entry.history.is_on_grid() => self.set_timer(id, Some(allowed)),
            // A rejected endpoint's timer has to stay on its grid.
            None if allowed == now => self.open_poll(id, now, now),
            None => {}
        }
    }

    /// Drops a removed endpoint and, with a device's last one, the device and its connection.
    pub(super) fn forget(&mut self, id: EndpointId) {
        let device = self.endpoints.remove(id).device;
        self.devices[device].endpoints -= 1;
        if self.devices[device].endpoints == 0 {
            self.devices.remove(device);
        }
    }
}
