fn main() -> std::process::ExitCode {
    netdrift::main()
}
