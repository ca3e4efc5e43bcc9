//! The files that the Slurm prolog of AMD's exporter writes: one for each GPU of a job, named by its index.

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use serde_json::{Map, Value};

use crate::{
    host::file,
    model::{Allocation, DeviceName, Fault, Group, JobDetails, Owner, Text, Update},
    source::{Context, Description, Source, Status, When, sysfs::SCAN},
};

pub struct Prolog {
    folder: PathBuf,
    faults: Vec<Fault>,
}

impl Prolog {
    pub fn new(root: &Path) -> Self {
        Self { folder: root.join("run/exporter"), faults: Vec::new() }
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
        self.faults.clear();
        match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Status::Unused,
            Err(error) => self.faults.push(fault(&self.folder, error.to_string())),
            Ok(entries) => {
                for entry in entries.flatten() {
                    let Some(index) = entry.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
                    let allocation = |(owner, job)| Allocation { device: DeviceName::bare(index), owner, job };
                    match read_file(&entry.path()) {
                        Ok(job) => allocations.extend(job.map(allocation)),
                        Err(why) => self.faults.push(fault(&entry.path(), why)),
                    }
                }
            }
        }
        context.send(Update::other(allocations));
        self.faults.is_empty().into()
    }

    fn faults(&self) -> Vec<Fault> {
        self.faults.clone()
    }
}

/// `None` for a file that the epilog has just removed, or that the prolog has yet to fill.
fn read_file(path: &Path) -> Result<Option<(Owner, JobDetails)>, String> {
    if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
        return Err("it is not a plain file".into());
    }
    match file::read(path, file::ATTRIBUTE_LIMIT) {
        Ok(bytes) if bytes.is_empty() => Ok(None),
        Ok(bytes) => parse(&String::from_utf8_lossy(&bytes)).map(Some),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error.to_string()),
    }
}

pub(super) fn parse(text: &str) -> Result<(Owner, JobDetails), String> {
    let fields: Map<String, Value> =
        serde_json::from_str(file::trim(text)).map_err(|error| format!("it is no JSON object: {error}"))?;
    let field = |name: &str| -> Option<Text> {
        match fields.get(name)? {
            Value::String(text) => file::label(text.trim()),
            Value::Number(number) => Some(number.to_string().into()),
            _ => None,
        }
    };
    let job_id = Some(field("SLURM_JOB_ID").ok_or("it has no SLURM_JOB_ID")?);
    let job = JobDetails {
        user: field("SLURM_JOB_USER"),
        partition: field("SLURM_JOB_PARTITION"),
        cluster: field("SLURM_CLUSTER_NAME"),
    };
    Ok((Owner { job_id, ..Owner::default() }, job))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mutations;

    #[test]
    fn a_file_is_read_however_it_was_saved_and_damage_gives_no_nameless_job() {
        let valid = r#"{"SLURM_JOB_ID": "4711", "SLURM_JOB_USER": "ada", "SLURM_JOB_PARTITION": ""}"#;
        assert_eq!(parse(&format!("\u{feff}{}\r\n", valid.replace("\"4711\"", "4711"))), parse(valid));
        assert_eq!(parse(valid).unwrap().1, JobDetails { user: Some("ada".into()), ..JobDetails::default() });
        for bytes in mutations(valid.as_bytes()) {
            let parsed = parse(&String::from_utf8_lossy(&bytes));
            assert!(parsed.ok().is_none_or(|(owner, _)| owner.job_id.is_some_and(|id| !id.is_empty())));
        }
    }
}
