//! A Core that runs a test's own function for each call, of any shape.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::thread;

use futures_executor::block_on;
use futures_util::{SinkExt, StreamExt};
use grpcio::{
    ChannelBuilder, DuplexSink, RequestStream, RpcStatus, RpcStatusCode, Server, ServerBuilder,
    ServerCredentials, ServiceBuilder, WriteFlags,
};

use crate::support::wire::{self, Message};
use crate::support::*;

/// `None` ends a call with OK.
pub type Ending = Option<(RpcStatusCode, &'static str)>;

#[derive(Default)]
struct Record {
    calls: usize,
    peers: HashSet<String>,
    kept: Vec<usize>,
}

pub struct ScriptedCore {
    /// Only its address is used.
    place: Core,
    record: Arc<Mutex<Record>>,
    _server: Server,
}

pub struct Call {
    /// Counts the Core's calls from 1.
    pub number: usize,
    requests: RequestStream<Vec<u8>>,
    responses: DuplexSink<Vec<u8>>,
    record: Arc<Mutex<Record>>,
}

impl Call {
    /// Reads a request and throws it away. False after the half-close or a failure.
    pub fn discard(&mut self) -> bool {
        matches!(block_on(self.requests.next()), Some(Ok(_)))
    }

    /// Reads a request and keeps its samples. False after the half-close or a failure.
    pub fn keep(&mut self) -> bool {
        let Some(Ok(request)) = block_on(self.requests.next()) else { return false };
        let messages = Message::parse_array(&wire::decode(&request).1);
        self.record.lock().unwrap().kept.extend(messages.iter().map(Message::number));
        true
    }

    pub fn respond(&mut self, response: &[u8]) {
        let _ = block_on(self.responses.send((response.to_vec(), WriteFlags::default())));
    }

    pub fn answer(&mut self, code: i32) {
        self.respond(&wire::encode(code, &[]));
    }

    /// Keeps and acknowledges each request.
    pub fn accept_all(&mut self) -> Ending {
        while self.keep() {
            self.answer(0);
        }
        None
    }
}

impl ScriptedCore {
    pub fn start(script: impl Fn(&mut Call) -> Ending + Send + Sync + 'static) -> Self {
        Self::with_max_age(i32::MAX, script)
    }

    /// Sends GOAWAY on a connection of this age, and then waits for its calls to end.
    pub fn with_max_age(
        milliseconds: i32,
        script: impl Fn(&mut Call) -> Ending + Send + Sync + 'static,
    ) -> Self {
        let (place, record) = (Core::away(), Arc::<Mutex<Record>>::default());
        let (shared, script) = (record.clone(), Arc::new(script));
        let service = ServiceBuilder::new().add_duplex_streaming_handler(
            &wire::method(wire::TRANSFER),
            move |context, requests, responses| {
                let mut record = shared.lock().unwrap();
                record.calls += 1;
                record.peers.insert(context.peer());
                let call =
                    Call { number: record.calls, requests, responses, record: shared.clone() };
                let script = script.clone();
                thread::spawn(move || run(call, &*script));
            },
        );
        let arguments = ChannelBuilder::new(wire::environment())
            .raw_cfg_int(c"grpc.max_connection_age_ms".into(), milliseconds)
            .build_args();
        let builder = ServerBuilder::new(wire::environment()).channel_args(arguments);
        let builder = builder.requests_slot_per_cq(4).register_service(service.build());
        let mut server = builder.build().unwrap();
        server
            .add_listening_port(place.address.to_string(), ServerCredentials::insecure())
            .unwrap();
        server.start();
        Self { place, record, _server: server }
    }

    pub fn site(&self, device: &Device) -> Site {
        Site::new(&self.place, [device])
    }

    pub fn calls(&self) -> usize {
        self.record.lock().unwrap().calls
    }

    pub fn connections(&self) -> usize {
        self.record.lock().unwrap().peers.len()
    }

    /// The numbers of the samples that were kept, in order of arrival.
    pub fn kept(&self) -> Vec<usize> {
        self.record.lock().unwrap().kept.clone()
    }

    #[track_caller]
    pub fn assert_has_each_once(&self, device: &Device) {
        assert_eq!(self.kept(), Vec::from_iter(0..device.polls()));
    }
}

fn run(mut call: Call, script: &dyn Fn(&mut Call) -> Ending) -> grpcio::Result<()> {
    match script(&mut call) {
        Some((code, text)) => {
            block_on(call.responses.fail(RpcStatus::with_message(code, text.into())))
        }
        None => block_on(call.responses.close()),
    }
}
