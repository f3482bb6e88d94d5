mod connection;
mod forms;
mod limits;
mod mutations;
mod script;
mod timeout;
