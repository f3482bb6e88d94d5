mod delivery;
mod in_flight;
mod outage;
mod refusals;
mod request_size;
mod search;
mod sizes;
mod unacknowledged;
