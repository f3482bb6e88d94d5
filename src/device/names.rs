//! Host names. A poll uses the addresses that are known, and other threads keep them fresh, so a
//! slow or silent name server delays no poll.

use std::collections::{BTreeSet, HashMap};
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::{Arc, Condvar, LazyLock, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use crate::status::Failure;
use crate::text;
use crate::threads::{self, lock};

const REFRESH_EVERY: Duration = Duration::from_secs(120);
/// A look-up that hangs blocks its thread. With several, the other names are still refreshed.
const MAX_THREADS: usize = 8;
/// How the C library says that a name server answered, and that the name has no address.
const NO_SUCH_NAME: [&str; 2] =
    ["name or service not known", "no address associated with hostname"];

pub static SYSTEM: LazyLock<Arc<Resolver>> =
    LazyLock::new(|| Resolver::new(REFRESH_EVERY, Box::new(ask_system)));

/// Addresses with port 0, or the C library's words for why there are none.
pub type Answer = Result<Vec<SocketAddr>, String>;
type LookUp = dyn Fn(&str) -> Answer + Send + Sync;

pub struct Resolver {
    refresh_every: Duration,
    look_up: Box<LookUp>,
    table: Mutex<Table>,
    changed: Condvar,
}

#[derive(Default)]
struct Table {
    names: HashMap<Arc<str>, Entry>,
    /// The next refresh of each name that is not being refreshed now.
    queue: BTreeSet<(Instant, Arc<str>)>,
    threads: usize,
}

struct Entry {
    name: Weak<Name>,
    due: Instant,
}

/// A name that is refreshed for as long as some device has it.
pub struct Name {
    host: Arc<str>,
    addresses: Mutex<Vec<SocketAddr>>,
    resolver: Arc<Resolver>,
}

impl Resolver {
    pub fn new(refresh_every: Duration, look_up: Box<LookUp>) -> Arc<Self> {
        Arc::new(Self { refresh_every, look_up, table: Mutex::default(), changed: Condvar::new() })
    }

    pub fn name(self: &Arc<Self>, host: &Arc<str>) -> Arc<Name> {
        let mut table = lock(&self.table);
        if let Some(name) = table.names.get(host).and_then(|entry| entry.name.upgrade()) {
            return name;
        }
        let name = Arc::new(Name {
            host: host.clone(),
            addresses: Mutex::default(),
            resolver: self.clone(),
        });
        table.schedule(&name, Instant::now() + self.refresh_every);
        self.changed.notify_one();
        if table.threads < MAX_THREADS {
            let resolver = self.clone();
            let started = threads::spawn("resolver", move || resolver.refresh_names());
            table.threads += usize::from(started.is_ok());
        }
        name
    }

    #[inline(never)]
    fn refresh_names(&self) {
        loop {
            let name = self.wait_for_due_name();
            let started = Instant::now();
            let _busy = threads::busy("looking up", &name.host);
            if let Err(failure) = name.look_up() {
                log::debug!("Refresh of {} failed: {}", name.host, failure.cause);
            }
            lock(&self.table).schedule(&name, started + self.refresh_every);
        }
    }

    fn wait_for_due_name(&self) -> Arc<Name> {
        let mut table = lock(&self.table);
        loop {
            let now = Instant::now();
            if let Some(name) = table.take_due(now) {
                // The others may be asleep until a later time than the next name's.
                self.changed.notify_one();
                return name;
            }
            let wait = table.queue.first().map_or(self.refresh_every, |(due, _)| *due - now);
            table = self.wait(table, wait);
        }
    }

    fn wait<'a>(&self, table: MutexGuard<'a, Table>, most: Duration) -> MutexGuard<'a, Table> {
        self.changed.wait_timeout(table, most).unwrap_or_else(PoisonError::into_inner).0
    }
}

impl Table {
    fn schedule(&mut self, name: &Arc<Name>, due: Instant) {
        let entry = Entry { name: Arc::downgrade(name), due };
        if let Some(old) = self.names.insert(name.host.clone(), entry) {
            self.queue.remove(&(old.due, name.host.clone()));
        }
        self.queue.insert((due, name.host.clone()));
    }

    /// Forgets the due names that no device has any more.
    fn take_due(&mut self, now: Instant) -> Option<Arc<Name>> {
        while self.queue.first().is_some_and(|(due, _)| *due <= now) {
            let (_, host) = self.queue.pop_first()?;
            match self.names[&host].name.upgrade() {
                Some(name) => return Some(name),
                None => drop(self.names.remove(&host)),
            }
        }
        None
    }
}

impl Name {
    /// Waits for the name server only if no address is known.
    pub fn addresses(&self) -> Result<Vec<SocketAddr>, Failure> {
        let known = lock(&self.addresses).clone();
        if !known.is_empty() {
            return Ok(known);
        }
        threads::step("looking up the name of");
        self.look_up()
    }

    /// Whether the name now has other addresses, and no longer this one.
    pub fn has_left(&self, address: SocketAddr) -> bool {
        let addresses = lock(&self.addresses);
        !addresses.is_empty() && !addresses.contains(&address)
    }

    /// Asks for a refresh now, unless one is running or already due.
    pub fn refresh_soon(self: &Arc<Self>) {
        let (mut table, now) = (lock(&self.resolver.table), Instant::now());
        if table.names.get(&self.host).is_some_and(|entry| now < entry.due) {
            table.schedule(self, now);
            self.resolver.changed.notify_one();
        }
    }

    /// A fault of the resolver keeps the last addresses. An answer that the name is gone does not,
    /// since another device may get its address.
    fn look_up(&self) -> Result<Vec<SocketAddr>, Failure> {
        let answer = (self.resolver.look_up)(&self.host);
        match &answer {
            Ok(found) => lock(&self.addresses).clone_from(found),
            Err(cause) if NO_SUCH_NAME.contains(&cause.as_str()) => lock(&self.addresses).clear(),
            Err(_) => {}
        }
        answer.map_err(|cause| match self.host.contains('%') {
            true => Failure::new("the zone in the URL is no network interface of this host"),
            false => Failure::new(format!("the host name does not resolve ({cause})")),
        })
    }
}

/// Also turns an IPv6 zone into the number that its interface has now.
pub fn ask_system(host: &str) -> Answer {
    (host, 0).to_socket_addrs().map(Vec::from_iter).map_err(|error| {
        let cause = text::cause(&error).to_lowercase();
        cause.trim_start_matches("failed to lookup address information: ").to_owned()
    })
}
