//! Brings the schedule's endpoints and devices in line with a configuration.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use super::{DeviceEntry, DeviceId, Entry, Schedule, Stage};
use crate::config::{Device, Endpoint, Polling};
use crate::schedule::grid::{Grid, Rank};
use crate::schedule::history::History;
use crate::schedule::turns::{EndpointId, Turns};

/// The URLs that a configuration added and removed.
#[derive(Debug, Default)]
pub struct Changes {
    pub added: Vec<Arc<str>>,
    pub removed: Vec<Arc<str>>,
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
                changes.added.push(endpoint.url.clone());
                self.add(endpoint, grid.expect("a new endpoint has a new grid"), &mut devices, now)
            });
            self.update(id, endpoint, grid, now);
            self.listed.push(id);
        }

        leaving.values().for_each(|&id| self.endpoints[id].removed = true);
        for (_, device) in &mut self.devices {
            device.turns.retain(|id| !self.endpoints[id].removed);
        }
        for id in old_list {
            if self.endpoints[id].removed {
                changes.removed.push(self.endpoints[id].endpoint.url.clone());
                self.set_timer(id, None);
                if matches!(self.endpoints[id].poll, None | Some(Stage::Waiting)) {
                    self.forget(id);
                }
            }
        }
        Changes { devices: self.devices.len(), ..changes }
    }

    /// A grid for each endpoint that is new or has a new interval, spread among themselves.
    fn new_grids(
        &self,
        polling: &Polling,
        staying: &[Option<EndpointId>],
        now: Instant,
    ) -> Vec<Option<Grid>> {
        let needs_grid = |(endpoint, stays): &(&Arc<Endpoint>, &Option<EndpointId>)| {
            stays.is_none_or(|id| self.endpoints[id].grid.interval != endpoint.interval)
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
            history: History::new(endpoint.url.clone()),
            removed: false,
        })
    }

    fn update(
        &mut self,
        id: EndpointId,
        endpoint: &Arc<Endpoint>,
        grid: Option<Grid>,
        now: Instant,
    ) {
        let entry = &mut self.endpoints[id];
        entry.endpoint = endpoint.clone();
        entry.history.status.url = endpoint.url.clone();
        if let Some(grid) = grid {
            entry.grid = grid;
            if entry.history.is_on_grid() {
                self.set_timer(id, Some(grid.tick_from(now)));
            }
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
