//! A Core, and the network before it. It checks each request, and keeps a record of each sample.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use base64::Engine;

use crate::config::Grpc;
use crate::message::{BASE64, Sample, Source};
use crate::send::{Action, End, Event};
use crate::testing::{clock_at, secs, trace};
use crate::wire::{Encoded, Verdict, WINDOW_BYTES};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CoreState {
    Prompt,
    Away,
    /// Nothing passes, and nothing says so.
    Silent,
    RefusingAll,
    /// Keeps requests, and loses their acknowledgements.
    Forgetful,
}

pub struct Core {
    pub state: CoreState,
    /// It takes this long over each request, one after the other.
    pub seconds_per_request: f64,
    /// A larger request ends the stream like this.
    pub size_limit: Option<(usize, End)>,
    /// The samples that it never takes.
    pub refused: BTreeSet<u32>,
    /// Whether a refusal is an error status, and not a code.
    pub aborts: bool,
    /// A write then ends only after its response.
    pub has_one_call_per_request: bool,
    grpc: Grpc,
    stream: Option<Stream>,
    pub streams: usize,
    /// Every request that it has read.
    pub requests: Vec<Request>,
    /// By serial number.
    pub samples: Vec<Record>,
    /// Set once it has refused anything.
    pub allows_any_order: bool,
    newest_by_source: BTreeMap<String, u32>,
    /// A refused sample that comes again is kept again.
    may_be_set_aside_twice: BTreeSet<u32>,
}

pub struct Request {
    pub serials: Vec<u32>,
    pub bytes: usize,
    pub is_accepted: bool,
}

/// One sample that a device has served.
pub struct Record {
    url: String,
    checksum: u32,
    pub message_len: usize,
    pub fetched: Instant,
    pub arrived: Option<Instant>,
    /// When HSP came to know that it has arrived. It may be sent again only while this is `None`.
    pub acknowledged: Option<Instant>,
}

struct Stream {
    events: VecDeque<(Instant, Event)>,
    /// The requests that HSP cannot yet count as delivered, by their index.
    under_way: VecDeque<(usize, Instant)>,
    busy_until: Instant,
    is_writing: bool,
    has_accepted: bool,
    /// After something is lost, nothing more passes on this stream.
    is_dead: bool,
}

impl Core {
    pub fn new(grpc: &Grpc) -> Self {
        Self {
            state: CoreState::Prompt,
            seconds_per_request: 0.005,
            size_limit: None,
            refused: BTreeSet::new(),
            aborts: false,
            has_one_call_per_request: false,
            grpc: grpc.clone(),
            stream: None,
            streams: 0,
            requests: Vec::new(),
            samples: Vec::new(),
            allows_any_order: false,
            newest_by_source: BTreeMap::new(),
            may_be_set_aside_twice: BTreeSet::new(),
        }
    }

    /// The next sample. Its body starts with its serial number.
    pub fn serve(&mut self, url: &str, size: usize, now: Instant) -> Sample {
        let mut body = vec![0; size.max(6)];
        body[..4].copy_from_slice(&(self.samples.len() as u32).to_le_bytes());
        let sample =
            Sample { source: Source::new(url), body, timestamp: clock_at(now), completed: now };
        let checksum = crc32fast::hash(&sample.to_message());
        self.samples.push(Record {
            url: url.to_owned(),
            checksum,
            message_len: sample.message_len(),
            fetched: now,
            arrived: None,
            acknowledged: None,
        });
        sample
    }

    pub fn missing(&self) -> Vec<u32> {
        (0..)
            .zip(&self.samples)
            .filter(|(_, sample)| sample.arrived.is_none())
            .map(|(serial, _)| serial)
            .collect()
    }

    /// The samples that were acknowledged at or after `since` may come again.
    pub fn allow_duplicates(&mut self, since: Instant) {
        for sample in &mut self.samples {
            sample.acknowledged.take_if(|time| since <= *time);
        }
        self.may_be_set_aside_twice.extend(&self.refused);
    }

    /// The longest that any sample took to arrive, in seconds.
    pub fn longest_delay(&self) -> f64 {
        let delays =
            self.samples.iter().filter_map(|sample| Some(sample.arrived? - sample.fetched));
        delays.max().unwrap_or_default().as_secs_f64()
    }

    pub fn act(&mut self, action: Action, now: Instant) {
        match action {
            Action::Close => self.hang_up(now),
            Action::Open => {
                let stream = Stream {
                    events: VecDeque::new(),
                    under_way: VecDeque::new(),
                    busy_until: now,
                    is_writing: false,
                    has_accepted: false,
                    is_dead: false,
                };
                assert!(self.stream.replace(stream).is_none(), "two streams at once");
                self.streams += 1;
                match self.state {
                    CoreState::Silent => {}
                    CoreState::Away => self.end(gone(), now),
                    _ => self.answer(Event::Up, 0.002, now),
                }
            }
            Action::HalfClose => self.end(End::Ok, now),
            Action::Send(request) => self.receive(&request, now),
        }
    }

    /// Breaks the stream, and with it whatever was on its way back.
    pub fn abort(&mut self, now: Instant) {
        if let Some(stream) = &mut self.stream {
            (stream.is_dead, stream.events) = (true, [(now, Event::Ended(gone()))].into());
        }
    }

    pub fn go_away(&mut self, now: Instant) {
        self.state = CoreState::Away;
        self.abort(now);
    }

    pub fn send_goaway(&mut self, now: Instant) {
        self.answer(Event::GoAway, 0.0, now);
    }

    /// Ends the stream once all earlier answers are out.
    pub fn end(&mut self, end: End, now: Instant) {
        self.answer(Event::Ended(end), 0.002, now);
        self.stream.iter_mut().for_each(|stream| stream.is_dead = true);
    }

    pub fn hang_up(&mut self, now: Instant) {
        let Some(stream) = self.stream.take().filter(|_| !self.grpc.acknowledgements) else {
            return;
        };
        // A frozen HSP looks at its timers up to 4 s late.
        for (request, written) in stream.under_way {
            let outlived = written + self.grpc.timeout;
            if outlived + Duration::from_secs(5) < now {
                self.acknowledge(request, outlived + Duration::from_secs(5));
            }
        }
    }

    pub fn next_event_time(&self) -> Option<Instant> {
        Some(self.stream.as_ref()?.events.front()?.0)
    }

    pub fn take_event(&mut self, now: Instant) -> Option<Event> {
        let stream = self.stream.as_mut()?;
        let (_, event) = stream.events.pop_front_if(|(time, _)| *time <= now)?;
        stream.is_writing &= event != Event::Written;
        if matches!(event, Event::Response(_)) && self.grpc.acknowledgements {
            let (request, _) = stream.under_way.pop_front().unwrap();
            stream.has_accepted |= self.requests[request].is_accepted;
            self.acknowledge(request, now);
        }
        Some(event)
    }

    fn acknowledge(&mut self, request: usize, now: Instant) {
        for serial in
            self.requests[request].serials.iter().filter(|_| self.requests[request].is_accepted)
        {
            self.samples[*serial as usize].acknowledged = Some(now);
        }
    }

    fn answer(&mut self, event: Event, takes: f64, now: Instant) {
        if let Some(stream) = self.stream.as_mut().filter(|stream| !stream.is_dead) {
            stream.busy_until = stream.busy_until.max(now) + secs(takes);
            stream.events.push_back((stream.busy_until, event));
        }
    }

    fn receive(&mut self, request: &Encoded, now: Instant) {
        let (serials, bytes) = (self.check(request), request.range.len());
        trace(now, format_args!("request {serials:?}"));
        let is_refused = self.state == CoreState::RefusingAll
            || serials.iter().any(|serial| self.refused.contains(serial));
        let stream = self.stream.as_mut().expect("a request with no stream");
        stream.under_way.push_back((self.requests.len(), now));
        self.requests.push(Request { serials, bytes, is_accepted: false });
        assert!(!std::mem::replace(&mut stream.is_writing, true), "two writes at once");
        if self.grpc.acknowledgements {
            assert!(
                stream.has_accepted || stream.under_way.len() == 1,
                "a new stream carries one request"
            );
            let under_way =
                stream.under_way.iter().map(|(request, _)| self.requests[*request].bytes);
            assert!(under_way.sum::<usize>() <= WINDOW_BYTES, "more than the window");
        }
        // Without acknowledgements, a request that is written and never read is lost by contract.
        let is_lost = stream.is_dead || self.state == CoreState::Silent;
        let is_written_last = self.has_one_call_per_request && self.grpc.acknowledgements;
        if !is_written_last && (self.grpc.acknowledgements || !is_lost) {
            stream.events.push_front((now, Event::Written));
        }
        let too_large = self.size_limit.clone().filter(|(limit, _)| bytes > *limit);
        match (self.state, too_large) {
            _ if is_lost => stream.is_dead = true,
            (CoreState::Away, _) => self.abort(now),
            (_, Some((_, end))) => {
                self.allows_any_order = true;
                self.end(end, now);
            }
            _ if is_refused && self.aborts => {
                self.allows_any_order = true;
                self.end(
                    End::Refused("it failed the stream (INTERNAL); see the Core's log".to_owned()),
                    now,
                );
            }
            _ if is_refused => {
                self.allows_any_order = true;
                self.answer(
                    Event::Response(Verdict::Refused("code 13".to_owned())),
                    self.seconds_per_request,
                    now,
                );
            }
            (CoreState::Forgetful, _) => {
                stream.is_dead = true;
                self.accept(now);
            }
            _ => {
                self.accept(now);
                if self.grpc.acknowledgements {
                    self.answer(Event::Response(Verdict::Accepted), self.seconds_per_request, now);
                }
            }
        }
        if is_written_last {
            self.answer(Event::Written, 0.001, now);
        }
    }

    /// Returns the serial numbers.
    fn check(&self, request: &Encoded) -> Vec<u32> {
        assert!(request.range.len() <= self.grpc.max_request_bytes, "a request over the limit");
        let array = String::from_utf8(request.data()).unwrap();
        let messages = array.strip_prefix('[').and_then(|array| array.strip_suffix(']')).unwrap();
        let serial_of = |(index, message): (usize, &str)| {
            let message = if index == 0 { message } else { message.strip_prefix(',').unwrap() };
            let payload = &message[message.find(r#""payload":""#).unwrap() + 11..];
            let serial =
                u32::from_le_bytes(*BASE64.decode(&payload[..8]).unwrap().first_chunk().unwrap());
            let sample = &self.samples[serial as usize];
            assert_eq!(
                crc32fast::hash(message.as_bytes()),
                sample.checksum,
                "sample {serial} has changed"
            );
            let may_come =
                sample.acknowledged.is_none() || self.may_be_set_aside_twice.contains(&serial);
            assert!(may_come, "sample {serial} is sent again for no reason");
            serial
        };
        messages.split_inclusive('}').enumerate().map(serial_of).collect()
    }

    fn accept(&mut self, now: Instant) {
        let request = self.requests.last_mut().unwrap();
        request.is_accepted = true;
        for &serial in &request.serials {
            let sample = &mut self.samples[serial as usize];
            if sample.arrived.is_none() {
                sample.arrived = Some(now);
                let newest = self.newest_by_source.insert(sample.url.clone(), serial);
                assert!(
                    self.allows_any_order || newest < Some(serial),
                    "sample {serial} is out of order"
                );
            }
        }
    }
}

fn gone() -> End {
    End::Failed("it is unavailable; see grpc.server_address".to_owned())
}
