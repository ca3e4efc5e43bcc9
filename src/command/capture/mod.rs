//! `capture`: an archive of the files that two polls read, which `--path.rootfs` can replay.

mod aliases;
mod tree;

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, IsTerminal, Write},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use aliases::Aliases;
use anyhow::{Context, ensure};
use flate2::{Compression, write::GzEncoder};
use serde::Serialize;
use tar::{Builder, EntryType, Header};
use tokio::time::{Instant, sleep_until};
use tree::{Entry, Tree};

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
    let to_stdout = output == Path::new("-");
    ensure!(!to_stdout || !io::stdout().is_terminal(), "the archive is binary; redirect it, or name a file");
    ensure!(to_stdout || !output.exists(), "{} exists; remove it, or name another file", output.display());
    let demo = settings.demo.map(Demo::new).transpose()?;
    settings.path.rootfs = demo.as_ref().map_or(&*settings.path.rootfs, |demo| demo.folder.path()).canonicalize()?;
    // Neither a library's reads nor a socket's answer can be replayed.
    (settings.backend, settings.workload.kubelet_socket) = (BackendChoice::Sysfs, PathChoice::Off);
    settings.events.kernel_log = KernelLogChoice::None;

    recorder::start();
    let (mut aliases, mut trees, started) = (Aliases::default(), Vec::new(), Instant::now());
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

    let flags = replay_flags(&settings);
    let archive = archive(&trees, apart, demo.is_some(), flags.clone())?;
    if to_stdout {
        return io::stdout().write_all(&archive).context("cannot write to standard output");
    }
    let written = File::create_new(output).and_then(|mut file| file.write_all(&archive));
    written
        .with_context(|| format!("cannot write {}; name another file, or - for standard output", output.display()))?;
    let (output, flags) = (output.display(), flags.join(" "));
    super::print(&format!(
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

fn archive(
    trees: &[(&str, Tree)],
    apart: Duration,
    simulated: bool,
    replay_flags: Vec<String>,
) -> anyhow::Result<Vec<u8>> {
    let mut archive = Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let mut add = |path: PathBuf, entry: &Entry| {
        let (path, mut header) = (Path::new(TOP).join(path), Header::new_gnu());
        let (kind, mode, content) = match entry {
            Entry::Folder => (EntryType::Directory, 0o755, &[][..]),
            Entry::Link(_) => (EntryType::Symlink, 0o777, &[][..]),
            Entry::File(content) => (EntryType::Regular, 0o644, &content[..]),
        };
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(now);
        header.set_size(content.len() as u64);
        match entry {
            Entry::Link(target) => archive.append_link(&mut header, path, target),
            _ => archive.append_data(&mut header, path, content),
        }
    };
    let mut unread = BTreeMap::new();
    for (folder, tree) in trees {
        let under = |path: &Path| Path::new(folder).join(path);
        tree.entries.iter().try_for_each(|(path, entry)| add(under(path), entry))?;
        unread.extend(tree.unread.iter().map(|(path, why)| (under(path).display().to_string(), why.clone())));
    }
    let manifest = Manifest {
        format: FORMAT,
        exporter_version: env!("CARGO_PKG_VERSION"),
        architecture: std::env::consts::ARCH,
        simulated,
        seconds_apart: apart.as_secs_f64(),
        replay_flags,
        unread,
    };
    add("capture.json".into(), &Entry::File((serde_json::to_string_pretty(&manifest)? + "\n").into()))?;
    Ok(archive.into_inner()?.finish()?)
}
