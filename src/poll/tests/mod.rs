mod digest;
mod workers;
