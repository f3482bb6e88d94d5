//! A Core that checks every request against the message format.

use std::borrow::Cow;
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};

use base64::Engine;
use futures_util::{SinkExt, TryStreamExt};
use grpcio::{
    ChannelBuilder, DuplexSink, EnvBuilder, RequestStream, Server, ServerBuilder,
    ServerCredentials, ServiceBuilder, WriteFlags,
};
use serde::{Deserialize, Serialize};

use crate::message::{BASE64, PLUGIN_NAME};
use crate::status::Timestamp;
use crate::text;
use crate::threads::lock;
use crate::wire::{self, TransferRequest, TransferResponse};

const REFUSED: i32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Message<'a> {
    plugin_name: Cow<'a, str>,
    pub timestamp: Cow<'a, str>,
    #[serde(borrow)]
    pub source_endpoint: Cow<'a, str>,
    data_size: usize,
    #[serde(borrow)]
    payload: Cow<'a, str>,
    #[serde(skip)]
    pub body: Vec<u8>,
}

/// It serves until it is dropped.
pub struct Core {
    pub address: SocketAddr,
    _server: Server,
}

impl Core {
    /// `take` is given each request's messages, or what is wrong with it, and says whether to
    /// accept it.
    pub fn start(
        address: SocketAddr,
        take: impl FnMut(Result<Vec<Message>, String>) -> bool + Send + 'static,
    ) -> Result<Self, String> {
        let cannot_listen = |cause: String| format!("cannot listen on {address}: {cause}");
        // gRPC would not say why.
        TcpListener::bind(address).map_err(|error| cannot_listen(text::cause(&error)))?;

        let take = Arc::new(Mutex::new(take));
        let service = ServiceBuilder::new().add_duplex_streaming_handler(
            &wire::server_method(),
            move |context, requests, responses| {
                let take = take.clone();
                context.spawn(async move {
                    drop(serve(requests, responses, |data| lock(&take)(decode(data))).await)
                });
            },
        );
        let environment = Arc::new(EnvBuilder::new().cq_count(1).name_prefix("core").build());
        let arguments = ChannelBuilder::new(environment.clone())
            .max_receive_message_len(wire::WINDOW_BYTES as i32)
            .reuse_port(false)
            .build_args();
        let builder =
            ServerBuilder::new(environment).channel_args(arguments).requests_slot_per_cq(4);
        let mut server = builder
            .register_service(service.build())
            .build()
            .map_err(|error| cannot_listen(error.to_string()))?;
        let port = server
            .add_listening_port(address.to_string(), ServerCredentials::insecure())
            .map_err(|error| cannot_listen(error.to_string()))?;
        server.start();
        Ok(Self { address: SocketAddr::new(address.ip(), port), _server: server })
    }
}

/// Polled by gRPC's own thread: no runtime is involved.
async fn serve(
    mut requests: RequestStream<TransferRequest>,
    mut responses: DuplexSink<TransferResponse>,
    accepts: impl Fn(&[u8]) -> bool,
) -> grpcio::Result<()> {
    while let Some(request) = requests.try_next().await? {
        let response_code = if accepts(&request.data) { 0 } else { REFUSED };
        responses
            .send((TransferResponse { response_code, ..Default::default() }, WriteFlags::default()))
            .await?;
    }
    responses.close().await
}

pub fn decode(data: &[u8]) -> Result<Vec<Message<'_>>, String> {
    let mut messages: Vec<Message> = serde_json::from_slice(data).map_err(|error| {
        format!("not a JSON array of messages: {}", text::excerpt(&error.to_string()))
    })?;
    if messages.is_empty() {
        return Err("the array is empty".to_owned());
    }
    for (index, message) in messages.iter_mut().enumerate() {
        message.body = check(message).map_err(|fault| format!("message {index}: {fault}"))?;
    }
    Ok(messages)
}

/// Returns the body.
fn check(message: &Message) -> Result<Vec<u8>, &'static str> {
    let body =
        BASE64.decode(message.payload.as_bytes()).map_err(|_| "payload is not padded Base64")?;
    if message.plugin_name != PLUGIN_NAME {
        Err("plugin_name is wrong")
    } else if Timestamp::try_from(message.timestamp.to_string()).is_err() {
        Err("timestamp is not a UTC time")
    } else if body.len() != message.data_size {
        Err("data_size is not the payload's size")
    } else {
        Ok(body)
    }
}
