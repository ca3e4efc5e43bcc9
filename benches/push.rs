//! The exporter's CPU time for one push, its poll included, beside that for one scrape of the same series.

#[path = "../tests/support/mod.rs"]
mod support;

use support::{Gpu, Machine, Model, PROTOCOLS, Receiver, Server};

fn main() {
    println!("{:>6} {:>7} {:>10} {:>10} {:>10}", "GPUs", "series", "scrape", "HTTP push", "gRPC push");
    for count in [5, 46] {
        let machine = Machine::with((0..count).map(|n| Gpu { bus: 5 + 4 * n as u8, ..Gpu::new(n, Model::Mi300x) }));
        let server = machine.serve(&[support::USUAL_SLOW_INTERVAL]);
        let (series, scrape) = (server.scrape().0.len(), server.cpu_milliseconds_of(|| drop(server.scrape())));
        let [http, grpc] = PROTOCOLS.map(|protocol| {
            let receiver = Receiver::start();
            let server = Server::start(&mut machine.pushing(
                &receiver.url,
                &["--otlp.protocol", protocol, "--otlp.interval", "250ms", support::USUAL_SLOW_INTERVAL],
            ));
            server.cpu_milliseconds_of(|| drop(receiver.next()))
        });
        println!("{count:>6} {series:>7} {scrape:>7.1} ms {http:>7.1} ms {grpc:>7.1} ms");
    }
}
