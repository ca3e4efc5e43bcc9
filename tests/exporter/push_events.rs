//! What OTLP's specification asks of events that a collector does not take.

use std::{thread::sleep, time::Duration};

use crate::support::{Behaviour, Machine, Model, Receiver, Server, eventually};

const LOST: &str = "amd_exporter_otlp_events_lost_total";

fn start(behaviour: Behaviour, flags: &[&str], variables: &[(&str, &str)]) -> (Machine, Receiver, Server) {
    let (machine, receiver) = (Machine::one(Model::Mi300x), Receiver::start());
    machine.log(0, &[]);
    receiver.behave(behaviour);
    let server = Server::start(machine.pushing(&receiver.url, flags).envs(variables.iter().copied()));
    (machine, receiver, server)
}

fn page_faults(machine: &Machine, pids: std::ops::Range<u32>) {
    let fault = |pid| format!("[gfxhub] page fault (pasid:9, for process solver pid {pid} thread solver pid {pid})");
    let faults: Vec<_> = pids.map(fault).collect();
    machine.log(0, &faults.iter().map(String::as_str).collect::<Vec<_>>());
}

#[test]
fn an_event_that_is_refused_or_rejected_is_counted_logged_and_never_sent_again() {
    for (status, cause) in [(400, "400 Bad Request"), (200, "rejected 1 events: too old")] {
        let (machine, receiver, server) = start(Behaviour::AnswerEvents(status), &[], &[]);
        page_faults(&machine, 700..701);
        eventually("it is lost", || {
            (server.scrape().value(LOST) == 1.0 && server.times_logged(cause) == 1).then_some(())
        });
        receiver.behave(Behaviour::Accept);
        page_faults(&machine, 701..702);
        let events = eventually("the next arrives", || Some(receiver.events()).filter(|events| !events.is_empty()));
        assert_eq!((events.len(), events[0]["pid"].as_str()), (1, "#701"));
    }
}

#[test]
fn retry_after_holds_for_later_requests_to_that_collector() {
    let (machine, receiver, server) = start(Behaviour::AnswerEvents(429), &["--otlp.timeout", "500ms"], &[]);
    page_faults(&machine, 700..701);
    eventually("it is throttled", || (server.times_logged("events are not pushed") == 1).then_some(()));
    receiver.behave(Behaviour::Accept);
    receiver.take_all();
    sleep(Duration::from_secs(2));
    assert_eq!((receiver.take_all().len(), receiver.events().len(), server.scrape().value(LOST)), (0, 0, 0.0));
}

#[test]
fn a_storm_loses_a_counted_number_of_events_and_not_the_hardwares() {
    let (machine, receiver, server) = start(Behaviour::AnswerEvents(404), &[], &[]);
    machine.log(0, &["1 new uncorrectable hardware errors detected in umc block"]);
    page_faults(&machine, 1000..3000);
    eventually("the loss is counted", || (server.scrape().value(LOST) == 1501.0).then_some(()));
    receiver.behave(Behaviour::Accept);
    let events = eventually("the rest arrives", || Some(receiver.events()).filter(|events| events.len() == 500));
    assert_eq!((events[0]["kind"].as_str(), server.scrape().value(LOST)), ("ecc_uncorrectable", 1501.0));
}

#[test]
fn events_can_have_a_protocol_of_their_own() {
    let variables = [("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"), ("OTEL_EXPORTER_OTLP_LOGS_PROTOCOL", "http/protobuf")];
    let (machine, receiver, _server) = start(Behaviour::Accept, &[], &variables);
    page_faults(&machine, 700..701);
    eventually("it arrives over HTTP", || receiver.events().pop());
    assert_eq!(receiver.next().path, "grpc");
}
