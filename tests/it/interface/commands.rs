//! `check`, `probe` and `sink` with the Core's own definition.

use std::net::SocketAddr;

use grpcio::RpcStatusCode;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::scripted::ScriptedCore;
use super::{CLIENT_STREAMING, SHAPES, with_shape};
use crate::support::*;

/// The first block in this language on the manual's page.
fn manual(language: &str) -> &'static str {
    let page = include_str!("../../../docs/core.md");
    page.split(&format!("```{language}\n")).nth(1).unwrap().split("```").next().unwrap()
}

/// `hsp sink --config`, and the site with that as its Core.
fn start_sink(site: Site) -> (Process, Site) {
    let sink = Process::spawn(site.command(&["sink", "--listen", "127.0.0.1:0"]));
    sink.wait_for_line(&["Standing in"]);
    let printed = sink.stderr();
    let mut words = printed.split([' ', ',']);
    let address = words.find_map(|word| word.parse::<SocketAddr>().ok()).unwrap();
    (sink, site.with_core_at(address))
}

/// Verifies: FR-28
#[test]
fn another_method_without_the_cores_file_is_refused_at_the_start() {
    let site = Site::deserted().with("grpc.method", "/plant.ingest.Ingest/Push");
    for command in [&[][..], &["check"], &["probe"], &["sink"]] {
        assert_says(&site.run(command).expect(1), &["grpc.proto_file", "Ingest/Push"]);
    }
}

/// Verifies: FR-28
#[test]
fn the_manuals_steps_lead_from_the_file_to_a_delivered_sample() {
    let device = Device::counting();
    let settings: Value = format!("{{{}}}", manual("json")).parse().unwrap();
    let site = Site::new(&Core::away(), [&device]).with("grpc", settings["grpc"].clone());
    site.write("ingest.proto", manual("proto"));
    let (sink, site) = start_sink(site.with("grpc.max_batch_delay_seconds", 0.05));

    let expected = Vec::from_iter(manual("text").lines().map(str::trim));
    assert_says(&site.run(&["check"]).expect(0), &expected);
    let printed = site.run(&["probe"]).expect(0);
    assert_says(&printed, &["has the method /plant.ingest.Ingest/Push", "sent no data"]);
    site.start().wait_for_count("samples.delivered", 1);
    sink.wait_for_line(&[&device.url()]);
}

/// Verifies: FR-28
#[test]
fn the_sink_and_the_probe_speak_each_shape_with_and_without_acknowledgements() {
    let cases = SHAPES.into_iter().flat_map(|(name, shape)| {
        [true, false].map(|acknowledgements| {
            (format!("{name} {acknowledgements}"), (name, shape, acknowledgements))
        })
    });
    for_each_case(cases, |(name, shape, acknowledgements)| {
        let device = Device::counting();
        let site = with_shape(Site::new(&Core::away(), [&device]), shape);
        let (mut sink, site) = start_sink(site.with("grpc.acknowledgements", acknowledgements));
        // By name, for which the first address may be one where nothing listens.
        let site = site.with("grpc.server_address", "localhost");

        let printed = site.run(&["check"]).expect(0);
        assert_eq!(says(&printed, &["no acknowledgements"]), !acknowledgements && name != "unary");
        assert_says(&site.run(&["probe"]).expect(0), &["has the method", name]);
        let mut hsp = site.start();
        device.wait_for_more_polls(4);
        hsp.stop();

        let printed = sink.end_with(Signal::TERM).stdout;
        assert_eq!(
            printed.matches(&device.url()).count(),
            device.polls() - 1,
            "all but the probe's"
        );
    });
}

#[test]
fn the_sink_refuses_a_whole_upload_by_code_or_else_by_status() {
    let site = with_shape(Site::deserted(), CLIENT_STREAMING);
    let upload = |site: &Site| {
        let channel = grpcio::ChannelBuilder::new(wire::environment())
            .enable_http_proxy(false)
            .connect(&format!("ipv4:127.0.0.1:{}", site.config["grpc"]["server_port"]));
        let method = wire::method(wire::TRANSFER);
        grpcio::Client::new(channel).unary_call(
            &method,
            &wire::encode(1, b"[]"),
            Default::default(),
        )
    };

    let (_sink, with_code) = start_sink(site.clone());
    assert_eq!(wire::decode(&upload(&with_code).unwrap()).0, 1);

    let text = std::fs::read_to_string(site.path("core.proto")).unwrap();
    site.write("core.proto", text.replace("int32 response_code = 1;", ""));
    let (sink, with_no_code) = start_sink(site.with("grpc.accepted_codes", json!(null)));
    assert_says(&upload(&with_no_code).unwrap_err().to_string(), &["INVALID_ARGUMENT"]);
    sink.wait_for_line(&["refused", "empty"]);
}

/// Verifies: FR-28
#[test]
fn probe_claims_no_more_than_the_core_has_shown() {
    let device = Device::counting();
    let probe = |core: &ScriptedCore| core.site(&device).run(&["probe"]);

    let silent = ScriptedCore::start(|_| {
        std::thread::sleep(std::time::Duration::from_secs(10));
        None
    });
    let printed = probe(&silent).expect(0);
    assert_says(&printed, &["did not end an empty call", "sent no data"]);
    assert_lacks(&printed, "has the method");

    let locked = ScriptedCore::start(|_| Some((RpcStatusCode::UNAUTHENTICATED, "no token")));
    assert_says(&probe(&locked).expect(1), &["no token"]);

    let other = ScriptedCore::start(|call| {
        call.respond(b"\x12\x05hello");
        None
    });
    assert_says(&probe(&other).expect(1), &["hello", "grpc.proto_file"]);
}
