//! The shape of the code and of the executable.

use std::fs;
use std::process::Command;

use crate::support::*;

/// A module may use only those in later rows.
const LAYERS: [&[&str]; 12] = [
    &["cli"],
    &["stand_in"],
    &["service"],
    &["health", "poll", "send"],
    &["backlog"],
    &["device", "ring", "schedule"],
    &["status"],
    &["config"],
    &["message", "wire"],
    &["logging"],
    &["threads"],
    &["os", "text"],
];

/// Verifies: Norm-6, Arch-7
#[test]
fn imports_run_down_the_layers_and_never_back_or_sideways() {
    let layer = |module: &str| LAYERS.iter().position(|row| row.contains(&module));
    let mut checked = 0;
    for (path, text) in sources_in(&project_path("src")) {
        let relative = path.strip_prefix(project_path("src")).unwrap().to_str().unwrap();
        let module = relative.split(['/', '.']).next().unwrap();
        if relative.contains("test") || ["lib", "main", "simulation"].contains(&module) {
            continue;
        }
        for rest in text.split("crate::").skip(1) {
            let used = rest
                .strip_prefix('{')
                .map_or_else(|| rest.split([':', ';']).next(), |list| list.split('}').next());
            for used in used.unwrap().split(", ") {
                assert!(used == module || layer(used) > layer(module), "{relative} uses {used}");
                checked += 1;
            }
        }
        assert!(layer(module).is_some(), "{module} is in no layer");
    }
    assert!(checked > 100);
}

/// Verifies: Arch-1, Arch-2, NFR-5, Test-3, Test-4
#[test]
fn cargo_builds_it_from_the_owners_crates_with_no_async_runtime() {
    // Not Cargo.lock, which also lists the optional crates that are never built.
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["tree", "--frozen", "--prefix", "none"]).current_dir(project_path(""));
    let tree = String::from_utf8(cargo.output().unwrap().stdout).unwrap();
    let has = |name: &str| tree.contains(&format!("\n{name} v"));

    for name in [
        "base64",
        "crossbeam-channel",
        "flexi_logger",
        "grpcio",
        "log",
        "protobuf",
        "serde",
        "serde_json",
        "tiny_http",
        "ureq",
    ] {
        assert!(has(name), "{name}");
    }
    for name in ["tokio", "async-std", "smol"] {
        assert!(!has(name), "{name}");
    }
}

/// Verifies: NFR-6
#[test]
fn the_running_executable_maps_no_shared_library() {
    let hsp = Site::deserted().launch();

    let maps = fs::read_to_string(hsp.process.proc_path("maps")).unwrap();

    assert_says(&maps, &["/hsp"]);
    assert_lacks(&maps, ".so");
}
