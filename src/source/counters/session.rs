//! One child's use of the SDK: its agents, their locks, and the windows that are open.

use std::{
    collections::{BTreeMap, HashMap, hash_map::Entry},
    thread,
    time::Instant,
};

use libloading::os::unix::RTLD_GLOBAL;

use super::{
    Agent, CounterError, Records, Window,
    abi::{self, Handle, Status},
    lock::{self, Locks, SWITCH_GAP},
    sdk::{Context, KNOWN_VERSIONS, Sdk},
};
use crate::{
    helper::{Transcript, loader::Library, search::Search},
    model::{CounterInfo, CounterStatus, Text},
};

/// Ten counters of the largest block have 3,520.
const MOST_RECORDS: usize = 1 << 15;

pub struct Session {
    sdk: Sdk,
    transcript: Transcript,
    devices: BTreeMap<u64, Device>,
    _locks: Option<Locks>,
}

struct Device {
    handle: Handle,
    agent: Agent,
    context: Result<Context, CounterError>,
    /// Listed on first use.
    counters: Option<Vec<CounterInfo>>,
    open: Option<OpenWindow>,
}

struct OpenWindow {
    context: Context,
    started: Instant,
    /// Each with the ids of its dimensions.
    counters: Vec<(Records, Vec<u64>)>,
}

impl Session {
    pub fn open(search: &Search, counted: &[u64], transcript: Transcript) -> Result<Self, CounterError> {
        // One that lacks a function stays loaded, and its symbols would shadow those of the next.
        let found = search.load(|path| Library::open(path, RTLD_GLOBAL)).and_then(|(library, path)| {
            let unusable = |why| vec![format!("{} is unusable: {why}", path.display())];
            Ok((Sdk::new(&library, &path).map_err(unusable)?, path))
        });
        let (sdk, path) =
            found.map_err(|complaints| CounterError::not_found("librocprofiler-sdk", search, complaints))?;
        let (mut kfd, why_no_kfd) = lock::open_kfd().map_or_else(|error| (None, Some(error)), |kfd| (Some(kfd), None));
        if why_no_kfd.as_ref().is_some_and(lock::is_refusal_for_reset) {
            return Err(CounterStatus::Resetting.into());
        }
        let mut devices = None;
        let mut locks = None;
        let configured = sdk.configure(|| {
            locks = kfd.take().map(|kfd| Locks::new(kfd, sdk.version()));
            let mut context = |handle, agent: &Agent| {
                if !counted.contains(&agent.kfd_id) {
                    return Err(CounterStatus::NoAgent.into());
                }
                locks.iter_mut().try_for_each(|locks| locks.prepare(agent.kfd_id))?;
                // Through ROCm 7.1 this takes the lock.
                locking(&transcript, || sdk.context(handle).map_err(failed(&sdk, "setting up counting")))
            };
            let device = |(handle, agent): (_, Agent)| {
                (agent.kfd_id, Device { handle, context: context(handle, &agent), agent, counters: None, open: None })
            };
            devices = Some(sdk.agents().map(|agents| agents.into_iter().map(device).collect()));
        });
        configured.map_err(failed(&sdk, "registering"))?;
        if !KNOWN_VERSIONS.contains(&sdk.version()) {
            let major = sdk.version() / 10_000;
            let minor = sdk.version() / 100 % 100;
            let why = format!("{} is version {major}.{minor}, and only 0.6 to 1.x are known", path.display());
            return Err(CounterError::new(CounterStatus::NoSdk, why));
        }
        let devices = devices.ok_or_else(|| CounterError::failed("the SDK did not initialize its client"))?;
        let devices = devices.map_err(failed(&sdk, "listing agents"))?;
        sdk.start_runtime().map_err(|status| match why_no_kfd {
            None if lock::open_kfd().is_err_and(|error| lock::is_refusal_for_reset(&error)) => {
                CounterStatus::Resetting.into()
            }
            None => CounterError::failed(format!("hsa_init failed with status {status:#x}")),
            Some(error) => CounterError::new(CounterStatus::NoAccess, error.to_string()),
        })?;
        Ok(Self { sdk, transcript, devices, _locks: locks })
    }

    pub fn agents(&self) -> Vec<Agent> {
        self.devices.values().map(|device| device.agent.clone()).collect()
    }

    pub fn counters(&mut self, agent: u64) -> Result<Vec<CounterInfo>, CounterError> {
        let Self { sdk, devices, .. } = self;
        // A counter that the SDK's own back end does not know has no dimensions.
        let described = |counter: &CounterInfo| CounterInfo {
            dimensions: shape(sdk, counter).map(|(records, _)| records.dimensions).unwrap_or_default(),
            ..counter.clone()
        };
        Ok(device(devices, agent)?.counters(sdk)?.iter().map(described).collect())
    }

    pub fn fits(&mut self, agent: u64, names: &[Text]) -> bool {
        let Self { sdk, devices, .. } = self;
        device(devices, agent)
            .and_then(|device| device.config(sdk, names))
            .map(|config| sdk.destroy_config(config))
            .is_ok()
    }

    pub fn start(&mut self, agent: u64, names: &[Text]) -> Result<(), CounterError> {
        let Self { sdk, devices, transcript, .. } = self;
        let device = device(devices, agent)?;
        let context = device.context.clone()?;
        let config = device.config(sdk, names)?;
        let counters: Result<_, _> = device.find(sdk, names)?.into_iter().map(|counter| shape(sdk, counter)).collect();
        let counters = counters.map_err(failed(sdk, "listing dimensions"))?;
        thread::sleep(SWITCH_GAP);
        // From ROCm 7.2.1 this takes the lock. That can be slow, and the counters start only at its end.
        let started = locking(transcript, || {
            sdk.start(context, config).map(|()| Instant::now()).map_err(failed(sdk, "starting to count"))
        });
        if started.is_err() {
            let _ = stop(sdk, context);
        }
        device.open = Some(OpenWindow { context, started: started?, counters });
        Ok(())
    }

    pub fn finish(&mut self, agent: u64) -> Result<Window, CounterError> {
        let Self { sdk, devices, .. } = self;
        let open = device(devices, agent)?.open.take().ok_or_else(|| CounterError::failed("no window is open"))?;
        let sampled = sample(sdk, open.context).map_err(failed(sdk, "sampling"));
        stop(sdk, open.context).map_err(failed(sdk, "stopping"))?;
        let (records, at) = sampled?;
        let counters = sort_out(sdk, &records, open.counters).map_err(failed(sdk, "decoding records"))?;
        Ok(Window { seconds: (at - open.started).as_secs_f64(), counters })
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        for open in self.devices.values().filter_map(|device| device.open.as_ref()) {
            let _ = stop(&self.sdk, open.context);
        }
    }
}

impl Device {
    fn counters(&mut self, sdk: &Sdk) -> Result<&[CounterInfo], CounterError> {
        if self.counters.is_none() {
            let handles = match sdk.counters(self.handle) {
                Err(abi::ARCHITECTURE_UNSUPPORTED) => Vec::new(),
                handles => handles.map_err(failed(sdk, "listing counters"))?,
            };
            self.counters = Some(handles.into_iter().filter_map(|handle| sdk.info(handle).ok()).collect());
        }
        Ok(self.counters.get_or_insert_default())
    }

    fn find(&mut self, sdk: &Sdk, names: &[Text]) -> Result<Vec<&CounterInfo>, CounterError> {
        let counters = self.counters(sdk)?;
        let find = |name: &Text| counters.iter().find(|counter| counter.name == *name);
        names
            .iter()
            .map(|name| find(name).ok_or_else(|| CounterError::failed(format!("{name} is not listed"))))
            .collect()
    }

    fn config(&mut self, sdk: &Sdk, names: &[Text]) -> Result<Handle, CounterError> {
        let mut handles: Vec<_> = self.find(sdk, names)?.iter().map(|counter| counter.id).collect();
        sdk.create_config(self.handle, &mut handles).map_err(failed(sdk, "creating a set of counters"))
    }
}

fn device(devices: &mut BTreeMap<u64, Device>, agent: u64) -> Result<&mut Device, CounterError> {
    devices.get_mut(&agent).ok_or(CounterStatus::NoAgent.into())
}

fn failed(sdk: &Sdk, doing: &str) -> impl FnOnce(Status) -> CounterError {
    move |status| CounterError::failed(format!("{doing} gave {}", sdk.describe(status)))
}

/// Runs a call in which the SDK may try for the lock. It reports a refusal only by printing.
fn locking<T>(transcript: &Transcript, call: impl FnOnce() -> Result<T, CounterError>) -> Result<T, CounterError> {
    transcript.take();
    let result = call();
    lock::refusal_in(transcript.take()).map_or(result, Err)
}

fn stop(sdk: &Sdk, context: Context) -> Result<(), Status> {
    thread::sleep(SWITCH_GAP);
    sdk.stop(context)
}

/// A counter without values yet, and the ids of its dimensions.
fn shape(sdk: &Sdk, counter: &CounterInfo) -> Result<(Records, Vec<u64>), Status> {
    let plain = |(id, name, size): (u64, String, usize)| {
        let name = Text::from(name.trim_start_matches("DIMENSION_").to_lowercase());
        (name != "agent").then(|| (id, (name, size.try_into().unwrap_or(u16::MAX))))
    };
    let (ids, dimensions) = sdk.dimensions(counter.id)?.into_iter().filter_map(plain).unzip();
    Ok((Records { name: counter.name.clone(), dimensions, values: Vec::new() }, ids))
}

/// With the time at which the counters were read, which is taken as the middle of the call.
fn sample(sdk: &Sdk, context: Context) -> Result<(Vec<abi::Record>, Instant), Status> {
    let mut records = vec![abi::Record::default(); 4096];
    loop {
        let before = Instant::now();
        match sdk.sample(context, &mut records) {
            Ok(count) => {
                let at = before + before.elapsed() / 2;
                records.truncate(count);
                return Ok((records, at));
            }
            Err((abi::ARRAY_TOO_SMALL, needed)) if (records.len() + 1..=MOST_RECORDS).contains(&needed) => {
                records.resize(needed, abi::Record::default());
            }
            Err((status, _)) => return Err(status),
        }
    }
}

/// Gives each record to its counter. They are joined by name, since their handles need not match.
fn sort_out(
    sdk: &Sdk,
    records: &[abi::Record],
    mut counters: Vec<(Records, Vec<u64>)>,
) -> Result<Vec<Records>, Status> {
    let mut owners = HashMap::new();
    for record in records {
        let owner = match owners.entry(sdk.counter_of(record)?) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                let name = sdk.info(*new.key())?.name;
                *new.insert(counters.iter().position(|(counter, _)| counter.name == name))
            }
        };
        if let Some((counter, ids)) = owner.map(|index| &mut counters[index]) {
            let place = ids.iter().map(|&id| sdk.position_of(record, id).map(|index| index as u16));
            counter.values.push((place.collect::<Result<_, _>>()?, record.value));
        }
    }
    Ok(counters.into_iter().map(|(counter, _)| counter).collect())
}
