//! The gRPC interface: the generated types, the method, and a request's bytes on the wire.

use std::ops::Range;
use std::sync::Arc;

use grpcio::{GrpcSlice, Marshaller, Method, MethodType};
use protobuf::rt::compute_raw_varint64_size;
use protobuf::{CodedOutputStream, Message};

use crate::os;

#[allow(clippy::all, unused)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/proto/mod.rs"));
}

pub use generated::collector::{TransferRequest, TransferResponse};

pub const DEFAULT_METHOD: &str = "/collector.v1.TransferService/Transfer";

/// The most that the requests under way hold together, and so the largest request.
pub const WINDOW_BYTES: usize = 16 * 1024 * 1024;

/// What stands before `data` in an encoded [`TransferRequest`].
///
/// Batches write their messages behind it, which saves the copy that the generated encoder makes.
#[derive(Clone, Debug)]
pub struct Envelope {
    /// The other fields, then the tag of `data`.
    lead: Vec<u8>,
}

impl Envelope {
    pub fn new(receiver_id: i32) -> Self {
        let mut lead = encode(|out| {
            TransferRequest { receiver_id, ..Default::default() }.write_to(out)?;
            TransferRequest { data: vec![0], ..Default::default() }.write_to(out)
        });
        // Less its length and its one byte, `data` leaves its tag, whatever number it has.
        lead.truncate(lead.len() - 2);
        Self { lead }
    }

    /// The encoded size of a request with this much data.
    pub fn request_len(&self, data_len: usize) -> usize {
        self.lead.len() + compute_raw_varint64_size(data_len as u64) as usize + data_len
    }

    pub fn head(&self, data_len: usize) -> Vec<u8> {
        encode(|out| {
            out.write_raw_bytes(&self.lead)?;
            out.write_raw_varint64(data_len as u64)
        })
    }
}

fn encode(write: impl FnOnce(&mut CodedOutputStream) -> protobuf::Result<()>) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut out = CodedOutputStream::vec(&mut bytes);
    write(&mut out).and_then(|()| out.flush()).expect("a Vec takes any bytes");
    drop(out);
    bytes
}

/// An encoded [`TransferRequest`], shared by the outbox and gRPC.
#[derive(Clone, Debug)]
pub struct Encoded {
    pub buffer: Arc<Vec<u8>>,
    pub range: Range<usize>,
}

#[cfg(test)]
impl Encoded {
    /// The data of a request of the built-in definition, as protobuf's own decoder reads it.
    pub fn data(&self) -> Vec<u8> {
        TransferRequest::parse_from_bytes(&self.buffer[self.range.clone()]).unwrap().data
    }
}

/// What a response says about its request.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Accepted,
    /// With the whole response as text.
    Refused(String),
}

pub fn client_method(name: &'static str) -> Method<Encoded, TransferResponse> {
    let lend = |request: &Encoded, slice: &mut GrpcSlice| {
        *slice = os::lend_to_grpc(request.buffer.clone(), request.range.clone());
        Ok(())
    };
    let never_read = |_| Err(grpcio::Error::Codec("a client reads no requests".into()));
    method(name, Marshaller { ser: lend, de: never_read })
}

pub fn server_method() -> Method<TransferRequest, TransferResponse> {
    method(DEFAULT_METHOD, Marshaller { ser: grpcio::pb_ser, de: grpcio::pb_de })
}

fn method<T>(name: &'static str, req_mar: Marshaller<T>) -> Method<T, TransferResponse> {
    let resp_mar = Marshaller { ser: grpcio::pb_ser, de: grpcio::pb_de };
    Method { ty: MethodType::Duplex, name, req_mar, resp_mar }
}
