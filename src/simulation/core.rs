//! A Core, and the network before it, in one of several moods.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Instant;

use fastrand::Rng;

use crate::send::{Action, End, Event};
use crate::stand_in;
use crate::testing::secs;
use crate::wire::{Encoded, WINDOW_BYTES};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mood {
    Prompt,
    Slow,
    Away,
    /// Nothing passes, and nothing says so.
    Silent,
    Refusing,
    /// Keeps requests, and loses their acknowledgements.
    Forgetful,
}

pub const MOODS: [Mood; 6] =
    [Mood::Prompt, Mood::Slow, Mood::Away, Mood::Silent, Mood::Refusing, Mood::Forgetful];

pub struct Core {
    pub mood: Mood,
    max_request_bytes: usize,
    stream: Option<Stream>,
    /// Each sample's serial number, and its message.
    pub accepted: BTreeMap<u32, String>,
    /// The serial numbers that have arrived from each URL.
    by_source: BTreeMap<String, BTreeSet<u32>>,
}

#[derive(Default)]
struct Stream {
    events: VecDeque<(Instant, Event)>,
    /// The sizes of the requests whose acknowledgement HSP has not seen.
    under_way: VecDeque<usize>,
    is_writing: bool,
    is_proven: bool,
    /// After something is lost, nothing more passes on this stream.
    is_dead: bool,
}

impl Core {
    pub fn new(max_request_bytes: usize) -> Self {
        Self {
            mood: Mood::Prompt,
            max_request_bytes,
            stream: None,
            accepted: BTreeMap::new(),
            by_source: BTreeMap::new(),
        }
    }

    pub fn act(&mut self, action: Action, now: Instant, random: &mut Rng) {
        let later = now + secs(random.f64() * if self.mood == Mood::Slow { 8.0 } else { 0.02 });
        let event = match (action, self.mood) {
            (Action::Close, _) => return self.hang_up(),
            (Action::Open, mood) => {
                assert!(self.stream.replace(Stream::default()).is_none(), "two streams at once");
                (mood != Mood::Silent).then(|| if mood == Mood::Away { gone() } else { Event::Up })
            }
            (Action::HalfClose, _) => Some(gone()),
            (Action::Send(request), _) => self.receive(&request, now),
        };
        self.stream.as_mut().unwrap().events.extend(event.map(|event| (later, event)));
    }

    /// Breaks the stream, and with it whatever was on its way back.
    pub fn abort(&mut self, now: Instant) {
        if let Some(stream) = &mut self.stream {
            stream.is_dead = true;
            stream.events = [(now, gone())].into();
        }
    }

    pub fn hang_up(&mut self) {
        self.stream = None;
    }

    pub fn next_event_time(&self) -> Option<Instant> {
        Some(self.stream.as_ref()?.events.front()?.0)
    }

    pub fn take_event(&mut self, now: Instant) -> Option<Event> {
        let stream = self.stream.as_mut()?;
        let (_, event) = stream.events.pop_front_if(|(time, _)| *time <= now)?;
        stream.is_writing &= event != Event::Written;
        if event == Event::Response(crate::wire::Verdict::Accepted) {
            stream.is_proven = true;
            stream.under_way.pop_front();
        }
        Some(event)
    }

    fn receive(&mut self, request: &Encoded, now: Instant) -> Option<Event> {
        let stream = self.stream.as_mut().expect("a request with no stream");
        stream.under_way.push_back(request.range.len());
        assert!(!std::mem::replace(&mut stream.is_writing, true), "two writes at once");
        assert!(
            stream.is_proven || stream.under_way.len() == 1,
            "a new stream carries one request"
        );
        assert!(request.range.len() <= self.max_request_bytes, "a request over the limit");
        assert!(stream.under_way.iter().sum::<usize>() <= WINDOW_BYTES, "more than the window");
        stream.events.push_front((now, Event::Written));
        let was_dead = stream.is_dead;
        stream.is_dead |= !matches!(self.mood, Mood::Prompt | Mood::Slow);
        match self.mood {
            _ if was_dead => None,
            Mood::Silent => None,
            Mood::Away => Some(gone()),
            Mood::Refusing => {
                Some(Event::Response(crate::wire::Verdict::Refused("code 13".into())))
            }
            mood => {
                self.accept(request);
                (mood != Mood::Forgetful).then_some(Event::Response(crate::wire::Verdict::Accepted))
            }
        }
    }

    fn accept(&mut self, request: &Encoded) {
        for message in stand_in::core::decode(&request.data()).unwrap() {
            let serial = u32::from_le_bytes(*message.body.first_chunk().unwrap());
            let text = serde_json::to_string(&message).unwrap();
            assert_eq!(
                self.accepted.entry(serial).or_insert_with(|| text.clone()),
                &text,
                "a resend differs"
            );
            let seen = self.by_source.entry(message.source_endpoint.into_owned()).or_default();
            assert!(
                !seen.insert(serial) || seen.last() == Some(&serial),
                "sample {serial} is out of order"
            );
        }
    }
}

fn gone() -> Event {
    Event::Ended(End::Failed("gone".to_owned()))
}
