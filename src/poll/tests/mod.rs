mod state_log;
mod workers;
