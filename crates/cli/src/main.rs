//! The `quadriga` program.

fn main() -> std::process::ExitCode {
    quadriga_cli::main(std::env::args_os()).into()
}
