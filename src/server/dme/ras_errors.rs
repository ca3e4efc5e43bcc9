//! DME's route `/inbandraserrors`, from which AMD's operator learns the AFIDs that it remediates by.

use std::sync::Arc;

use axum::{
    extract::{Query, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use crate::{
    catalogue::dme::severity_name,
    exporter::Exporter,
    model::{ErrorRecord, ErrorSeverity, Gpu, Group, Groups, date},
};

pub async fn ras_errors(State(exporter): State<Arc<Exporter>>, Query(query): Query<Vec<(String, String)>>) -> Response {
    let name = |severity| format!("CPER_SEVERITY_{}", severity_name(severity).to_uppercase());
    let all = [ErrorSeverity::Fatal, ErrorSeverity::Uncorrected, ErrorSeverity::Corrected];
    let asked = query.iter().find(|(key, value)| key == "severity" && !value.is_empty()).map(|(_, value)| value.trim());
    let wanted: Vec<_> =
        all.into_iter().filter(|&each| asked.is_none_or(|asked| asked.eq_ignore_ascii_case(&name(each)))).collect();
    if wanted.is_empty() {
        return (StatusCode::BAD_REQUEST, format!("severity: choose from {}\n", all.map(name).join(", ")))
            .into_response();
    }
    // amdgpuhealth takes a reply in which any known field has another type for one without errors. So only the two
    // fields that it judges by have its names.
    let entry = |record: &ErrorRecord| {
        let time =
            humantime::format_rfc3339_seconds(date(record.unix_seconds)).to_string().replace('T', " ").replace('Z', "");
        let afids = Value::from_iter(record.errors.iter().map(|&(_, afid)| afid));
        json!({"Timestamp": time, "AFId": afids, "SeverityName": name(record.severity)})
    };
    let of_gpu = |gpu: &Gpu| {
        let entries: Vec<_> =
            gpu.error_records.iter().filter(|record| wanted.contains(&record.severity)).map(entry).collect();
        (!entries.is_empty()).then(|| json!({"PCIAddress": gpu.address, "CPEREntry": entries}))
    };
    let readings = exporter.poll(Groups::of(&[Group::Events]).within(exporter.groups), exporter.timeout).await;
    let body = json!({"CPER": Value::from_iter(readings.gpus.iter().filter_map(of_gpu))});
    ([(header::CONTENT_TYPE, "application/json")], body.to_string()).into_response()
}
