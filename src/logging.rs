//! The log, on stderr.

use std::{fmt, io};

use tracing::{
    Event, Subscriber,
    field::{Field, Visit},
};
use tracing_subscriber::{
    filter::Targets,
    fmt::{
        FmtContext, FormatEvent, FormatFields,
        format::Writer,
        time::{FormatTime, SystemTime},
    },
    layer::Layer,
    prelude::*,
    registry::LookupSpan,
};

use crate::config::{LogFormat, Settings};

pub fn start(settings: &Settings) {
    let log = tracing_subscriber::fmt::layer().with_writer(io::stderr);
    let log = match settings.log.format {
        LogFormat::Logfmt => log.event_format(Logfmt).boxed(),
        LogFormat::Json => log.json().flatten_event(true).with_target(false).boxed(),
    };
    // Other crates' events are noise, and some hold header values.
    let own_events = Targets::new().with_target(env!("CARGO_CRATE_NAME"), settings.log.level);
    tracing_subscriber::registry().with(log).with(own_events).init();
}

/// Our own, since tracing-logfmt puts a backslash before each apostrophe.
struct Logfmt;

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N> for Logfmt {
    fn format_event(&self, _: &FmtContext<S, N>, mut out: Writer, event: &Event) -> fmt::Result {
        let mut pairs = Pairs(String::new());
        event.record(&mut pairs);
        out.write_str("ts=")?;
        SystemTime.format_time(&mut out)?;
        writeln!(out, " level={}{}", event.metadata().level().as_str().to_lowercase(), pairs.0)
    }
}

struct Pairs(String);

impl Visit for Pairs {
    fn record_str(&mut self, field: &Field, value: &str) {
        let is_bare = value.bytes().all(|c| c.is_ascii_graphic() && !b"\"=\\".contains(&c));
        self.0 +=
            &format!(" {field}={}", if is_bare { value.into() } else { serde_json::Value::from(value).to_string() });
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}
