mod batch;
mod courier;
mod delivery;
mod outage;
mod outbox;

use protobuf::Message;

use crate::wire::{Encoded, TransferRequest};

/// Read by the generated decoder, which the batch does not use.
fn decode(encoded: &Encoded) -> TransferRequest {
    TransferRequest::parse_from_bytes(&encoded.buffer[encoded.range.clone()]).unwrap()
}
