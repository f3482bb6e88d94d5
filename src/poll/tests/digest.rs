use std::sync::Arc;

use crate::poll::digest::Digest;
use crate::status::EndpointState::{self, Failed, Ok, Pending, Rejected, Retrying};
use crate::testing::at;

fn note(
    digest: &mut Digest,
    change: (EndpointState, EndpointState),
    cause: Option<&str>,
) -> Option<String> {
    let line = digest.note("http://a", change, cause.map(Arc::from).as_ref(), at(0.0));
    line.map(|(level, line)| format!("{level} {line}"))
}

/// Verifies: FR-21, Arch-3
#[test]
fn only_a_change_of_state_is_news() {
    let mut digest = Digest::default();
    for quiet in
        [(Pending, Ok), (Ok, Ok), (Retrying, Retrying), (Failed, Failed), (Rejected, Rejected)]
    {
        assert_eq!(note(&mut digest, quiet, None), None);
    }

    assert_eq!(
        note(&mut digest, (Ok, Rejected), Some("too large")).unwrap(),
        "WARN Endpoint http://a had a reply rejected: too large"
    );
    assert_eq!(note(&mut digest, (Failed, Ok), None).unwrap(), "INFO Endpoint http://a recovered");
    assert_eq!(digest.sum_up(None), []);
}

/// Verifies: Arch-3, FR-20
#[test]
fn a_fleet_that_dies_at_once_costs_eleven_lines_and_hides_no_other_news() {
    let mut digest = Digest::default();
    let causes = (0..1000)
        .map(|number| if number % 2 == 0 { "refused".to_owned() } else { format!("odd {number}") });

    let named = causes.filter_map(|cause| note(&mut digest, (Ok, Retrying), Some(&cause))).count();

    assert!(named == 10 && note(&mut digest, (Retrying, Failed), None).is_some());
    assert_eq!(digest.sum_up(Some(at(59.9))), []);
    let [(_, summary)] = digest.sum_up(Some(at(60.0))).try_into().unwrap();
    assert!(
        summary.contains("990 more endpoints")
            && summary.ends_with("495 x refused")
            && summary.len() < 250,
        "{summary}"
    );
    assert!(note(&mut digest, (Ok, Retrying), None).is_some());
}
