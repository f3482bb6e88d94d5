//! A Core that checks every request against the message format.

use std::borrow::Cow;
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};

use base64::Engine;
use futures_util::{SinkExt, TryStreamExt};
use grpcio::{
    ChannelBuilder, DuplexSink, EnvBuilder, Method, MethodType, RequestStream, RpcStatus,
    RpcStatusCode, Server, ServerBuilder, ServerCredentials, ServiceBuilder, WriteFlags,
};
use serde::{Deserialize, Serialize};

use crate::message::{BASE64, PLUGIN_NAME};
use crate::status::Timestamp;
use crate::text;
use crate::threads::lock;
use crate::wire::{self, Definition, RAW_BYTES, Shape};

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
        definition: Arc<Definition>,
        take: impl FnMut(Result<Vec<Message>, String>) -> bool + Send + 'static,
    ) -> Result<Self, String> {
        let cannot_listen = |cause: String| format!("cannot listen on {address}: {cause}");
        // gRPC would not say why.
        TcpListener::bind(address).map_err(|error| cannot_listen(text::cause(&error)))?;

        let take = Arc::new(Mutex::new(take));
        let name = definition.method.clone().leak();
        let method =
            Method { ty: MethodType::Duplex, name, req_mar: RAW_BYTES, resp_mar: RAW_BYTES };
        let service = ServiceBuilder::new().add_duplex_streaming_handler(
            &method,
            move |context, requests, responses| {
                let (take, definition) = (take.clone(), definition.clone());
                context.spawn(async move {
                    let accepts = |request| match definition.request.data_of(request) {
                        Ok(data) => lock(&take)(decode(&data)),
                        Err(problem) => lock(&take)(Err(problem)),
                    };
                    drop(serve(requests, responses, &definition, accepts).await)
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

/// One call of any shape. Polled by gRPC's own thread: no runtime is involved.
async fn serve(
    mut requests: RequestStream<Vec<u8>>,
    mut responses: DuplexSink<Vec<u8>>,
    definition: &Definition,
    accepts: impl Fn(Vec<u8>) -> bool,
) -> grpcio::Result<()> {
    let answers_each = definition.shape != Shape::ClientStreaming;
    let mut all_accepted = true;
    loop {
        let accepted = match requests.try_next().await? {
            Some(request) if answers_each => accepts(request),
            Some(request) => {
                all_accepted &= accepts(request);
                continue;
            }
            None if answers_each => break,
            None => all_accepted,
        };
        let Some(response) = definition.response.example(accepted) else {
            let words = "hsp sink has refused a request, and has printed why".to_owned();
            let status = RpcStatus::with_message(RpcStatusCode::INVALID_ARGUMENT, words);
            return responses.fail(status).await;
        };
        responses.send((response, WriteFlags::default())).await?;
        if definition.shape != Shape::Bidirectional {
            break;
        }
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

/// One message, outside an array.
pub fn decode_one(json: &[u8]) -> Result<Message<'_>, String> {
    let mut message: Message = serde_json::from_slice(json)
        .map_err(|error| format!("not a message: {}", text::excerpt(&error.to_string())))?;
    message.body = check(&message)?;
    Ok(message)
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
