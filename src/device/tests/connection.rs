//! A device's connection while its name moves, fails to resolve, or has several addresses.

use std::io;
use std::net::{SocketAddr, TcpListener};

use crate::device::Connection;
use crate::device::timeout::Timeout;
use crate::testing::{at, secs};

fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// The peer of a poll at `time`, when the name has these addresses, and whether it was kept.
fn poll(
    connection: &mut Connection,
    time: f64,
    addresses: &[SocketAddr],
) -> io::Result<(SocketAddr, bool)> {
    let look_up = || {
        if addresses.is_empty() { Err(io::Error::other("no name")) } else { Ok(addresses.to_vec()) }
    };
    connection.refresh(at(time), look_up)?;
    let kept = connection.take_idle(at(time));
    let was_kept = kept.is_some();
    let socket = kept.map_or_else(
        || connection.connect(&mut Timeout::new(secs(30.0), std::time::Instant::now())),
        Ok,
    )?;
    let peer = socket.peer_addr()?;
    connection.keep(socket, at(time));
    Ok((peer, was_kept))
}

/// Verifies: FR-14
#[test]
fn a_name_that_moves_is_followed_within_2_minutes() {
    let ((_old_device, old), (_new_device, new)) = (listen(), listen());
    let mut connection = Connection::default();

    let polls =
        [(0.0, &[old][..]), (60.0, &[new]), (120.0, &[new, old]), (180.0, &[new]), (240.0, &[new])]
            .map(|(time, addresses)| poll(&mut connection, time, addresses).unwrap());

    assert_eq!(polls, [(old, false), (old, true), (old, true), (old, true), (new, false)]);
}

/// Verifies: FR-14, Norm-3
#[test]
fn an_open_connection_outlives_a_name_servers_fault_but_not_a_long_silence() {
    let (_device, address) = listen();
    let mut connection = Connection::default();
    assert!(poll(&mut connection, 0.0, &[]).is_err());

    let polls = [(0.0, &[address][..]), (60.0, &[]), (120.0, &[]), (210.0, &[])]
        .map(|(time, addresses)| poll(&mut connection, time, addresses).unwrap().1);

    assert_eq!(polls, [false, true, true, false]);
}

/// Verifies: FR-14
#[test]
fn an_address_that_refuses_gives_way_to_the_next() {
    let (_device, address) = listen();
    let nobody = SocketAddr::from(([127, 0, 0, 2], address.port()));

    assert_eq!(poll(&mut Connection::default(), 0.0, &[nobody, address]).unwrap().0, address);
}
