mod batch;
mod courier;
mod delivery;
mod outage;
mod outbox;

struct Decoded {
    data: Vec<u8>,
}

fn decode(encoded: &crate::wire::Encoded) -> Decoded {
    Decoded { data: encoded.data() }
}
