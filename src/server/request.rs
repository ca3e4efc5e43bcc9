//! What a scrape asks for in its query and headers.

use std::time::Duration;

use axum::http::{HeaderMap, header};

use crate::{model::Groups, output::prometheus::Format};

const SHORTEST_TIMEOUT: Duration = Duration::from_millis(50);
/// The most that is kept back from Prometheus's timeout for writing and sending the page.
const LONGEST_MARGIN: Duration = Duration::from_millis(500);

/// `collect[]` narrows the groups that are on, and cannot switch one on.
pub fn groups(query: &[(String, String)], enabled: Groups) -> Result<Groups, String> {
    let words: Vec<_> = query.iter().filter(|(key, _)| key == "collect[]").map(|(_, word)| word.as_str()).collect();
    let asked: Groups = words.join(",").parse()?;
    match asked.iter().find(|&group| !enabled.has(group)) {
        Some(off) if asked != Groups::ALL => Err(format!("the group {} is off; see --metrics", off.name())),
        _ => Ok(asked.within(enabled)),
    }
}

pub fn timeout(headers: &HeaderMap, configured: Duration) -> Duration {
    let stated = headers.get("x-prometheus-scrape-timeout-seconds").and_then(|value| value.to_str().ok()?.parse().ok());
    match stated.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).filter(|stated| !stated.is_zero()) {
        Some(stated) => (stated - LONGEST_MARGIN.min(stated / 5)).max(SHORTEST_TIMEOUT).min(configured),
        None => configured,
    }
}

/// OpenMetrics only for a client that names it and likes it no less than plain text.
pub fn format(headers: &HeaderMap) -> Format {
    let accepted = headers.get_all(header::ACCEPT).iter().filter_map(|value| value.to_str().ok());
    let mut open_metrics = 0.0_f32;
    let mut text = 0.0_f32;
    for range in accepted.flat_map(|value| value.split(',')).map(str::to_ascii_lowercase) {
        let mut parts = range.split(';').map(str::trim);
        let best = match parts.next() {
            Some("application/openmetrics-text") => &mut open_metrics,
            Some("text/plain" | "text/*" | "*/*") => &mut text,
            _ => continue,
        };
        *best = best.max(parts.find_map(|part| part.strip_prefix("q=")?.parse().ok()).unwrap_or(1.0));
    }
    if open_metrics > 0.0 && open_metrics >= text { Format::OpenMetrics } else { Format::Text }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(name: &'static str, value: &str) -> HeaderMap {
        HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())])
    }

    #[test]
    fn the_format_with_the_higher_quality_wins() {
        for (accept, expected) in [
            (
                "application/openmetrics-text;version=1.0.0;q=0.5,text/plain;version=0.0.4;q=0.3,*/*;q=0.2",
                Format::OpenMetrics,
            ),
            ("Application/OpenMetrics-Text, */*", Format::OpenMetrics),
            ("text/plain; q=0.9, application/openmetrics-text; q=0.5", Format::Text),
            ("application/openmetrics-text;q=0", Format::Text),
            ("application/json", Format::Text),
        ] {
            assert_eq!(format(&headers("accept", accept)), expected, "{accept}");
        }
    }

    #[test]
    fn the_scrape_timeout_only_shortens_the_deadline_and_nonsense_is_ignored() {
        let cases = [
            ("10", 3000),
            ("3", 2500),
            ("1", 800),
            ("0.001", 50),
            ("0", 3000),
            ("-1", 3000),
            ("NaN", 3000),
            ("1e99", 3000),
        ];
        for (stated, milliseconds) in cases {
            let headers = headers("x-prometheus-scrape-timeout-seconds", stated);
            assert_eq!(timeout(&headers, Duration::from_secs(3)).as_millis(), milliseconds, "{stated}");
        }
    }
}
