use std::process::ExitCode;

fn main() -> ExitCode {
    hsp::run()
}
