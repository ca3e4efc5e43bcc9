//! The one change that the exporter makes to its own environment.

#![allow(unsafe_code)]

use std::env;

/// opentelemetry-otlp reads these variables for itself and lets some win over its caller's settings, with no way to
/// stop it. Removing them also keeps their secrets from the helper process.
///
/// Call it once they are loaded, and before any thread is started.
pub fn remove_otel_variables() {
    for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"OTEL_")) {
        // SAFETY: The process has no other thread that could read the environment.
        unsafe { env::remove_var(name) };
    }
}
