//! Brings the schedule's endpoints and devices in line with a configuration.

use std::collections::HashMap;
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
        let mut grids = self.new_grids(polling, &staying, now).into_iter();
        for (endpoint, stays) in polling.endpoints.iter().zip(staying) {
            let grid = grids.next().flatten();
            let id = stays.unwrap_or_else(|| {
                changes.added.push(endpoint.clone());
                self.add(endpoint, grid.expect("a new endpoint has a new grid"), &mut devices, now)
            });
            self.update(id, endpoint, grid, now, &mut changes);
            self.listed.push(id);
        }

        leaving.values().for_each(|&id| self.endpoints[id].removed = true);
        for (_, device) in &mut self.devices {
            device.turns.retain(|id| self.endpoints[id].is_polled());
            device.enabled.clear();
        }
        for &id in self.listed.iter().filter(|&&id| self.endpoints[id].is_polled()) {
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

    /// A grid for each endpoint that is new, resumed or has a new interval, spread among themselves.
    fn new_grids(
        &self,
        polling: &Polling,
        staying: &[Option<EndpointId>],
        now: Instant,
    ) -> Vec<Option<Grid>> {
        let needs_grid = |(endpoint, stays): &(&Arc<Endpoint>, &Option<EndpointId>)| {
            stays.map(|id| &self.endpoints[id]).is_none_or(|old| {
                old.grid.interval != endpoint.interval || endpoint.enabled && !old.endpoint.enabled
            })
        };
        let all = || polling.endpoints.iter().zip(staying);
        let (count, polls_per_second) =
            (all().filter(needs_grid).count(), polling.polls_per_second());
        let epoch = if self.polling { Grid::slot_from(self.epoch, now) } else { self.epoch };
        let mut ranks = (0..count).map(|index| Rank { index, count, polls_per_second });
        all()
            .map(|pair| {
                let rank = needs_grid(&pair).then(|| ranks.next())??;
                Some(Grid::spread(epoch, pair.0.interval, rank))
            })
            .collect()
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
        })
    }

    fn update(
        &mut self,
        id: EndpointId,
        endpoint: &Arc<Endpoint>,
        grid: Option<Grid>,
        now: Instant,
        changes: &mut Changes,
    ) {
        let entry = &mut self.endpoints[id];
        let old = std::mem::replace(&mut entry.endpoint, endpoint.clone());
        match (old.enabled, endpoint.enabled) {
            (true, false) => changes.paused.push(endpoint.clone()),
            (false, true) => {
                entry.history.restart_as(EndpointState::Pending);
                changes.resumed.push(endpoint.clone());
            }
            _ if old != *endpoint => changes.changed.push(endpoint.clone()),
            _ => {}
        }
        if !endpoint.enabled && entry.history.status.state != EndpointState::Paused {
            self.pause(id);
        }
        let entry = &mut self.endpoints[id];
        if let Some(grid) = grid {
            entry.grid = grid;
            if entry.history.is_on_grid() {
                self.set_timer(id, Some(grid.tick_from(now)));
            }
        }
    }

    /// Also closes the connection: a device under maintenance may have no other to offer.
    fn pause(&mut self, id: EndpointId) {
        let entry = &mut self.endpoints[id];
        entry.history.restart_as(EndpointState::Paused);
        entry.poll.take_if(|stage| *stage == Stage::Waiting);
        self.devices[entry.device].connection = C::default();
        self.set_timer(id, None);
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
