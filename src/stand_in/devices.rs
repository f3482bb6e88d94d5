//! Devices for the demo: most are prompt, some slow and some failing. Each body carries its own
//! proof, so that the Core can tell whether it arrived intact.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use crate::threads;

const BODY_BYTES: usize = 4096;
const SLOW_REPLY: Duration = Duration::from_millis(600);

#[derive(Clone, Copy, PartialEq)]
pub enum Behaviour {
    Prompt,
    Slow,
    Failing,
}

impl Behaviour {
    pub fn of_device(index: usize) -> Self {
        match index % 25 {
            3 | 13 => Self::Slow,
            4 => Self::Failing,
            _ => Self::Prompt,
        }
    }
}

/// Starts a device on a free loopback port, and returns its URL.
pub fn start(behaviour: Behaviour) -> io::Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let url = format!("http://{}/diagnostics", listener.local_addr()?);
    let own_url = url.clone();
    threads::spawn("device", move || {
        let mut serial = 0;
        for socket in listener.incoming().map_while(Result::ok) {
            let _ = serve(&socket, behaviour, &own_url, &mut serial);
        }
    })?;
    Ok(url)
}

/// The number of a body in its device's series, if it is what that device served.
pub fn serial_if_intact(url: &str, received: &[u8]) -> Option<u64> {
    let serial = u64::from_le_bytes(*received.first_chunk()?);
    (received == body(url, serial)).then_some(serial)
}

fn serve(
    mut socket: &TcpStream,
    behaviour: Behaviour,
    url: &str,
    serial: &mut u64,
) -> io::Result<()> {
    for line in BufReader::new(socket).lines() {
        if !line?.is_empty() {
            continue;
        }
        if behaviour == Behaviour::Slow {
            thread::sleep(SLOW_REPLY);
        }
        *serial += 1;
        let status =
            if behaviour == Behaviour::Failing { "503 Service Unavailable" } else { "200 OK" };
        let head = format!("HTTP/1.1 {status}\r\nContent-Length: {BODY_BYTES}\r\n\r\n");
        socket.write_all(&[head.into_bytes(), body(url, *serial)].concat())?;
    }
    Ok(())
}

/// The serial, then bytes that follow from it and from the URL.
fn body(url: &str, serial: u64) -> Vec<u8> {
    let seed = crc32fast::hash(format!("{url} {serial}").as_bytes());
    let noise = std::iter::successors(Some(seed), |word| {
        Some(word.wrapping_mul(1_664_525).wrapping_add(1_013_904_223))
    });
    serial
        .to_le_bytes()
        .into_iter()
        .chain(noise.flat_map(u32::to_le_bytes))
        .take(BODY_BYTES)
        .collect()
}
