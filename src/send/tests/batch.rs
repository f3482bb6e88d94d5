use base64::Engine;
use serde_json::{Value, json};

use super::decode;
use crate::message::{Sample, Source};
use crate::send::batch::Batch;
use crate::testing::{at, config, for_each_seed, random_bytes, sample};

fn batch(limit: usize, messages: &[&[u8]]) -> Batch {
    let mut batch = Batch::new(config(json!({})).grpc.envelope(), limit);
    messages.iter().for_each(|message| push(&mut batch, message));
    batch
}

fn push(batch: &mut Batch, message: &[u8]) {
    batch.push(message.len(), at(batch.len() as f64), |out| out.copy_from_slice(message));
}

/// Verifies: FR-22, FR-23, FR-24
#[test]
fn a_message_has_exactly_the_five_keys() {
    let timestamp = humantime::parse_rfc3339("2027-01-02T10:15:30.123999Z").unwrap();
    let sample = Sample { timestamp, ..sample(*b"\x00\xff\r\nA", at(0.0)) };

    assert_eq!(
        String::from_utf8(sample.to_message()).unwrap(),
        r#"{"plugin_name":"HTTP sender plugin","timestamp":"2027-01-02T10:15:30.123Z","source_endpoint":"http://device/diag","data_size":5,"payload":"AP8NCkE="}"#
    );
}

/// Verifies: FR-22, FR-23, FR-24
#[test]
fn any_bytes_and_any_url_survive_the_trip_to_a_message_and_back() {
    for_each_seed(500, |random| {
        let most = 1 << random.u32(..14);
        let body = random_bytes(random, most);
        let url = String::from_utf8_lossy(&random_bytes(random, 30)).into_owned();
        // Also a clock that is set before 1970 or after 9999.
        let offset = std::time::Duration::from_secs(random.u64(..1 << 39));
        let timestamp =
            std::time::UNIX_EPOCH + offset - offset / 2 - std::time::Duration::from_secs(1 << 35);
        let sample =
            Sample { source: Source::new(&url), timestamp, ..sample(body.clone(), at(0.0)) };

        let text = sample.to_message();

        let message: Value = serde_json::from_slice(&text).unwrap();
        let payload =
            base64::engine::general_purpose::STANDARD.decode(message["payload"].as_str().unwrap());
        assert_eq!(
            (&message["source_endpoint"], &message["data_size"]),
            (&json!(url), &json!(body.len()))
        );
        assert_eq!(payload.unwrap(), body);
        assert!(!text.contains(&b'\n'), "a spool record is one line");
    });
}

/// Verifies: FR-31, FR-33, ADR-3
#[test]
fn no_request_passes_its_limit_and_none_could_have_held_the_next_message() {
    for_each_seed(300, |random| {
        let (receiver, limit) = (random.i32(..) >> random.u32(..32), random.usize(100..20_000));
        let envelope = config(json!({ "grpc.receiver_id": receiver })).grpc.envelope();
        let mut batch = Batch::new(envelope.clone(), limit);
        let mut pushed: Vec<Vec<u8>> = Vec::new();
        for _ in 0..60 {
            let message = vec![random.u8(b'a'..=b'z'); 1 + random.usize(..limit / 4)];
            if !batch.fits(message.len()) {
                let announced = batch.request_len();
                let request = batch.seal(|| vec![b'?'; random.usize(..limit)]);
                let mut decoded = decode(&request.encoded);
                assert_eq!(decoded.data, [b"[", &pushed.join(&b',')[..], b"]"].concat());
                assert!(request.messages().eq(&pushed) && request.len() == pushed.len());
                assert_eq!(
                    [announced, request.encoded.range.len()],
                    [envelope.request_len(decoded.data.len()); 2]
                );
                assert!(announced <= limit);
                decoded.data.extend([b",", &message[..]].concat());
                assert!(envelope.request_len(decoded.data.len()) > limit);
                pushed.clear();
            }
            push(&mut batch, &message);
            pushed.push(message);
            batch.trade(vec![b'!'; random.usize(..limit * 2)]);
            assert!(batch.messages().eq(&pushed));
        }
    });
}

/// Verifies: FR-31, ADR-10
#[test]
fn mcdc_a_message_fits_an_empty_batch_or_one_that_stays_within_the_limit() {
    // The envelope takes 7 bytes here, and "[x," and "]" take 4.
    let largest = 4_194_304 - 7 - 4;
    for (messages, len, fits) in
        [(&[&b"x"[..]][..], largest, true), (&[b"x"], largest + 1, false), (&[], 5_000_000, true)]
    {
        assert_eq!(batch(4_194_304, messages).fits(len), fits, "{len}");
    }
}

#[test]
fn a_message_over_the_limit_goes_alone() {
    let mut batch = batch(100, &[&[b'x'; 300]]);

    assert!(!batch.fits(1));
    assert_eq!(decode(&batch.seal(Vec::new).encoded).data.len(), 302);
}

/// Verifies: FR-32
#[test]
fn a_batch_is_as_old_as_its_first_message() {
    let mut batch = batch(100, &[b"a", b"b"]);
    assert_eq!(batch.oldest(), Some(at(0.0)));

    batch.seal(Vec::new);

    assert_eq!((batch.oldest(), batch.len(), batch.messages().count()), (None, 0, 0));
}

/// Verifies: NFR-2
#[test]
fn only_a_request_of_half_the_limit_or_more_takes_the_buffer_with_it() {
    // The envelope takes 5 bytes here, and the brackets 2.
    for (len, takes_buffer) in [(492, false), (493, true)] {
        let request = batch(1000, &[&vec![b'x'; len]]).seal(Vec::new);
        let capacity = request.encoded.buffer.capacity();
        assert_eq!(capacity > 1000, takes_buffer, "{len}");
        assert!(capacity < 1020);
    }
}

/// Verifies: NFR-2
#[test]
fn a_spare_that_is_too_small_grows_to_one_request_and_no_further() {
    let mut batch = batch(1000, &[&[b'x'; 600]]);
    batch.seal(|| vec![0; 100]);
    push(&mut batch, &[b'x'; 600]);

    assert_eq!(batch.seal(Vec::new).encoded.buffer.capacity(), 1013);
}

/// Verifies: NFR-2
#[test]
fn a_batch_moves_only_into_a_buffer_that_was_used_over_twice_as_far() {
    // Its own buffer is 13 bytes of headroom and "[abcde]".
    for (offered, spare) in [(40, 40), (41, 20)] {
        assert_eq!(batch(1000, &[b"abcde"]).trade(vec![0; offered]).len(), spare);
    }
    assert_eq!(batch(1000, &[]).trade(vec![0; 50]).len(), 0);
}
