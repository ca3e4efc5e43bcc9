//! The files of Slurm's prologs. Ours writes one for each job, and that of AMD's exporter one for each GPU of a job.

use std::{
    fs,
    io::ErrorKind,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use serde_json::{Map, Value};

use super::gres;
use crate::{
    config::Settings,
    host::file,
    model::{Allocation, DeviceName, Fault, GresOrder, Group, JobDetails, Owner, Text, Update, words},
    source::{Context, Description, Source, Status, When, sysfs::SCAN},
};

/// Ours, and AMD's.
pub const FOLDERS: [&str; 2] = ["run/amd-exporter/jobs", "run/exporter"];
/// The copy that our prolog makes, and Slurm's usual places.
const GRES_FILES: [&str; 3] = ["run/amd-exporter/gres.conf", "run/slurm/conf/gres.conf", "etc/slurm/gres.conf"];
/// Our prolog's copy starts so.
const BEFORE_NODE_NAME: &str = "# SLURMD_NODENAME=";

pub struct Prolog {
    root: PathBuf,
    host_name: Text,
    folders: [PathBuf; 2],
    faults: Vec<Fault>,
}

type Parsed = Result<Vec<Allocation>, String>;
/// From a file's number and text.
type Parse = fn(u32, &str) -> Parsed;

impl Prolog {
    pub fn new(settings: &Settings) -> Self {
        let root = settings.path.rootfs.clone();
        let folders = FOLDERS.map(|folder| root.join(folder));
        Self { root, host_name: settings.host_name.clone(), folders, faults: Vec::new() }
    }

    fn gres_order(&self) -> Option<GresOrder> {
        let text = GRES_FILES.iter().find_map(|path| file::unrecorded_text(&self.root.join(path)))?;
        let named = text.lines().next().and_then(|line| line.strip_prefix(BEFORE_NODE_NAME));
        let node = named.or(self.host_name.split('.').next())?;
        gres::render_minors(&text, node).map(GresOrder)
    }
}

impl Source for Prolog {
    fn describe(&self) -> Description {
        Description::new("slurm_prolog", "the Slurm prolog's files", &[Group::Workload], When::After(SCAN))
    }

    fn read(&mut self, context: &mut dyn Context) -> Status {
        let fault =
            |path: &Path, why| Fault::new(format!("skipping what the Slurm prolog wrote in {}", path.display()), why);
        let mut allocations = Vec::new();
        let mut is_used = false;
        let parsers: [Parse; 2] = [|_, text| parse_own(text), |index, text| Ok(vec![parse_amds(index, text)?])];
        self.faults.clear();
        for (folder, parse) in self.folders.iter().zip(parsers) {
            match fs::read_dir(folder) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                Err(error) => self.faults.push(fault(folder, error.to_string())),
                Ok(entries) => {
                    for entry in entries.flatten() {
                        let Some(number) = entry.file_name().to_str().and_then(|name| name.parse().ok()) else {
                            continue;
                        };
                        match allocations_in(&entry.path(), |text| parse(number, text)) {
                            Ok(found) => allocations.extend(found),
                            Err(why) => self.faults.push(fault(&entry.path(), why)),
                        }
                    }
                }
            }
            is_used = true;
        }
        if let Some(order) = (!allocations.is_empty()).then(|| self.gres_order()).flatten() {
            context.send(Update::other(order));
        }
        context.send(Update::other(allocations));
        if is_used { self.faults.is_empty().into() } else { Status::Unused }
    }

    fn faults(&self) -> Vec<Fault> {
        self.faults.clone()
    }
}

/// There are none in a file that the epilog has just removed, or that the prolog has yet to fill.
fn allocations_in(path: &Path, parse: impl Fn(&str) -> Parsed) -> Parsed {
    let metadata = fs::metadata(path).ok();
    if metadata.as_ref().is_some_and(|metadata| !metadata.is_file()) {
        return Err("it is not a plain file".into());
    }
    let allocations = match file::read(path, file::ATTRIBUTE_LIMIT) {
        Ok(bytes) if !bytes.is_empty() => parse(&String::from_utf8_lossy(&bytes))?,
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error.to_string()),
        _ => Vec::new(),
    };
    let given_at = metadata.map(|metadata| metadata.mtime() as f64 + metadata.mtime_nsec() as f64 / 1e9);
    Ok(allocations.into_iter().map(|allocation| Allocation { given_at, ..allocation }).collect())
}

/// Lines of `NAME=value`. The first with a name counts, so a job's own name, which is last, cannot set another.
pub(super) fn parse_own(text: &str) -> Parsed {
    let field = |name: &str| file::printable(file::property(file::trim(text), name)?);
    let (owner, job) = job(field)?;
    let allocation = |index: &str| {
        let index = index.parse().map_err(|_| format!("SLURM_JOB_GPUS has {index:?}, which is no number"))?;
        Ok(Allocation { device: DeviceName::Index(index), owner: owner.clone(), job: job.clone(), given_at: None })
    };
    words(file::property(text, "SLURM_JOB_GPUS").unwrap_or_default()).map(allocation).collect()
}

pub(super) fn parse_amds(index: u32, text: &str) -> Result<Allocation, String> {
    let fields: Map<String, Value> =
        serde_json::from_str(file::trim(text)).map_err(|error| format!("it is no JSON object: {error}"))?;
    let (owner, job) = job(|name| match fields.get(name)? {
        Value::String(text) => file::label(text.trim()),
        Value::Number(number) => Some(number.to_string().into()),
        _ => None,
    })?;
    Ok(Allocation { device: DeviceName::bare(index), owner, job, given_at: None })
}

fn job(field: impl Fn(&str) -> Option<Text>) -> Result<(Owner, JobDetails), String> {
    // That is what `squeue` prints for what a job lacks.
    let field = |name| field(name).filter(|value| value != "N/A" && value != "(null)");
    let job_id = Some(field("SLURM_JOB_ID").ok_or("it has no SLURM_JOB_ID")?);
    let array = field("SLURM_ARRAY_JOB_ID").zip(field("SLURM_ARRAY_TASK_ID"));
    // The components of a heterogeneous job have the ids that follow its own.
    let component = || {
        let [whole, own] = ["SLURM_HET_JOB_ID", "SLURM_JOB_ID"].map(|name| field(name)?.parse::<u32>().ok());
        Some(format!("{}+{}", whole.filter(|&id| id > 0)?, own?.checked_sub(whole?)?).into())
    };
    let job = JobDetails {
        user: field("SLURM_JOB_USER"),
        partition: field("SLURM_JOB_PARTITION"),
        cluster: field("SLURM_CLUSTER_NAME"),
        account: field("SLURM_JOB_ACCOUNT"),
        name: field("SLURM_JOB_NAME"),
        array_task: array.map(|(array, task)| format!("{array}_{task}").into()).or_else(component),
    };
    Ok((Owner { job_id, ..Owner::default() }, job))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mutations;

    #[test]
    fn a_file_is_read_however_it_was_saved_and_damage_gives_no_nameless_job() {
        let parse = |text: &str| parse_amds(0, text).map(|Allocation { owner, job, .. }| (owner, job));
        let valid = r#"{"SLURM_JOB_ID": "4711", "SLURM_JOB_USER": "ada", "SLURM_JOB_PARTITION": ""}"#;
        assert_eq!(parse(&format!("\u{feff}{}\r\n", valid.replace("\"4711\"", "4711"))), parse(valid));
        assert_eq!(parse(valid).unwrap().1, JobDetails { user: Some("ada".into()), ..JobDetails::default() });
        for bytes in mutations(valid.as_bytes()) {
            let parsed = parse(&String::from_utf8_lossy(&bytes));
            assert!(parsed.ok().is_none_or(|(owner, _)| owner.job_id.is_some_and(|id| !id.is_empty())));
        }
    }

    #[test]
    fn our_own_file_gives_each_gpu_and_a_jobs_name_cannot_change_its_other_fields() {
        let valid = "SLURM_JOB_ID=4\nSLURM_JOB_GPUS=2,3\nSLURM_ARRAY_JOB_ID=3\nSLURM_ARRAY_TASK_ID=1\n\
                     SLURM_JOB_ACCOUNT=(null)\nSLURM_JOB_NAME=a=b\nSLURM_JOB_ACCOUNT=theirs\n";
        let found = parse_own(valid).unwrap();
        let job = JobDetails { name: Some("a=b".into()), array_task: Some("3_1".into()), ..JobDetails::default() };
        assert_eq!((found.len(), &found[1].device, &found[1].job), (2, &DeviceName::Index(3), &job));
        assert_eq!(parse_own(&format!("\u{feff}{}", valid.replace('\n', "\r\n"))), Ok(found));
        for bytes in mutations(valid.as_bytes()) {
            let found = parse_own(&String::from_utf8_lossy(&bytes)).unwrap_or_default();
            assert!(found.iter().all(|each| each.owner.job_id.as_ref().is_some_and(|id| !id.is_empty())));
        }
    }
}
