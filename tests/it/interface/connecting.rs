//! Connections that fail before any call, or below gRPC.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use crate::support::*;

const SETTINGS: &[u8] = b"\0\0\0\x04\0\0\0\0\0";
/// The last stream is 1, and the error code is 11.
const GOAWAY: &[u8] = b"\0\0\x12\x07\0\0\0\0\0\0\0\0\x01\0\0\0\x0bover quota";

/// Verifies: FR-30, Norm-3
#[test]
fn the_reason_of_a_goaway_is_reported_whenever_it_comes() {
    for_each_case([("at once", false), ("after a request", true)], |waits_for_data| {
        let (core, device) = (Core::away(), Device::counting());
        let listener = TcpListener::bind(core.address).unwrap();
        let serve = move |mut socket: TcpStream| {
            socket.write_all(SETTINGS)?;
            let mut received = Vec::new();
            while waits_for_data && !says(&String::from_utf8_lossy(&received), &["plugin_name"]) {
                let mut byte = [0];
                socket.read_exact(&mut byte)?;
                received.extend(byte);
            }
            socket.write_all(GOAWAY)?;
            socket.shutdown(std::net::Shutdown::Write)?;
            socket.read_to_end(&mut received)
        };
        thread::spawn(move || {
            listener.incoming().take(1000).flatten().for_each(|s| drop(serve(s)))
        });
        let hsp = Site::new(&core, [&device]).launch();

        hsp.wait_for_log(&["WARN", "GOAWAY", "over quota"]);
        assert_eq!(hsp.count("samples.delivered"), 0);
    });
}

/// Verifies: FR-6, Norm-3
#[test]
fn a_name_that_does_not_resolve_and_a_silent_port_name_their_settings() {
    let (core, device) = (Core::away(), Device::counting());
    let site = Site::new(&core, [&device]);

    let unknown = site.clone().with("grpc.server_address", "core.invalid");
    unknown.launch().wait_for_reason(&["does not resolve", "grpc.server_address"]);

    let _silent = TcpListener::bind(core.address).unwrap();
    let printed = site.with("grpc.timeout_seconds", 0.3).run(&["probe"]).expect(1);
    assert_says(&printed, &["no connection within 0.3 s", "grpc.server_port"]);
}
