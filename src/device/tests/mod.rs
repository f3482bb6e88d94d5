mod connection;
mod forms;
mod mutations;
mod script;
mod timeout;
