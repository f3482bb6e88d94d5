//! When the size of a request is halved, stays low, and grows back.

use crate::send::request_size::{Change, RequestSize};
use crate::testing::at;

/// Halved from 1000 bytes at 0 s, and a smaller request has succeeded since.
fn halved() -> RequestSize {
    let mut size = RequestSize::new(1000);
    assert_eq!((size.failed(1000, true, at(0.0)), size.limit()), (Change::Halved, 500));
    size.succeeded(500);
    size
}

/// With a standing limit of 500 bytes since 0 s.
fn limited() -> RequestSize {
    let mut size = halved();
    assert_eq!(size.failed(1000, false, at(0.0)), Change::Standing(500));
    size
}

/// Verifies: FR-31
#[test]
fn a_size_that_has_helped_stands_if_a_larger_request_fails_within_15_minutes() {
    for (bytes, time, change) in [
        (501, 899.999, Change::Standing(500)),
        (500, 1.0, Change::None),
        (501, 900.0, Change::None),
    ] {
        assert_eq!(halved().failed(bytes, false, at(time)), change, "{bytes} {time}");
    }
}

#[test]
fn a_size_is_cleared_by_a_success_of_about_that_size_or_by_one_bad_sample() {
    type Event = fn(&mut RequestSize);
    let cases: [(Event, _); 3] = [
        (|size| size.succeeded(888), Change::Standing(500)),
        (|size| size.succeeded(889), Change::None),
        (RequestSize::is_not_the_cause, Change::None),
    ];
    for (event, change) in cases {
        let mut size = halved();
        event(&mut size);

        assert_eq!(size.failed(1000, false, at(0.0)), change);
    }
}

#[test]
fn the_size_is_steady_at_the_setting_and_at_a_standing_limit_until_that_is_tested() {
    assert!(RequestSize::new(1000).is_steady(at(0.0)) && !halved().is_steady(at(0.0)));
    assert_eq!([899.999, 900.0].map(|time| limited().is_steady(at(time))), [true, false]);
}

/// Verifies: FR-31
#[test]
fn a_standing_limit_is_gone_once_a_test_of_half_as_much_again_has_succeeded() {
    for (bytes, time, is_gone, limit) in
        [(751, 900.0, true, 1000), (750, 900.0, false, 1000), (751, 899.999, false, 500)]
    {
        let mut size = limited();

        assert_eq!((size.grow(bytes, at(time)), size.limit()), (is_gone, limit), "{bytes} {time}");
    }
}

#[test]
fn a_failed_test_brings_the_standing_limit_back_and_is_no_news() {
    let mut size = limited();
    size.grow(500, at(900.0));

    assert_eq!((size.failed(1000, false, at(900.0)), size.limit()), (Change::Halved, 500));
}
