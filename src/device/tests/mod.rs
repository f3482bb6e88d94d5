mod connection;
mod forms;
mod input;
mod limits;
mod mutations;
mod script;
mod timeout;
