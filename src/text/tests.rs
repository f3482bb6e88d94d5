use super::*;
use crate::testing::secs;

#[test]
fn foreign_text_cannot_break_a_line_steer_a_terminal_or_show_a_password() {
    assert_eq!(printable("a\r\n\u{1b}[2J\u{9b}\u{202e}é"), r"a\r\n\u{1b}[2J\u{9b}\u{202e}é");
    assert_eq!(excerpt("http://me:p@ss@host/"), "http://***@host/");
    assert_eq!(excerpt("me:pass@host"), "***@host");
    assert_eq!(excerpt(&"é".repeat(201)), "é".repeat(200) + "...");
}

#[test]
fn durations_and_sizes_are_short() {
    let durations =
        [0.25, 30.0, 599.99, 600.0, 7500.0, 172_800.0].map(|seconds| duration(secs(seconds)));
    assert_eq!(durations, ["0.25 s", "30 s", "599.9 s", "10 min", "2 h 5 min", "2 days"]);
    assert_eq!([0, 1023, 4096, 3 << 29].map(size), ["0 B", "1023 B", "4.0 KiB", "1.5 GiB"]);
}

#[test]
fn long_lists_are_cut_and_grouped() {
    assert_eq!(first_few((1..6).map(|number| number.to_string()), 2), "1, 2 and 3 more");
    assert_eq!(
        by_cause([("a", 1), ("b", 2), ("b", 3)].into_iter()),
        [("b", vec![2, 3]), ("a", vec![1])]
    );
}
