//! Loopback addresses and listeners.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};
use std::thread;

/// An address that nothing else uses, even while nothing listens on it: the host comes from our
/// process ID, and the port lies below those that the kernel hands out.
pub fn unused_address() -> SocketAddr {
    static NEXT_PORT: AtomicU16 = AtomicU16::new(21_000);
    let host = Ipv4Addr::from_bits(0x7f40_0000 + std::process::id());
    SocketAddr::from((host, NEXT_PORT.fetch_add(1, Ordering::Relaxed)))
}

pub fn url_at(address: SocketAddr) -> String {
    format!("http://{address}/diag")
}

/// Accepts connections until it is dropped.
pub struct Listener {
    pub address: SocketAddr,
    socket: Arc<TcpListener>,
}

impl Listener {
    pub fn start(address: SocketAddr, mut accept: impl FnMut(TcpStream) + Send + 'static) -> Self {
        let socket = Arc::new(TcpListener::bind(address).unwrap());
        let address = socket.local_addr().unwrap();
        let accepting = Arc::clone(&socket);
        thread::spawn(move || {
            while let Ok((stream, _)) = accepting.accept() {
                let _ = stream.set_nodelay(true);
                accept(stream);
            }
        });
        Self { address, socket }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // Wakes the blocked `accept`.
        let _ = rustix::net::shutdown(&*self.socket, rustix::net::Shutdown::Both);
    }
}
