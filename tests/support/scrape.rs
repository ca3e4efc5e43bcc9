//! A page of metrics, and PromQL-like selectors on it.

use std::collections::{BTreeMap, BTreeSet};

pub type Labels = BTreeMap<String, String>;

#[derive(Debug, PartialEq)]
pub struct Scrape(pub BTreeMap<(String, Labels), f64>);

impl Scrape {
    /// Fails on a line that is no sample, and on a series that appears twice.
    pub fn parse(page: &str) -> Self {
        let mut samples = BTreeMap::new();
        for line in page.lines().filter(|line| !line.starts_with('#')) {
            let (series, value) = line.rsplit_once(' ').unwrap_or_else(|| panic!("no sample: {line}"));
            assert!(samples.insert(parse_series(series), value.parse().unwrap()).is_none(), "twice: {line}");
        }
        Self(samples)
    }

    /// `selector` is `name` or `name{label="value",…}`. An empty value matches a label that is absent.
    pub fn select(&self, selector: &str) -> Vec<(&Labels, f64)> {
        let (name, wanted) = parse_series(selector);
        let matches =
            |labels: &Labels| wanted.iter().all(|(key, value)| labels.get(key).map_or("", |own| own) == value);
        self.0
            .iter()
            .filter(|((own, labels), _)| *own == name && matches(labels))
            .map(|(key, &value)| (&key.1, value))
            .collect()
    }

    pub fn values(&self, selector: &str) -> Vec<f64> {
        self.select(selector).into_iter().map(|(_, value)| value).collect()
    }

    pub fn count(&self, selector: &str) -> usize {
        self.select(selector).len()
    }

    #[track_caller]
    pub fn value(&self, selector: &str) -> f64 {
        let values = self.values(selector);
        assert_eq!(values.len(), 1, "{selector} gives {values:?}");
        values[0]
    }

    /// The distinct values of `label`.
    pub fn labels(&self, selector: &str, label: &str) -> Vec<&str> {
        let values: BTreeSet<_> =
            self.select(selector).into_iter().filter_map(|(labels, _)| labels.get(label)).collect();
        values.into_iter().map(String::as_str).collect()
    }

    pub fn names(&self) -> BTreeSet<&str> {
        self.0.keys().map(|(name, _)| name.as_str()).collect()
    }

    /// Checks lines of `selector value`, where the value may be `absent`.
    #[track_caller]
    pub fn expect(&self, lines: &str) {
        for line in lines.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let (selector, expected) = line.rsplit_once(' ').unwrap();
            let found = self.select(selector);
            let is_right = match (expected.parse::<f64>(), found.as_slice()) {
                (Ok(expected), [(_, value)]) => (value - expected).abs() <= 1e-9 * expected.abs(),
                (_, found) => expected == "absent" && found.is_empty(),
            };
            assert!(is_right, "expected {line}, found {found:?}");
        }
    }

    /// Each series of a GPU that is not in both, or not with one value. The back end's own name may differ.
    pub fn gpu_differences(&self, other: &Self) -> Vec<String> {
        let keys: BTreeSet<_> = self.0.keys().chain(other.0.keys()).collect();
        let keys = keys.into_iter().filter(|(name, _)| name.starts_with("amd_gpu_") && name != "amd_gpu_backend_info");
        // Accounts run with the clock.
        let keys = keys.filter(|(_, labels)| !labels.contains_key("started"));
        let differing =
            keys.map(|key| (key, self.0.get(key), other.0.get(key))).filter(|(_, ours, theirs)| ours != theirs);
        differing.map(|((name, labels), ours, theirs)| format!("{name}{labels:?}: {ours:?}, {theirs:?}")).collect()
    }
}

fn parse_series(series: &str) -> (String, Labels) {
    let Some((name, mut rest)) = series.split_once('{') else { return (series.into(), Labels::new()) };
    let mut labels = Labels::new();
    while rest != "}" {
        let (key, after) = rest.split_once('=').unwrap_or_else(|| panic!("bad labels: {series}"));
        // The escapes of a label's value are among those of a JSON string.
        let mut strings = serde_json::Deserializer::from_str(after).into_iter::<String>();
        assert!(labels.insert(key.into(), strings.next().unwrap().unwrap()).is_none(), "{key} twice in {series}");
        rest = after[strings.byte_offset()..].trim_start_matches(',');
    }
    (name.into(), labels)
}
