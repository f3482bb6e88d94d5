use base64::Engine;
use serde_json::{Value, json};

use super::*;
use crate::testing::{at, for_each_seed, random_bytes, sample};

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
        assert_eq!(source_of(&text), Some(url));
        assert!(!text.contains(&b'\n'), "a spool record is one line");
    });
}

#[test]
fn a_message_is_described_by_its_url_and_time() {
    let message = sample("body", at(0.0)).to_message();

    assert_eq!(describe(&message), "from http://device/diag at 1970-01-01T00:00:00.000Z");
}
