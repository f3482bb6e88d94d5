//! A scripted HTTP device on a raw socket, which records what it is asked.

use std::collections::HashMap;
use std::io::{self, Read};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Instant;

use rustix::io::Errno;
use rustix::net::RecvFlags;

use super::net::Listener;
use super::{Gate, Reply, unused_address, url_at, wait_until};

/// A body that holds a number, and spaces up to `size` bytes.
pub fn padded(number: usize, size: usize) -> Vec<u8> {
    let digits = number.to_string();
    let spaces = " ".repeat(size.saturating_sub(digits.len()));
    (digits + &spaces).into_bytes()
}

/// One request, as the device saw it.
#[derive(Clone, Debug)]
pub struct Visit {
    /// Counts the device's requests from 0.
    pub number: usize,
    /// Whether its connection had carried a request before.
    pub reused: bool,
    /// All that one read of the socket gave.
    pub head: String,
    pub at: Instant,
}

impl Visit {
    pub fn path(&self) -> &str {
        self.head.split(' ').nth(1).unwrap_or_default()
    }
}

#[derive(Default)]
struct Record {
    visits: Vec<Visit>,
    connections: usize,
    open: HashMap<usize, Arc<TcpStream>>,
    overlapped: bool,
}

type Script = dyn Fn(&Visit) -> Reply + Send + Sync;

pub struct Device {
    listener: Listener,
    record: Arc<Mutex<Record>>,
}

impl Device {
    /// Serves the bodies `0`, `1`, `2` and so on, so that a loss or a reordering shows.
    pub fn counting() -> Self {
        Self::counting_padded(0)
    }

    /// The same, with spaces up to `size` bytes.
    pub fn counting_padded(size: usize) -> Self {
        Self::scripted(move |visit| Reply::ok(padded(visit.number, size)))
    }

    /// A counting device that answers nothing until the gate opens.
    pub fn counting_behind(gate: &Gate) -> Self {
        let gate = gate.clone();
        Self::scripted(move |visit| Reply::ok(visit.number.to_string()).behind(&gate))
    }

    /// Counts up to `samples` once the gate opens, and fails from then on: a load of known size.
    pub fn serving_only(samples: usize, gate: &Gate) -> Self {
        let gate = gate.clone();
        Self::scripted(move |visit| match visit.number {
            number if number < samples => Reply::ok(number.to_string()).behind(&gate),
            _ => Reply::status("410 Gone"),
        })
    }

    pub fn always(reply: Reply) -> Self {
        Self::scripted(move |_| reply.clone())
    }

    pub fn scripted(script: impl Fn(&Visit) -> Reply + Send + Sync + 'static) -> Self {
        Self::at(unused_address(), script)
    }

    pub fn at(
        address: SocketAddr,
        script: impl Fn(&Visit) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let script: Arc<Script> = Arc::new(script);
        let record = Arc::new(Mutex::new(Record::default()));
        let shared = Arc::clone(&record);
        let listener = Listener::start(address, move |stream| {
            let stream = Arc::new(stream);
            let connection = shared.lock().unwrap().admit(&stream);
            let (record, script) = (Arc::clone(&shared), Arc::clone(&script));
            thread::spawn(move || {
                // An error is HSP hanging up, which many tests expect.
                let _ = serve(&stream, &record, &*script);
                record.lock().unwrap().open.remove(&connection);
            });
        });
        Self { listener, record }
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address
    }

    pub fn url(&self) -> String {
        url_at(self.address())
    }

    pub fn visits(&self) -> Vec<Visit> {
        self.record().visits.clone()
    }

    pub fn polls(&self) -> usize {
        self.record().visits.len()
    }

    pub fn connections(&self) -> usize {
        self.record().connections
    }

    pub fn is_connected(&self) -> bool {
        !self.record().open.is_empty()
    }

    pub fn had_two_connections_at_once(&self) -> bool {
        self.record().overlapped
    }

    #[track_caller]
    pub fn wait_for_polls(&self, count: usize) {
        let what = format!("{count} polls of {}", self.url());
        wait_until(&what, || self.polls() >= count);
    }

    #[track_caller]
    pub fn wait_for_more_polls(&self, count: usize) {
        self.wait_for_polls(self.polls() + count);
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap()
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        for stream in self.record().open.values() {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }
}

impl Record {
    fn admit(&mut self, stream: &Arc<TcpStream>) -> usize {
        // Asks the kernel, since an older connection's thread may not have seen its end yet.
        let peek = RecvFlags::PEEK | RecvFlags::DONTWAIT;
        self.overlapped |= self
            .open
            .values()
            .any(|older| rustix::net::recv(older, &mut [0], peek) == Err(Errno::AGAIN));
        self.connections += 1;
        self.open.insert(self.connections, Arc::clone(stream));
        self.connections
    }
}

fn serve(mut stream: &TcpStream, record: &Mutex<Record>, script: &Script) -> io::Result<()> {
    let mut buffer = vec![0; 64 * 1024];
    let mut reused = false;
    loop {
        // One read, as in small firmware: a request in two writes would count as two.
        let size = match stream.read(&mut buffer)? {
            0 => return Ok(()),
            size => size,
        };
        let visit = {
            let visits = &mut record.lock().unwrap().visits;
            let visit = Visit {
                number: visits.len(),
                reused,
                head: String::from_utf8_lossy(&buffer[..size]).into_owned(),
                at: Instant::now(),
            };
            visits.push(visit.clone());
            visit
        };
        if !script(&visit).play(stream)? {
            return Ok(());
        }
        reused = true;
    }
}
