mod connection;
mod timeout;
