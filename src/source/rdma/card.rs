//! The source that reads one card, under a deadline of its own.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex},
};

use super::{counters::Maker, port::Port};
use crate::{
    model::{Fault, Group, Nic, Update},
    source::{Context, Description, Source, Status, When},
    sync::lock,
};

pub const SOURCE: &str = "rdma";

pub struct Card {
    pub nic: Arc<Nic>,
    pub maker: Maker,
    /// In `sys/class`.
    pub folder: PathBuf,
}

/// As last listed.
pub type Cards = Arc<Mutex<Vec<Arc<Card>>>>;

pub struct CardSource {
    name: &'static str,
    cards: Cards,
    further_files: Arc<[&'static str]>,
    open: Option<(Arc<Card>, Vec<Port>)>,
}

impl CardSource {
    pub fn new(name: &'static str, cards: Cards, further_files: Arc<[&'static str]>) -> Self {
        Self { name, cards, further_files, open: None }
    }
}

impl Source for CardSource {
    fn describe(&self) -> Description {
        Description {
            card: Some(self.name),
            ..Description::new(SOURCE, "the RDMA card", &[Group::Rdma], When::After(SOURCE))
        }
    }

    fn read(&mut self, context: &mut dyn Context) -> Status {
        let card = lock(&self.cards).iter().find(|card| card.nic.name == self.name).cloned();
        self.open
            .take_if(|(open, ports)| ports.is_empty() || !card.as_ref().is_some_and(|card| Arc::ptr_eq(card, open)));
        let Some(card) = card else { return Status::Unused };
        let (_, ports) = self.open.get_or_insert_with(|| (card.clone(), Port::all_of(&card.folder, card.maker)));
        let further = if card.maker == Maker::Pensando { &self.further_files[..] } else { &[] };
        context.send(Update::other(ports.iter_mut().map(|port| port.read(&card.nic, further)).collect::<Vec<_>>()));
        Status::Working
    }

    fn faults(&self) -> Vec<Fault> {
        self.open.iter().flat_map(|(_, ports)| ports).flat_map(Port::faults).collect()
    }
}
