//! The state file: its format, and reading and replacing it. docs/maintainers/formats.md describes the format.

use std::{
    fs::{self, File, Permissions, TryLockError},
    io::{self, ErrorKind, Write},
    os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown},
    path::Path,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{archive, migration, salvage};
use crate::{config, host::file, model::Text, state::node_state::NodeState};

pub const NAME: &str = config::STATE_FILE_NAME;
pub const BROKEN_NAME: &str = "state.json.broken";
const NEW_NAME: &str = "state.json.new";
/// A field that has a default can be added without a new format. Anything else needs one, and a migration.
const FORMAT: u32 = 1;
/// More than the state's own limits on GPUs and totals can fill.
const SIZE_LIMIT: usize = 32 << 20;

#[derive(Serialize, Deserialize)]
pub struct Saved {
    format: u32,
    /// Tells this node's file from another's in a shared folder.
    pub host: Text,
    pub node: NodeState,
    /// Those of the history that are in a file of their own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub archived_events: archive::Numbers,
    /// The paths of the items that could not be read.
    #[serde(skip)]
    pub dropped: Vec<String>,
}

#[derive(Deserialize)]
struct Header {
    format: u32,
}

#[derive(Debug)]
pub enum ReadError {
    /// Nothing can use it.
    Broken(String),
    /// A later release or another user can, so it must stay where it is.
    NotForUs(String),
}

impl Saved {
    pub fn new(host: Text, node: NodeState) -> Self {
        Self { format: FORMAT, host, node, archived_events: Vec::new(), dropped: Vec::new() }
    }

    pub fn read(folder: &Path) -> Result<Option<Self>, ReadError> {
        let path = folder.join(NAME);
        let is_outdated = fs::metadata(&path).is_ok_and(|status| status.permissions().readonly());
        match file::read(&path, SIZE_LIMIT) {
            Ok(bytes) if is_outdated => {
                Self::parse(&bytes, folder).map(|saved| Some(Self { node: saved.node.without_totals(), ..saved }))
            }
            Ok(bytes) => Self::parse(&bytes, folder).map(Some),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            Err(error) => Err(ReadError::NotForUs(error.to_string())),
        }
    }

    fn parse(bytes: &[u8], folder: &Path) -> Result<Self, ReadError> {
        let broken = |error: serde_json::Error| ReadError::Broken(error.to_string());
        let mut json: Value = serde_json::from_str(file::trim(&String::from_utf8_lossy(bytes))).map_err(broken)?;
        let Header { format } = Header::deserialize(&json).map_err(broken)?;
        if format > FORMAT {
            return Err(ReadError::NotForUs(format!("it has format {format}, from a later release")));
        }
        let lost_events = archive::put_back(folder, &mut json);
        let Some(node) = json.get_mut("node") else { return Err(ReadError::Broken("it has no node".into())) };
        migration::give_nics_records(node);
        migration::drop_page_limits_of_zero(node);
        let mut saved = match Self::deserialize(&json) {
            Ok(whole) => whole,
            Err(_) => {
                let dropped = salvage::drop_unreadable(&mut json["node"]);
                Self { dropped, ..Self::deserialize(&json).map_err(broken)? }
            }
        };
        saved.dropped.extend(lost_events);
        saved.node.has_lost_history |= saved.dropped.iter().any(|path| salvage::bears_on_verdict(path));
        if saved.node.is_consistent() { Ok(saved) } else { Err(ReadError::Broken("its GPUs cannot all exist".into())) }
    }

    /// Whoever reads the file finds the old state or the new one, even after a power cut.
    pub fn write(&self, folder: &Path) -> io::Result<()> {
        let new = folder.join(NEW_NAME);
        let path = folder.join(NAME);
        let _ = fs::remove_file(&new);
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(&new)?;
        // When root runs `forget`, the server's user must still be able to read the file.
        if let Some(old) =
            fs::symlink_metadata(&path).ok().filter(|old| old.uid() != 0 && rustix::process::geteuid().is_root())
        {
            fchown(&file, Some(old.uid()), Some(old.gid()))?;
        }
        file.write_all(&serde_json::to_vec(self)?)?;
        file.sync_all()?;
        fs::rename(new, path)?;
        File::open(folder)?.sync_all()
    }
}

/// Before a file is replaced of which only a part could be read.
pub fn keep_copy(folder: &Path) -> io::Result<()> {
    fs::copy(folder.join(NAME), folder.join(BROKEN_NAME)).map(drop)
}

/// For a file that cannot be replaced. It is made read-only, which works even on a full disk.
pub fn mark_totals_outdated(folder: &Path) {
    let _ = fs::set_permissions(folder.join(NAME), Permissions::from_mode(0o400));
}

/// The right to write to `folder`, for as long as the result is open. `None` if another process has it.
pub fn lock_folder(folder: &Path) -> io::Result<Option<File>> {
    let handle = File::open(folder)?;
    // NFS cannot lock a folder. There, the last writer wins.
    Ok((!matches!(handle.try_lock(), Err(TryLockError::WouldBlock))).then_some(handle))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mutations;

    fn parse(bytes: &[u8]) -> Result<Saved, ReadError> {
        Saved::parse(bytes, Path::new("/nowhere"))
    }

    #[test]
    fn a_damaged_file_is_refused_or_can_be_saved_and_read_again() {
        let mut accepted = 0;
        for saved in mutations(include_bytes!("../../../tests/exporter/state-1.json")).flat_map(|bytes| parse(&bytes)) {
            assert_eq!(parse(&serde_json::to_vec(&saved).unwrap()).unwrap().node.gpus.len(), saved.node.gpus.len());
            accepted += 1;
        }
        assert!((1..1000).contains(&accepted), "{accepted}");
    }

    fn pointers(value: &Value, path: &str) -> Vec<String> {
        let children: Vec<(String, &Value)> = match value {
            Value::Array(items) => items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect(),
            Value::Object(items) => items.iter().map(|(key, item)| (key.replace('/', "~1"), item)).collect(),
            _ => Vec::new(),
        };
        let below = children.iter().flat_map(|(name, child)| pointers(child, &format!("{path}/{name}")));
        below.chain([path.to_owned()]).collect()
    }

    #[test]
    fn no_one_wrong_value_costs_a_gpu_unless_it_says_which_gpu_that_is() {
        let whole: Value =
            serde_json::from_slice(include_bytes!("../../../tests/exporter/state-1-accounts.json")).unwrap();
        let identifying = ["", "/gpus", "/gpus/0", "/gpus/0/number", "/gpus/0/address"];
        let mut salvaged = 0;
        for pointer in pointers(&whole["node"], "").iter().filter(|pointer| !identifying.contains(&pointer.as_str())) {
            let mut damaged = whole.clone();
            *damaged["node"].pointer_mut(pointer).unwrap() = "from next year".into();
            let saved = parse(damaged.to_string().as_bytes()).unwrap_or_else(|error| panic!("{pointer}: {error:?}"));
            let kept_account = saved.node.gpus[0].ledger.accounts().count() == 1;
            assert!(kept_account || pointer.starts_with("/gpus/0/ledger"), "{pointer}");
            assert!(!saved.node.history.events.is_empty() || pointer.starts_with("/history"), "{pointer}");
            salvaged += usize::from(!saved.dropped.is_empty());
        }
        assert!(salvaged > 100, "{salvaged}");
    }
}
