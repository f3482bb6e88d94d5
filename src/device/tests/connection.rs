//! A device's connection while its name moves, fails to resolve, or has several addresses.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::config::Endpoint;
use crate::device::Connection;
use crate::device::names::{Answer, Resolver};
use crate::device::timeout::Timeout;
use crate::status::Failure;
use crate::testing::{at, secs};

const NEVER: Duration = Duration::from_secs(3600);
const OFTEN: Duration = Duration::from_millis(2);
const FAULT: &str = "temporary failure in name resolution";

/// One device, which listens on 127.0.0.1 and 127.0.0.2, and the name server that knows it.
struct Site {
    listeners: [TcpListener; 2],
    accepted: Vec<TcpStream>,
    endpoint: Endpoint,
    connection: Connection,
    /// Whoever holds this lock keeps the name server silent.
    answer: Arc<Mutex<Answer>>,
    questions: crossbeam_channel::Receiver<()>,
}

fn addresses(last_bytes: &[u8]) -> Answer {
    Ok(last_bytes.iter().map(|last| SocketAddr::from(([127, 0, 0, *last], 0))).collect())
}

impl Site {
    fn new(refresh_every: Duration, first_answer: Answer) -> Self {
        let first = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = first.local_addr().unwrap().port();
        let listeners = [first, TcpListener::bind(("127.0.0.2", port)).unwrap()];
        listeners.iter().for_each(|listener| listener.set_nonblocking(true).unwrap());
        let answer = Arc::new(Mutex::new(first_answer));
        let ((asked, questions), shared) = (crossbeam_channel::unbounded(), answer.clone());
        let look_up = move |_: &str| {
            let _ = asked.send(());
            shared.lock().unwrap().clone()
        };
        let endpoint = Endpoint::new(&format!("http://device:{port}/")).unwrap();
        let mut connection = Connection::default();
        connection.name =
            Some(Resolver::new(refresh_every, Box::new(look_up)).name(&endpoint.device.host));
        Self { listeners, accepted: Vec::new(), endpoint, connection, answer, questions }
    }

    /// Returns once a refresh has stored this answer.
    fn answer(&self, answer: Answer) {
        *self.answer.lock().unwrap() = answer;
        self.wait_for_questions(2);
    }

    fn wait_for_questions(&self, count: usize) {
        self.questions.try_iter().count();
        (0..count).for_each(|_| self.questions.recv_timeout(secs(20.0)).unwrap());
    }

    /// The last byte of the address that a poll at `time` connects to, or `None` if it reuses the
    /// kept connection.
    fn poll(&mut self, time: f64) -> Result<Option<u8>, Failure> {
        if let Some(stream) = self.connection.take_idle(at(time)) {
            self.connection.keep(stream, at(time));
            return Ok(None);
        }
        let stream =
            self.connection.open(&self.endpoint, &mut Timeout::new(secs(20.0), Instant::now()))?;
        self.connection.keep(stream, at(time));
        loop {
            for (listener, last_byte) in self.listeners.iter().zip(1..) {
                if let Ok((accepted, _)) = listener.accept() {
                    self.accepted.push(accepted);
                    return Ok(Some(last_byte));
                }
            }
        }
    }
}

/// Verifies: FR-14
#[test]
fn a_name_that_moves_is_followed_and_one_that_only_gains_an_address_is_not() {
    let mut site = Site::new(OFTEN, addresses(&[1]));
    assert_eq!(site.poll(0.0), Ok(Some(1)));

    site.answer(addresses(&[2, 1]));
    assert_eq!(site.poll(1.0), Ok(None));

    site.answer(addresses(&[2]));
    assert_eq!(site.poll(2.0), Ok(Some(2)));
}

/// Verifies: FR-14, Norm-3
#[test]
fn a_fault_of_the_resolver_keeps_the_last_addresses_and_a_silent_one_delays_no_poll() {
    let mut site = Site::new(OFTEN, Err(FAULT.into()));
    assert_eq!(
        &*site.poll(0.0).unwrap_err().cause,
        format!("the host name does not resolve ({FAULT})")
    );
    site.answer(addresses(&[1]));

    site.answer(Err(FAULT.into()));
    assert_eq!(site.poll(1.0), Ok(Some(1)));

    let answer = site.answer.clone();
    let _silence = answer.lock().unwrap();
    site.connection.close();
    assert_eq!([site.poll(2.0), site.poll(3.0)], [Ok(Some(1)), Ok(None)]);
}

/// Verifies: FR-14
#[test]
fn a_name_that_is_gone_keeps_its_open_connection_but_gets_no_new_one() {
    let mut site = Site::new(OFTEN, addresses(&[1]));
    assert_eq!(site.poll(0.0), Ok(Some(1)));

    site.answer(Err("name or service not known".into()));

    assert_eq!(site.poll(1.0), Ok(None));
    site.connection.close();
    assert!(site.poll(2.0).unwrap_err().cause.contains("does not resolve"));
}

/// Verifies: FR-14
#[test]
fn a_failed_connect_brings_the_refresh_forward() {
    let mut site = Site::new(NEVER, addresses(&[3]));
    site.connection.name.as_ref().unwrap().addresses().unwrap();
    *site.answer.lock().unwrap() = addresses(&[2]);
    assert_eq!(&*site.poll(0.0).unwrap_err().cause, "connection refused");

    let deadline = Instant::now() + secs(20.0);
    while site.poll(1.0) != Ok(Some(2)) {
        assert!(Instant::now() < deadline);
        std::thread::sleep(OFTEN);
    }
}

/// Verifies: FR-14
#[test]
fn an_address_that_refuses_gives_way_to_the_next_which_is_then_preferred() {
    let mut site = Site::new(OFTEN, addresses(&[3, 2, 1]));
    assert_eq!(site.poll(0.0), Ok(Some(2)));

    site.answer(addresses(&[1, 2]));
    site.connection.close();

    assert_eq!(site.poll(1.0), Ok(Some(2)));
}

/// Verifies: Norm-3
#[test]
fn a_connection_that_was_idle_for_90_s_is_not_reused() {
    let mut site = Site::new(NEVER, addresses(&[1]));

    assert_eq!([0.0, 89.0, 179.0].map(|time| site.poll(time).unwrap()), [Some(1), None, Some(1)]);
}

#[test]
fn a_name_that_no_device_has_is_no_longer_looked_up() {
    let mut site = Site::new(OFTEN, addresses(&[1]));
    site.wait_for_questions(1);

    site.connection = Connection::default();

    // A refresh may be running now. No other follows it.
    site.questions.try_iter().count();
    assert!((0..2).any(|_| site.questions.recv_timeout(OFTEN * 50).is_err()));
}
