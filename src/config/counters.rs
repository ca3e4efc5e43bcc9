//! The settings of hardware counters.

use std::{collections::BTreeSet, path::PathBuf, str::FromStr, time::Duration};

use serde::Deserialize;

use super::values::parsed;
use crate::model::{DimensionKind, LabelNames, words};

const MOST_NAMES: usize = 1000;
const LONGEST_NAME: usize = 128;

#[derive(Clone, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct CounterSettings {
    #[serde(rename = "select", deserialize_with = "parsed")]
    pub selection: Selection,
    #[serde(rename = "dimensions")]
    dimension_names: String,
    #[serde(skip)]
    pub dimensions: KeptDimensions,
    pub max_series: usize,
    pub interval: Duration,
    pub window: Duration,
    pub timeout: Duration,
    pub library: Option<PathBuf>,
}

impl CounterSettings {
    /// A separate step, since `--labels.instance` renames one of them.
    pub(super) fn parse_dimensions(&mut self, names: LabelNames) -> Result<(), String> {
        dimensions(&self.dimension_names, names).map(|kept| self.dimensions = kept)
    }
}

/// `None` is all, those that a later SDK may add included.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KeptDimensions(Option<Vec<DimensionKind>>);

impl KeptDimensions {
    pub fn has(&self, kind: DimensionKind) -> bool {
        self.0.as_ref().is_none_or(|kinds| kinds.contains(&kind))
    }
}

/// Each may be spelled as its label is, or as the SDK spells it.
fn dimensions(text: &str, names: LabelNames) -> Result<KeptDimensions, String> {
    let mut kinds = Vec::new();
    let mut all = false;
    for word in words(text) {
        let name = word.to_lowercase();
        let spellings = [names, LabelNames::DEFAULT, LabelNames::OF_SDK];
        let is_named = |kind: &DimensionKind| {
            spellings.iter().any(|names| names.of(*kind).eq_ignore_ascii_case(name.trim_start_matches("dimension_")))
        };
        match DimensionKind::OF_COUNTERS.into_iter().find(is_named) {
            Some(kind) => kinds.push(kind),
            None if name == "all" => all = true,
            // Partitions are counted at different times, so they are never folded.
            None if name == "none" || name == "partition" => {}
            None => {
                let choices = DimensionKind::OF_COUNTERS.map(|kind| names.of(kind)).join(", ");
                return Err(format!("unknown dimension {word:?}; choose from all, none, {choices}"));
            }
        }
    }
    Ok(KeptDimensions((!all).then_some(kinds)))
}

/// The value of `--counters`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    /// The inputs of every formula that applies.
    pub default: bool,
    /// In upper case.
    pub names: BTreeSet<String>,
    /// As the SDK spells them. A GPU that lacks one is no error.
    pub optional: Vec<&'static str>,
}

impl FromStr for Selection {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut names: BTreeSet<_> = words(text).map(str::to_ascii_uppercase).collect();
        let mut take = |words: [&str; 3]| words.map(|word| names.remove(word)).contains(&true);
        let default = take(["DEFAULT", "TRUE", "ON"]);
        let off = take(["OFF", "FALSE", "NONE"]);
        let is_name =
            |name: &&String| name.len() <= LONGEST_NAME && name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_');
        // The commands are what a forgotten value takes for its own.
        if let Some(wrong) =
            names.iter().find(|name| !is_name(name) || ["ALL", "ONCE", "LIST"].contains(&name.as_str()))
        {
            let wrong: String = wrong.chars().take(LONGEST_NAME).collect();
            return Err(format!("{wrong:?} is no counter's name; write off, default, or names from `list --counters`"));
        }
        match names.len() {
            count if count > MOST_NAMES => Err(format!("{count} counters are more than the limit of {MOST_NAMES}")),
            count if off && (default || count > 0) => Err("\"off\" cannot be combined with counters".into()),
            _ => Ok(Self { default, names, optional: Vec::new() }),
        }
    }
}

impl Selection {
    pub fn is_off(&self) -> bool {
        *self == Self::default()
    }

    /// Does not turn counting on.
    pub fn add_if_offered(&mut self, names: impl Iterator<Item = &'static str>) {
        if !self.is_off() {
            self.optional.extend(names);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mutations;

    #[test]
    fn case_and_separators_do_not_matter_and_off_stands_alone() {
        assert_eq!(" Default;tcc_hit,\r\n SQ_WAVES ".parse::<Selection>(), "SQ_WAVES,TCC_HIT,default".parse());
        assert!("Off".parse::<Selection>().unwrap().is_off());
        assert!("off,TCC_HIT".parse::<Selection>().is_err());
    }

    #[test]
    fn damaged_text_is_refused_or_gives_plain_names() {
        for bytes in mutations(b"default,TCC_HIT SQ_WAVES") {
            let names = String::from_utf8_lossy(&bytes).parse::<Selection>().unwrap_or_default().names;
            assert!(names.iter().all(|name| name.chars().all(|c| matches!(c, 'A'..='Z' | '0'..='9' | '_'))));
        }
    }
}
