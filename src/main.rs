fn main() -> std::process::ExitCode {
    amd_exporter::main()
}
