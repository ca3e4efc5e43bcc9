//! What `--counters` means on each GPU.

use std::collections::BTreeSet;

use super::{Agent, formulas, offer::Offer};
use crate::{config::Selection, model::Text};

const SUGGESTIONS: usize = 3;

impl Selection {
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
