//! `--demo`: a simulated node's files, and a profiler that counts on it.

use std::{collections::BTreeMap, time::Instant};

use anyhow::Context;
use tempfile::TempDir;

use crate::{
    collect::BeforePoll,
    model::{Block, CounterInfo, CounterStatus, Text},
    simulate::{Counter, Gpu, Node, Preset},
    source::counters::{Agent, Answer, Fault, Profiler, Records, Window},
};

/// The one counter that the demo's SDK derives.
const UTILIZATION: &str = "GPU_UTIL";

pub struct Demo {
    /// Removed when dropped.
    pub folder: TempDir,
    node: Node,
    started: Instant,
}

impl Demo {
    pub fn new(preset: Preset) -> anyhow::Result<Self> {
        let folder = tempfile::Builder::new().prefix("amd-exporter-demo-").tempdir();
        let folder = folder.context("cannot make a folder for --demo; set TMPDIR to a writable one")?;
        let node = Node::demo(preset);
        let written = node.write(folder.path()).and_then(|()| node.write_tenants(folder.path()));
        written.context("cannot write the files of --demo")?;
        tracing::warn!(folder = %folder.path().display(), "demo: all GPU and CPU values are simulated");
        Ok(Self { folder, node, started: Instant::now() })
    }

    pub fn before_poll(&self) -> BeforePoll {
        let (node, root, started) = (self.node.clone(), self.folder.path().to_owned(), self.started);
        Box::new(move || {
            let seconds = started.elapsed().as_secs_f64();
            if let Err(error) = node.advance(&root, seconds).and_then(|()| node.advance_tenants(&root, seconds)) {
                tracing::debug!("cannot update the files of --demo: {error}");
            }
        })
    }

    pub fn profiler(&self) -> Box<dyn Profiler> {
        let agents = |gpu: &Gpu| {
            let agent = |partition| (gpu.kfd_id(partition) as u64, (gpu.clone(), partition));
            (0..gpu.partitions).map(agent).collect::<Vec<_>>()
        };
        let agents = self.node.gpus.iter().flat_map(agents).collect();
        Box::new(DemoProfiler { agents, started: self.started, open: BTreeMap::new() })
    }
}

struct DemoProfiler {
    agents: BTreeMap<u64, (Gpu, usize)>,
    started: Instant,
    /// Each open window's start and counters.
    open: BTreeMap<u64, (f64, Vec<Text>)>,
}

fn dimensions(counter: &Counter) -> Vec<(Text, u16)> {
    counter.dimensions.iter().map(|&(name, size)| (name.into(), size as u16)).collect()
}

impl Profiler for DemoProfiler {
    fn open(&mut self, _: &[Agent]) -> Result<Vec<Agent>, Fault> {
        let agent = |(runtime_index, (&kfd_id, (gpu, _))): (_, (_, &(Gpu, _)))| Agent {
            kfd_id,
            runtime_index,
            gfx_version: gpu.gfx_version(),
            xccs: gpu.xccs_per_partition() as u16,
            compute_units: gpu.simds_per_partition() / gpu.simds_per_cu(),
            simds: gpu.simds_per_partition(),
            cp_firmware: 192,
        };
        Ok(self.agents.iter().enumerate().map(agent).collect())
    }

    fn counters(&mut self, agent: u64) -> Answer<Vec<CounterInfo>> {
        let raw = |(id, counter): (u64, Counter)| CounterInfo {
            id,
            name: counter.name.into(),
            description: counter.description.into(),
            block: Some(counter.block.to_lowercase().into()),
            expression: None,
            dimensions: dimensions(&counter),
        };
        let derived = CounterInfo {
            name: UTILIZATION.into(),
            description: "The percentage of cycles in which the GPU has work.".into(),
            expression: Some("100*reduce(GRBM_GUI_ACTIVE,max)/reduce(GRBM_COUNT,max)".into()),
            ..CounterInfo::default()
        };
        Ok(Ok((1..).zip(self.agents[&agent].0.counters()).map(raw).chain([derived]).collect()))
    }

    fn fits(&mut self, _: u64, _: &[Text]) -> Result<bool, Fault> {
        Ok(true)
    }

    fn start(&mut self, agent: u64, names: &[Text]) -> Answer<()> {
        self.open.insert(agent, (self.started.elapsed().as_secs_f64(), names.into()));
        Ok(Ok(()))
    }

    fn finish(&mut self, agent: u64) -> Answer<Window> {
        let ((from, names), to) = (self.open.remove(&agent).unwrap_or_default(), self.started.elapsed().as_secs_f64());
        let (gpu, partition) = &self.agents[&agent];
        let counters = gpu.counters();
        let records = |name: &str| {
            let counter = counters.iter().find(|counter| counter.name == name)?;
            Some(Records {
                name: name.into(),
                dimensions: dimensions(counter),
                values: gpu.count(counter, *partition, from, to),
            })
        };
        let most = |name| records(name)?.values.into_iter().map(|(_, value)| value).reduce(f64::max);
        let utilization = || {
            let values = vec![(Vec::new(), 100.0 * most("GRBM_GUI_ACTIVE")? / most("GRBM_COUNT")?)];
            Some(Records { name: UTILIZATION.into(), dimensions: Vec::new(), values })
        };
        let counters = names.iter().filter_map(|name| if name == UTILIZATION { utilization() } else { records(name) });
        Ok(Ok(Window { seconds: to - from, counters: counters.collect() }))
    }

    fn close(&mut self) -> Result<(), Fault> {
        self.open.clear();
        Ok(())
    }

    fn thunk_blocks(&mut self, _: &[u32]) -> Result<BTreeMap<u32, Vec<Block>>, Fault> {
        Err(CounterStatus::NoSdk.into())
    }

    fn has_capability(&self) -> bool {
        true
    }

    fn is_stuck(&mut self) -> bool {
        false
    }
}
