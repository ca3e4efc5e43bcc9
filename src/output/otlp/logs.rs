//! Events as OTLP log records.

use std::time::SystemTime;

use opentelemetry::{
    InstrumentationScope,
    logs::{AnyValue, LogRecord, Logger, LoggerProvider, Severity},
};
use opentelemetry_sdk::{
    Resource,
    logs::{LogBatch, LogExporter, SdkLogRecord, SdkLogger, SdkLoggerProvider},
};
use serde_json::Value;

use super::{
    diagnosis::Diagnosis,
    transport::{self, Failure},
};
use crate::{
    config::otlp::OtlpSettings,
    model::{Event, EventLevel, EventSummary},
};

const EVENT_NAME: &str = "amd.gpu.event";

/// Events are rare, so each push has a connection of its own.
pub async fn push(events: &[Event], settings: &OtlpSettings, resource: &Resource) -> Result<Diagnosis, Failure> {
    let mut exporter = transport::log_exporter(settings).map_err(|error| format!("{error:#}"))?;
    exporter.set_resource(resource);
    let scope = InstrumentationScope::builder(env!("CARGO_PKG_NAME")).with_version(env!("CARGO_PKG_VERSION")).build();
    let logger = SdkLoggerProvider::builder().build().logger_with_scope(scope.clone());
    let records: Vec<_> = events.iter().map(|event| record(&logger, event)).collect();
    let batch: Vec<_> = records.iter().map(|record| (record, &scope)).collect();
    transport::send(exporter.export(LogBatch::new(&batch)), settings.timeout.min(settings.push_timeout)).await
}

fn record(logger: &SdkLogger, event: &Event) -> SdkLogRecord {
    let mut record = logger.create_log_record();
    let severity = match event.what.kind.row().level {
        EventLevel::Info => Severity::Info,
        EventLevel::Warning => Severity::Warn,
        EventLevel::Error => Severity::Error,
    };
    record.set_event_name(EVENT_NAME);
    record.set_timestamp(event.system_time());
    record.set_observed_timestamp(SystemTime::now());
    record.set_severity_number(severity);
    record.set_severity_text(severity.name());
    let summary = EventSummary::of_node(event);
    record.set_body(summary.to_string().into());
    // Older receivers know the name only as an attribute.
    record.add_attribute("event.name", EVENT_NAME);
    let Ok(Value::Object(facts)) = serde_json::to_value(summary.facts) else { return record };
    for (name, value) in facts {
        let text = || AnyValue::from(value.as_str().unwrap_or_default().to_owned());
        record.add_attribute(name, value.as_i64().map_or_else(text, AnyValue::Int));
    }
    record
}
