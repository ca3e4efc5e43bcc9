//! Keeping all that can be read of a state that is damaged in places, or has words from a later release.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    model::{ErrorRecord, Event, EventCounts, HealthHistory, Witness},
    state::{events::History, gpu::GpuRecord, ledger::Ledger, nics::NicRecord, node_state::NodeState, recent::Recent},
};

/// A list or an object whose items stand alone, so that one can be dropped without the others.
struct Container {
    /// Below `node`. A `*` stands for each item there.
    path: &'static str,
    /// Whether a container that has only one item can be read.
    accepts: fn(Value) -> bool,
}

const fn container(path: &'static str, accepts: fn(Value) -> bool) -> Container {
    Container { path, accepts }
}

/// The innermost come first, so that the least is dropped. An account is one item, since a part of a bill is a wrong bill.
#[rustfmt::skip]
const CONTAINERS: &[Container] = &[
    container("history/events/*/witnesses", reads::<Vec<Witness>>),
    container("history/events", reads::<Vec<Event>>),
    container("history", reads::<History>),
    container("recent/events", |events| reads::<Recent>(json!({"events": events}))),
    container("event_counts", reads::<EventCounts>),
    container("nics/*/ports/*/troubles", |troubles| reads::<NicRecord>(json!({"ports": {"1": {"troubles": troubles}}}))),
    container("nics", reads::<Vec<NicRecord>>),
    container("gpus/*/event_counts", reads::<EventCounts>),
    container("gpus/*/logged_errors", reads::<Vec<ErrorRecord>>),
    container("gpus/*/health/standing", |standing| reads::<HealthHistory>(json!({"standing": standing}))),
    container("gpus/*/health/recent", |recent| reads::<HealthHistory>(json!({"recent": recent}))),
    container("gpus/*/health", reads::<HealthHistory>),
    container("gpus/*/totals/series", |series| reads_in_gpu(json!({"totals": {"series": series}}))),
    container("gpus/*/ledger/entries/*/account/events", reads::<EventCounts>),
    container("gpus/*/ledger/entries", |entries| reads::<Ledger>(json!({"entries": entries}))),
    container("gpus/*/ledger", reads::<Ledger>),
    container("gpus/*/card", |card| reads_in_gpu(json!({"card": card}))),
    container("gpus/*", reads_in_gpu),
    container("gpus", reads::<Vec<GpuRecord>>),
    container("", |key| reads::<NodeState>(merged(json!({"gpus": []}), key))),
];

/// Drops the items of `node` that cannot be read, and returns their paths.
pub fn drop_unreadable(node: &mut Value) -> Vec<String> {
    let mut dropped = Vec::new();
    for container in CONTAINERS {
        let steps: Vec<_> = container.path.split_terminator('/').collect();
        visit(node, &steps, "node", &mut |value, path| keep_readable(value, container.accepts, path, &mut dropped));
    }
    dropped
}

/// Whether the item at this path may have said that a GPU is missing or has a problem.
pub fn bears_on_verdict(path: &str) -> bool {
    let steps: Vec<_> = path.split('.').skip(1).collect();
    match steps[..] {
        ["gpus", _, "health", "recent", ..] => false,
        ["boot_id"] | ["gpus", _] | ["gpus", _, "health", ..] => true,
        ["gpus", _, "binding" | "card"] | ["gpus", _, "card", "is_instinct"] => true,
        _ => false,
    }
}

fn visit(value: &mut Value, steps: &[&str], path: &str, action: &mut dyn FnMut(&mut Value, &str)) {
    let Some((&step, further)) = steps.split_first() else { return action(value, path) };
    match value {
        Value::Array(items) if step == "*" => {
            for (index, item) in items.iter_mut().enumerate() {
                visit(item, further, &format!("{path}.{index}"), action);
            }
        }
        Value::Object(items) => {
            for (key, item) in items.iter_mut().filter(|(key, _)| step == "*" || *key == step) {
                visit(item, further, &format!("{path}.{key}"), action);
            }
        }
        _ => {}
    }
}

fn keep_readable(container: &mut Value, accepts: fn(Value) -> bool, path: &str, dropped: &mut Vec<String>) {
    let mut keep = |alone: Value, name: &str| {
        let is_readable = accepts(alone);
        if !is_readable {
            dropped.push(format!("{path}.{name:.40}"));
        }
        is_readable
    };
    match container {
        Value::Array(items) => {
            let mut index = 0;
            items.retain(|item| {
                let is_kept = keep(json!([item]), &index.to_string());
                index += 1;
                is_kept
            });
        }
        Value::Object(items) => items.retain(|key, item| keep(json!({key: item}), key)),
        _ => {}
    }
}

fn reads<T: DeserializeOwned>(value: Value) -> bool {
    serde_json::from_value::<T>(value).is_ok()
}

fn reads_in_gpu(key: Value) -> bool {
    reads::<GpuRecord>(merged(json!({"number": 0, "address": "0000:00:00.0"}), key))
}

/// `required` has the keys without which a struct cannot be read.
fn merged(mut required: Value, further: Value) -> Value {
    if let (Value::Object(required), Value::Object(further)) = (&mut required, further) {
        required.extend(further);
    }
    required
}
