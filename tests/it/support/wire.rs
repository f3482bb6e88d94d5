//! The gRPC interface, written out by hand so that the tests do not share HSP's generated code.

use std::io::Read;
use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_executor::block_on;
use futures_util::{SinkExt, StreamExt};
use grpcio::{
    CallOption, ChannelBuilder, Client, Environment, Marshaller, Method, MethodType, WriteFlags,
};
use protobuf::{CodedInputStream, CodedOutputStream};
use serde_json::Value;

use super::TIMEOUT;

pub const TRANSFER: &str = "/collector.v1.TransferService/Transfer";

const FIELD_1_VARINT: u32 = 1 << 3;
const FIELD_2_BYTES: u32 = 2 << 3 | 2;

pub fn environment() -> Arc<Environment> {
    static SHARED: LazyLock<Arc<Environment>> = LazyLock::new(|| Arc::new(Environment::new(1)));
    Arc::clone(&SHARED)
}

/// A bidirectional method that passes encoded messages through untouched.
pub fn method(name: &'static str) -> Method<Vec<u8>, Vec<u8>> {
    let untouched = || Marshaller::<Vec<u8>> {
        ser: |bytes, slice| {
            *slice = bytes.as_slice().into();
            Ok(())
        },
        de: |mut reader| {
            let mut bytes = Vec::new();
            reader.read_to_end(&mut bytes).unwrap();
            Ok(bytes)
        },
    };
    Method { ty: MethodType::Duplex, name, req_mar: untouched(), resp_mar: untouched() }
}

/// A request is a `receiver_id` and `data`; a response is a `response_code` and no data.
pub fn encode(number: i32, data: &[u8]) -> Vec<u8> {
    let mut encoded = Vec::new();
    let mut output = CodedOutputStream::vec(&mut encoded);
    if number != 0 {
        output.write_int32(1, number).unwrap();
    }
    if !data.is_empty() {
        output.write_bytes(2, data).unwrap();
    }
    output.flush().unwrap();
    drop(output);
    encoded
}

pub fn decode(encoded: &[u8]) -> (i32, Vec<u8>) {
    let mut input = CodedInputStream::from_bytes(encoded);
    let (mut number, mut data) = (0, Vec::new());
    while let Some(tag) = input.read_raw_tag_or_eof().unwrap() {
        match tag {
            FIELD_1_VARINT => number = input.read_int32().unwrap(),
            FIELD_2_BYTES => data = input.read_bytes().unwrap(),
            _ => panic!("a field that the interface does not have: tag {tag}"),
        }
    }
    (number, data)
}

/// Sends each `data` as a request on one stream, and returns the response codes.
pub fn transfer(address: SocketAddr, requests: &[&[u8]]) -> grpcio::Result<Vec<i32>> {
    let channel = ChannelBuilder::new(environment())
        .enable_http_proxy(false)
        .connect(&format!("ipv4:{address}"));
    let client = Client::new(channel);
    let options = CallOption::default().timeout(TIMEOUT);
    let (mut sink, mut responses) = client.duplex_streaming(&method(TRANSFER), options)?;
    let mut codes = Vec::new();
    for data in requests {
        block_on(sink.send((encode(99, data), WriteFlags::default())))?;
        let response = block_on(responses.next()).expect("a response to each request")?;
        codes.push(decode(&response).0);
    }
    // The server can end the stream before the close is confirmed. The status below decides.
    let _ = block_on(sink.close());
    assert_eq!(block_on(responses.next()).transpose()?, None);
    Ok(codes)
}

/// A message that has exactly the five keys, and agrees with itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub text: String,
    pub timestamp: String,
    pub source: String,
    pub payload: Vec<u8>,
}

impl Message {
    pub fn parse(text: &str) -> Self {
        let json: Value = serde_json::from_str(text).unwrap();
        let string = |key: &str| json[key].as_str().expect(key).to_owned();
        let payload = STANDARD.decode(string("payload")).unwrap();
        assert_eq!(json.as_object().unwrap().len(), 5, "{text}");
        assert_eq!(json["plugin_name"], "HTTP sender plugin");
        assert_eq!(json["data_size"], payload.len());
        Self {
            text: text.to_owned(),
            timestamp: string("timestamp"),
            source: string("source_endpoint"),
            payload,
        }
    }

    /// The messages of a request's `data`, each with its exact text. No test's URL has a brace.
    pub fn parse_array(data: &[u8]) -> Vec<Self> {
        let array = str::from_utf8(data).unwrap();
        let objects = array.strip_prefix("[{").and_then(|s| s.strip_suffix("}]"));
        let objects = objects.expect("a JSON array of one or more objects");
        Vec::from_iter(objects.split("},{").map(|members| Self::parse(&format!("{{{members}}}"))))
    }

    /// The number that a counting device put in the body.
    pub fn number(&self) -> usize {
        let body = str::from_utf8(&self.payload).unwrap();
        body.trim_end().parse().unwrap()
    }
}
