//! Bringing what earlier releases saved into today's shape.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::model::{PciAddress, has_no_page_limit};

/// Earlier files have `ports`, by `CARD/NUMBER`, in place of a record for each network card.
pub fn give_nics_records(node: &mut Value) {
    let Some(Value::Object(ports)) = node.as_object_mut().and_then(|node| node.remove("ports")) else { return };
    let mut nics = BTreeMap::new();
    for (key, port) in &ports {
        let Some((card, number)) = key.rsplit_once('/') else { continue };
        // Only a software device was saved by its name.
        let id_key = if card.parse::<PciAddress>().is_ok() { "address" } else { "name" };
        let nic = nics.entry(card).or_insert_with(|| json!({id_key: card, "gpus": port["gpus"], "ports": {}}));
        nic["ports"][number] = port.clone();
    }
    node["nics"] = nics.into_values().collect();
}

/// Earlier releases took a limit of 0 bad pages for a real one, and that verdict outlasts every reboot.
pub fn drop_page_limits_of_zero(node: &mut Value) {
    let gpus = node.get_mut("gpus").and_then(Value::as_array_mut).into_iter().flatten();
    for standing in gpus.filter_map(|gpu| gpu.pointer_mut("/health/standing")?.as_object_mut()) {
        standing.retain(|kind, line| !(kind.starts_with("bad_page_") && line.as_str().is_some_and(has_no_page_limit)));
    }
}
