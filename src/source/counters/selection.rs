//! What `--counters` means on each GPU.

use std::{collections::BTreeSet, str::FromStr};

use super::{Agent, formulas, offer::Offer};
use crate::model::{Text, words};

const MOST_NAMES: usize = 1000;
const LONGEST_NAME: usize = 128;
const SUGGESTIONS: usize = 3;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    /// The inputs of every formula that applies.
    default: bool,
    /// In upper case.
    names: BTreeSet<String>,
    /// As the SDK spells them. A GPU that lacks one is no error.
    optional: Vec<&'static str>,
}

impl FromStr for Selection {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut names: BTreeSet<_> = words(text).map(str::to_ascii_uppercase).collect();
        let mut take = |words: [&str; 3]| words.map(|word| names.remove(word)).contains(&true);
        let (default, off) = (take(["DEFAULT", "TRUE", "ON"]), take(["OFF", "FALSE", "NONE"]));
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

    /// The chosen counters that this GPU has, as the SDK spells them.
    pub fn on(&self, agent: &Agent, offer: &Offer) -> BTreeSet<Text> {
        let is_named =
            |name: &&Text| self.names.contains(&name.to_ascii_uppercase()) || self.optional.contains(&name.as_str());
        let named = offer.iter().map(|counter| &counter.name).filter(is_named);
        let usable = formulas::for_gpu(agent)
            .filter(|formula| self.default && formula.inputs().all(|name| offer.get(name).is_some()));
        named.cloned().chain(usable.flat_map(|formula| formula.inputs()).map(Text::new_static)).collect()
    }

    /// Names the chosen counters that are in none of `offers`, each with the nearest that are.
    pub fn unknown<'a>(&self, offers: impl Iterator<Item = &'a Offer>) -> Option<String> {
        let known: BTreeSet<_> = offers.flat_map(Offer::iter).map(|counter| counter.name.as_str()).collect();
        let is_unknown = |name: &&String| !known.iter().any(|other| other.eq_ignore_ascii_case(name));
        let describe = |name: &String| {
            let likeness = |other: &str| strsim::jaro_winkler(name, &other.to_ascii_uppercase());
            let mut ranked: Vec<_> = known.iter().map(|&other| (likeness(other), other)).collect();
            ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
            let nearest: Vec<_> = ranked.into_iter().take(SUGGESTIONS).map(|(_, other)| other).collect();
            format!("{name} (nearest: {})", nearest.join(", "))
        };
        let unknown: Vec<_> = self.names.iter().filter(is_unknown).collect();
        let (shown, others) = unknown.split_at(unknown.len().min(5));
        let others = if others.is_empty() { String::new() } else { format!(" or {} more", others.len()) };
        let shown: Vec<_> = shown.iter().copied().map(describe).collect();
        (!known.is_empty() && !shown.is_empty()).then(|| {
            format!("no GPU here has {}{others}; `amd-exporter list --counters` shows all", shown.join(" or "))
        })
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
