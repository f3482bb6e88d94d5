//! Generates the protobuf types, with a parser written in Rust so that no `protoc` is needed.

fn main() {
    println!("cargo::rerun-if-changed=proto");
    protobuf_codegen::Codegen::new()
        .pure()
        .customize(protobuf_codegen::Customize::default().lite_runtime(true))
        .include("proto")
        .input("proto/collector.proto")
        .cargo_out_dir("proto")
        .run_from_script();
}
