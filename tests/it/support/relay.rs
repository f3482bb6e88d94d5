//! A TCP relay that can go silent, like a firewall that has forgotten a connection.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use super::net::Listener;
use super::{Gate, unused_address};

pub struct Relay {
    listener: Listener,
    /// Shared by the connections made since the last recovery, which never come back to life.
    silence: Arc<Mutex<Gate>>,
    connections: Arc<AtomicUsize>,
}

impl Relay {
    pub fn to(target: SocketAddr) -> Self {
        let silence = Arc::new(Mutex::new(Gate::default()));
        let connections = Arc::new(AtomicUsize::new(0));
        let (current, counter) = (Arc::clone(&silence), Arc::clone(&connections));
        let listener = Listener::start(unused_address(), move |near| {
            counter.fetch_add(1, Ordering::SeqCst);
            let Ok(far) = TcpStream::connect(target) else {
                return;
            };
            let (near, far) = (Arc::new(near), Arc::new(far));
            for (from, to) in [(Arc::clone(&near), Arc::clone(&far)), (far, near)] {
                let silence = current.lock().unwrap().clone();
                thread::spawn(move || forward(&from, &to, &silence));
            }
        });
        Self { listener, silence, connections }
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }

    /// Swallows every byte from now on, and closes nothing.
    pub fn go_silent(&self) {
        self.silence.lock().unwrap().open();
    }

    /// Lets new connections through.
    pub fn recover(&self) {
        *self.silence.lock().unwrap() = Gate::default();
    }
}

fn forward(mut from: &TcpStream, mut to: &TcpStream, silence: &Gate) {
    let mut buffer = vec![0; 64 * 1024];
    while let Ok(size @ 1..) = from.read(&mut buffer) {
        if !silence.is_open() && to.write_all(&buffer[..size]).is_err() {
            break;
        }
    }
    let _ = to.shutdown(Shutdown::Both);
}
