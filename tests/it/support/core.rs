//! A scripted Core: a real gRPC server whose behaviour a test changes as it goes.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::Duration;

use futures_executor::block_on;
use futures_util::{SinkExt, StreamExt};
use grpcio::{
    ChannelBuilder, DuplexSink, RequestStream, RpcStatus, RpcStatusCode, Server, ServerBuilder,
    ServerCredentials, ServiceBuilder, WriteFlags,
};

use super::wait::look_for;
use super::wire::{self, Message};
use super::{Device, unused_address, wait_until};

/// What the Core does with each request.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Behaviour {
    #[default]
    Accept,
    /// Keeps the request, and answers with this code.
    AcceptWith(i32),
    AcceptAfter(Duration),
    /// Keeps the request, and sends no response.
    AcceptSilently,
    AcknowledgeTwice,
    /// Throws the request away, and answers with this code.
    Refuse(i32),
    /// Refuses with code 13 a request that holds the sample with this number, and accepts others.
    RefuseSample(usize),
    NeverAcknowledge,
    /// Leaves the stream unread, for as long as this is the behaviour.
    StopReading,
    /// Throws the request away, and ends the stream with this status.
    End(RpcStatusCode, &'static str),
}

#[derive(Clone, Copy)]
pub struct CoreOptions {
    pub method: &'static str,
    pub max_request_bytes: i32,
    pub max_connection_age_ms: i32,
}

impl Default for CoreOptions {
    fn default() -> Self {
        Self { method: wire::TRANSFER, max_request_bytes: 4 << 20, max_connection_age_ms: i32::MAX }
    }
}

pub struct Request {
    /// Counts the Core's streams from 1.
    pub stream: usize,
    pub accepted: bool,
    pub encoded: Vec<u8>,
    messages: OnceLock<Vec<Message>>,
}

impl Request {
    pub fn receiver_id(&self) -> i32 {
        wire::decode(&self.encoded).0
    }

    /// Decoded on the test's thread, so that a malformed request fails the test.
    pub fn messages(&self) -> &[Message] {
        self.messages.get_or_init(|| Message::parse_array(&wire::decode(&self.encoded).1))
    }
}

#[derive(Default)]
struct Record {
    behaviour: Behaviour,
    requests: Vec<Arc<Request>>,
    streams: usize,
    half_closed: bool,
}

pub struct Core {
    pub address: SocketAddr,
    record: Arc<Mutex<Record>>,
    server: Mutex<Option<Server>>,
}

impl Core {
    pub fn start() -> Self {
        Self::start_with(CoreOptions::default())
    }

    pub fn start_with(options: CoreOptions) -> Self {
        let core = Self::away();
        core.come_up_with(options);
        core
    }

    /// A Core that has an address, and does not listen yet.
    pub fn away() -> Self {
        Self { address: unused_address(), record: Arc::default(), server: Mutex::default() }
    }

    pub fn come_up(&self) {
        self.come_up_with(CoreOptions::default());
    }

    pub fn come_up_with(&self, options: CoreOptions) {
        let record = Arc::clone(&self.record);
        let service = ServiceBuilder::new()
            .add_duplex_streaming_handler(&wire::method(options.method), move |_, stream, sink| {
                let record = Arc::clone(&record);
                thread::spawn(move || serve(stream, sink, &record));
            })
            .build();
        let age = c"grpc.max_connection_age_ms";
        let grace = c"grpc.max_connection_age_grace_ms";
        let arguments = ChannelBuilder::new(wire::environment())
            .max_receive_message_len(options.max_request_bytes)
            .raw_cfg_int(age.into(), options.max_connection_age_ms)
            .raw_cfg_int(grace.into(), 100)
            .build_args();
        let mut server = ServerBuilder::new(wire::environment())
            .channel_args(arguments)
            .requests_slot_per_cq(4)
            .register_service(service)
            .build()
            .unwrap();
        server.add_listening_port(self.address.to_string(), ServerCredentials::insecure()).unwrap();
        server.start();
        *self.server.lock().unwrap() = Some(server);
    }

    /// Cancels the stream and stops listening. What was received stays on record.
    pub fn go_away(&self) {
        self.server.lock().unwrap().take();
    }

    pub fn behave(&self, behaviour: Behaviour) {
        self.record.lock().unwrap().behaviour = behaviour;
    }

    pub fn streams(&self) -> usize {
        self.record.lock().unwrap().streams
    }

    pub fn saw_half_close(&self) -> bool {
        self.record.lock().unwrap().half_closed
    }

    /// Every request that was read, accepted or not.
    pub fn requests(&self) -> Vec<Arc<Request>> {
        self.record.lock().unwrap().requests.clone()
    }

    /// The accepted messages of one endpoint, in order of arrival.
    pub fn messages_from(&self, url: &str) -> Vec<Message> {
        let requests = self.requests();
        let accepted = requests.iter().filter(|request| request.accepted);
        let messages = accepted.flat_map(|request| request.messages());
        Vec::from_iter(messages.filter(|message| message.source == url).cloned())
    }

    pub fn numbers_from(&self, device: &Device) -> Vec<usize> {
        let messages = self.messages_from(&device.url());
        Vec::from_iter(messages.iter().map(Message::number))
    }

    #[track_caller]
    pub fn wait_for_messages(&self, url: &str, count: usize) -> Vec<Message> {
        let what = format!("{count} messages from {url}");
        wait_until(&what, || self.messages_from(url).len() >= count);
        self.messages_from(url)
    }

    /// Waits for a sample that a counting device has yet to serve: the whole pipeline works.
    #[track_caller]
    pub fn wait_for_fresh_sample(&self, device: &Device) {
        let next = device.polls();
        wait_until(&format!("a fresh sample from {}", device.url()), || {
            self.numbers_from(device).last() >= Some(&next)
        });
    }
}

fn serve(
    mut requests: RequestStream<Vec<u8>>,
    mut sink: DuplexSink<Vec<u8>>,
    record: &Mutex<Record>,
) -> grpcio::Result<()> {
    let stream = {
        let mut record = record.lock().unwrap();
        record.streams += 1;
        record.streams
    };
    let behaviour_now = || record.lock().unwrap().behaviour;
    while let Some(encoded) = block_on(requests.next()).transpose()? {
        let reading = || Some(behaviour_now()).filter(|now| *now != Behaviour::StopReading);
        let behaviour = look_for(reading).unwrap_or(Behaviour::StopReading);
        let holds = |number| {
            let messages = Message::parse_array(&wire::decode(&encoded).1);
            messages.iter().any(|message| message.number() == number)
        };
        let (accepted, codes): (bool, &[i32]) = match behaviour {
            Behaviour::RefuseSample(number) if holds(number) => (false, &[13]),
            Behaviour::Accept | Behaviour::AcceptAfter(_) | Behaviour::RefuseSample(_) => {
                (true, &[0])
            }
            Behaviour::AcceptWith(code) => (true, &[code]),
            Behaviour::AcceptSilently => (true, &[]),
            Behaviour::AcknowledgeTwice => (true, &[0, 0]),
            Behaviour::Refuse(code) => (false, &[code]),
            Behaviour::NeverAcknowledge | Behaviour::StopReading | Behaviour::End(..) => {
                (false, &[])
            }
        };
        record.lock().unwrap().requests.push(Arc::new(Request {
            stream,
            accepted,
            encoded,
            messages: OnceLock::new(),
        }));
        match behaviour {
            Behaviour::AcceptAfter(delay) => thread::sleep(delay),
            Behaviour::End(code, text) => {
                return block_on(sink.fail(RpcStatus::with_message(code, text.into())));
            }
            _ => {}
        }
        for code in codes {
            block_on(sink.send((wire::encode(*code, &[]), WriteFlags::default())))?;
        }
    }
    record.lock().unwrap().half_closed = true;
    block_on(sink.close())
}
