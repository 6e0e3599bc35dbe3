//! The one binary: the command line, and every server process of a lab.

fn main() -> std::process::ExitCode {
    enqlab::main()
}
