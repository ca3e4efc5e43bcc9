//! `capture`: an archive of the files that two polls read, which `--path.rootfs` can replay.

mod aliases;
mod archive;
mod support;
mod tree;

use std::{collections::BTreeMap, path::Path, sync::Arc, time::Duration};

use aliases::Aliases;
use archive::Archive;
use serde::Serialize;
pub use support::capture_for_support;
use tokio::time::{Instant, sleep_until};
use tree::Tree;

use super::Demo;
use crate::{
    config::{BackendChoice, KernelLogChoice, PathChoice, Settings},
    host::recorder,
    model::{DeviceChoice, Groups, Lifetime},
    poll::Poller,
    source::list::sources,
    state::Node,
};

/// Of the layout, which docs/maintainers/formats.md describes.
const FORMAT: u32 = 1;
const TOP: &str = "amd-exporter-capture";
/// The folder of each poll.
const POLLS: [&str; 2] = ["", "later"];
const APART: Duration = Duration::from_secs(1);

#[derive(Serialize)]
struct Manifest {
    format: u32,
    exporter_version: &'static str,
    architecture: &'static str,
    simulated: bool,
    seconds_apart: f64,
    /// Without these, what was left out of a narrowed capture would replay as missing.
    replay_flags: Vec<String>,
    /// Why each file that is there could not be read.
    unread: BTreeMap<String, String>,
}

pub async fn capture(mut settings: Settings, output: &Path) -> anyhow::Result<()> {
    let mut archive = Archive::new(output, TOP)?;
    let demo = settings.demo.map(Demo::new).transpose()?;
    settings.path.rootfs = demo.as_ref().map_or(&*settings.path.rootfs, |demo| demo.folder.path()).canonicalize()?;
    // Neither a library's reads nor a socket's answer can be replayed.
    settings.backend = BackendChoice::Sysfs;
    settings.workload.kubelet_socket = PathChoice::Off;
    settings.events.kernel_log = KernelLogChoice::None;

    recorder::start();
    let mut aliases = Aliases::default();
    let mut trees = Vec::new();
    let started = Instant::now();
    let mut apart = Duration::ZERO;
    for (round, folder) in (0..).zip(POLLS) {
        sleep_until(started + APART * round).await;
        // New sources know nothing yet, so that each poll's files are whole.
        let sources = sources(&settings, Lifetime::OnePoll, demo.as_ref().map(Demo::before_poll), None)?;
        let poller = Poller::new(Arc::new(Node::new(settings.clone(), Lifetime::OnePoll, Arc::default())), sources)?;
        apart = started.elapsed();
        poller.poll(settings.groups, settings.collect.timeout).await;
        trees.push((folder, Tree::new(&settings.path.rootfs, recorder::take(), &mut aliases)));
    }

    let mut unread = BTreeMap::new();
    for (folder, tree) in &trees {
        let under = |path: &Path| Path::new(folder).join(path);
        for (path, entry) in &tree.entries {
            archive.add(under(path), entry)?;
        }
        unread.extend(tree.unread.iter().map(|(path, why)| (under(path).display().to_string(), why.clone())));
    }
    let manifest = Manifest {
        format: FORMAT,
        exporter_version: env!("CARGO_PKG_VERSION"),
        architecture: std::env::consts::ARCH,
        simulated: demo.is_some(),
        seconds_apart: apart.as_secs_f64(),
        replay_flags: replay_flags(&settings),
        unread,
    };
    archive.add_json("capture.json", &manifest)?;
    let output = output.display();
    let flags = manifest.replay_flags.join(" ");
    archive.finish(&format!(
        "Wrote {output}, with serial numbers and names replaced. To see what it holds:\n  \
         tar -xzf {output} && amd-exporter once --path.rootfs {TOP} {flags}\n"
    ))
}

fn replay_flags(Settings { groups, devices, workload, .. }: &Settings) -> Vec<String> {
    let list = |words: Vec<String>| if words.is_empty() { "none".into() } else { words.join(",") };
    let mut flags = vec!["--backend=sysfs".into()];
    if *groups != Groups::ALL {
        flags.push(format!("--metrics={}", list(groups.iter().map(|group| group.name().into()).collect())));
    }
    if let DeviceChoice::Some(picks) = devices {
        flags.push(format!("--devices={}", list(picks.iter().map(ToString::to_string).collect())));
    }
    if !workload.processes {
        flags.push("--workload.processes=false".into());
    }
    flags
}
