mod delivery;
mod outage;
mod refusals;
mod sizes;
mod unacknowledged;
