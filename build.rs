//! Compiles the built-in definition, so that a service without `grpc.proto_file` runs no parser.

use std::error::Error;
use std::path::Path;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let mut compiler = protox::Compiler::new(["proto"])?;
    let descriptor = compiler.open_file("collector.proto")?.encode_file_descriptor_set();
    let out = std::env::var("OUT_DIR")?;
    Ok(std::fs::write(Path::new(&out).join("collector.descriptor"), descriptor)?)
}
