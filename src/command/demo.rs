//! `--demo`: a simulated node's files, and a profiler that counts on it.

use std::{collections::BTreeMap, time::Instant};

use anyhow::Context;
use tempfile::TempDir;

use crate::{
    model::{Block, Controller, CounterInfo, CounterStatus, PodDetails, PodName, Pods, Text, metric_label},
    simulate::{Counter, Gpu, Node, Preset},
    source::{
        counters::{Agent, Answer, CounterError, Profiler, Records, Window, offer},
        gpu::BeforePoll,
    },
};

/// What the demo's SDK derives: name, and a factor times one counter over another. Its clocks fold by maximum.
const DERIVED: &[(&str, Factor, &str, &str)] = &[
    ("GPU_UTIL", |_| 100.0, "GRBM_GUI_ACTIVE", "GRBM_COUNT"),
    ("SIMD_UTILIZATION", |cus| 1.0 / cus, "SQ_BUSY_CU_CYCLES", "GRBM_COUNT"),
    ("VALUBusy", |cus| 100.0 / cus, "SQ_ACTIVE_INST_VALU", "GRBM_GUI_ACTIVE"),
    ("MfmaUtil", |cus| 25.0 / cus, "SQ_VALU_MFMA_BUSY_CYCLES", "GRBM_GUI_ACTIVE"),
    ("MeanOccupancyPerCU", |cus| 4.0 / cus, "SQ_WAVE_CYCLES", "GRBM_GUI_ACTIVE"),
    ("MeanOccupancyPerActiveCU", |_| 4.0, "SQ_WAVE_CYCLES", "SQ_BUSY_CU_CYCLES"),
];

/// From the number of compute units.
type Factor = fn(f64) -> f64;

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
        let written =
            written.and_then(|()| node.write_nics(folder.path())).and_then(|()| node.advance_story(folder.path(), 0.0));
        written.context("cannot write the files of --demo")?;
        tracing::warn!(folder = %folder.path().display(), "demo: all GPU and CPU values are simulated");
        Ok(Self { folder, node, started: Instant::now() })
    }

    /// What an API server would tell of its pods.
    pub fn pods() -> Pods {
        let pod = |(namespace, name): (&str, &str)| {
            let is_training = namespace == "training";
            let (kind, team) = if is_training { ("JobSet", "research") } else { ("StatefulSet", "search") };
            let controller = Controller { kind: kind.into(), name: name.trim_end_matches("-0").into() };
            let details = PodDetails {
                uid: name.into(),
                group: is_training.then(|| controller.name.clone()),
                controller: Some(controller),
                labels: [(metric_label("team"), team.into())].into(),
            };
            (PodName { namespace: namespace.into(), name: name.into() }, details.into())
        };
        Node::pods().map(pod).collect()
    }

    pub fn before_poll(&self) -> BeforePoll {
        let node = self.node.clone();
        let root = self.folder.path().to_owned();
        let started = self.started;
        Box::new(move || {
            let seconds = started.elapsed().as_secs_f64();
            let advanced = node.advance(&root, seconds).and_then(|()| node.advance_tenants(&root, seconds));
            let advanced = advanced.and_then(|()| node.advance_nics(&root, seconds));
            if let Err(error) = advanced.and_then(|()| node.advance_story(&root, seconds)) {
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

fn compute_units(gpu: &Gpu) -> f64 {
    (gpu.simds_per_partition() / gpu.simds_per_cu()).into()
}

fn dimensions(counter: &Counter) -> Vec<(Text, u16)> {
    counter.dimensions.iter().map(|&(name, size)| (name.into(), size as u16)).collect()
}

impl Profiler for DemoProfiler {
    fn open(&mut self, _: &[Agent]) -> Result<Vec<Agent>, CounterError> {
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
        let gpu = &self.agents[&agent].0;
        let counters = gpu.counters();
        let derived = |&(name, factor, over, under): &(&str, Factor, &str, &str)| {
            let term = |input: &str| {
                let fold = if input.starts_with("GRBM") { "max" } else { "sum" };
                counters.iter().any(|counter| counter.name == input).then(|| format!("reduce({input},{fold})"))
            };
            let expression = Some(format!("{}*{}/{}", factor(compute_units(gpu)), term(over)?, term(under)?));
            Some(CounterInfo {
                name: name.into(),
                description: "Derived.".into(),
                expression,
                ..CounterInfo::default()
            })
        };
        Ok(Ok((1..).zip(gpu.counters()).map(raw).chain(DERIVED.iter().filter_map(derived)).collect()))
    }

    fn fits(&mut self, _: u64, _: &[Text]) -> Result<bool, CounterError> {
        Ok(true)
    }

    fn start(&mut self, agent: u64, names: &[Text]) -> Answer<()> {
        self.open.insert(agent, (self.started.elapsed().as_secs_f64(), names.into()));
        Ok(Ok(()))
    }

    fn finish(&mut self, agent: u64) -> Answer<Window> {
        let (from, names) = self.open.remove(&agent).unwrap_or_default();
        let to = self.started.elapsed().as_secs_f64();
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
        let total =
            |name| records(name)?.values.into_iter().map(|(_, value)| value).reduce(offer::fold(name).function());
        let derived = |name: &str| {
            let &(_, factor, over, under) = DERIVED.iter().find(|derived| derived.0 == name)?;
            let values = vec![(Vec::new(), factor(compute_units(gpu)) * total(over)? / total(under)?.max(1.0))];
            Some(Records { name: name.into(), dimensions: Vec::new(), values })
        };
        let counters = names.iter().filter_map(|name| derived(name).or_else(|| records(name)));
        Ok(Ok(Window { seconds: to - from, counters: counters.collect() }))
    }

    fn close(&mut self) -> Result<(), CounterError> {
        self.open.clear();
        Ok(())
    }

    fn thunk_blocks(&mut self, _: &[u32]) -> Result<BTreeMap<u32, Vec<Block>>, CounterError> {
        Err(CounterStatus::NoSdk.into())
    }

    fn has_capability(&self) -> bool {
        true
    }

    fn is_stuck(&mut self) -> bool {
        false
    }
}
