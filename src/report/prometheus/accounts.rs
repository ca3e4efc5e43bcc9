//! The stored series, gathered into accounts. A month of a fleet has several hundred thousand, so each is kept small.

use std::{collections::BTreeMap, rc::Rc, str::FromStr};

use super::{
    client::{Labels, own},
    nodes::{NodeId, Nodes},
    pods::StoredPods,
};
use crate::{
    model::{Account, JobDetails, Owner, PciAddress, Period, Pod, Text},
    report::{Row, usage::Usage},
};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub node: NodeId,
    pub address: PciAddress,
    pub partition: Option<u16>,
    /// An index into [`Accounts::owners`].
    pub owner: u32,
    pub started: u64,
}

#[derive(Default)]
pub struct Stored {
    device: Option<u16>,
    /// Of the series that lasted longest. A job's details can be completed after its start.
    job: Option<Rc<JobDetails>>,
    /// The highest figures within the period.
    pub last: Usage,
    /// Only an account that crosses an end of the period has these.
    pub edges: Option<Box<Edges>>,
}

#[derive(Default)]
pub struct Edges {
    /// The last figures before the period, the first within it, and the first after it.
    pub before: Usage,
    pub first: Usage,
    pub after: Usage,
}

#[derive(Default)]
pub struct Accounts {
    pub nodes: Nodes,
    pub pods: StoredPods,
    pub all: BTreeMap<Key, Stored>,
    owners: Vec<Rc<Owner>>,
    owner_numbers: BTreeMap<Rc<Owner>, u32>,
    details: BTreeMap<Rc<JobDetails>, ()>,
}

impl Accounts {
    /// `None` for a series that is no account's.
    pub fn key(&mut self, node: NodeId, labels: &Labels) -> Option<Key> {
        let started: u64 = number(labels, "started")?;
        Some(Key {
            node,
            address: number(labels, "pci_address")?,
            partition: number(labels, "partition"),
            owner: self.owner_number(labels),
            started,
        })
    }

    pub fn owner_number(&mut self, labels: &Labels) -> u32 {
        let owner = owner(labels);
        if let Some(&number) = self.owner_numbers.get(&owner) {
            return number;
        }
        let owner = Rc::new(owner);
        let number = self.owners.len() as u32;
        self.owners.push(owner.clone());
        self.owner_numbers.insert(owner, number);
        number
    }

    /// Opens the account if it is new, and takes the series' details.
    pub fn describe(&mut self, key: &Key, labels: &Labels) -> &mut Stored {
        let details = self.details.entry(Rc::new(details(labels))).insert_entry(()).key().clone();
        let stored = self.all.entry(key.clone()).or_default();
        stored.job = Some(details);
        stored.device = number(labels, "device");
        stored
    }

    /// `names` are the nodes'.
    pub fn row(&self, key: &Key, stored: &Stored, usage: Usage, names: &[Text]) -> Row {
        let owner = Owner::clone(&self.owners[key.owner as usize]);
        let start = key.started as f64;
        let held = Period { from: start, to: start + stored.last.held_seconds.unwrap_or(0.0) };
        let account = Account {
            pod: owner.pod.as_ref().and_then(|pod| self.pods.during(key.node, pod.without_container(), held)),
            partition: key.partition.map(|number| (number, 0)),
            owner,
            job: stored.job.as_deref().cloned().unwrap_or_default(),
            started: key.started,
            charges: usage.charges(),
            ..Account::default()
        };
        Row {
            node: names[key.node as usize].clone(),
            device: stored.device,
            address: key.address,
            account,
            ..Row::default()
        }
    }
}

fn owner(labels: &Labels) -> Owner {
    let label = |name: &str| own(labels, name).cloned();
    let pod = || {
        Some(Pod {
            namespace: label("namespace")?,
            name: label("pod")?,
            container: label("container").unwrap_or_default(),
        })
    };
    let is_pod = label("kind").is_some_and(|kind| kind == "pod");
    Owner { pod: is_pod.then(pod).flatten(), job_id: label("job_id"), ..Owner::default() }
}

fn details(labels: &Labels) -> JobDetails {
    let label = |name: &str| own(labels, name).cloned();
    JobDetails {
        user: label("job_user"),
        partition: label("job_partition"),
        cluster: label("job_cluster"),
        account: label("job_account"),
        name: label("job_name"),
        array_task: label("job_array_task"),
    }
}

pub fn number<T: FromStr>(labels: &Labels, name: &str) -> Option<T> {
    own(labels, name)?.parse().ok()
}
