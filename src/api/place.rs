//! Where the socket file lies. Its folder, which only the server's user can write, tells a client that it is genuine.

use std::{
    env,
    fs::{self, File, Metadata},
    io,
    os::{fd::AsRawFd, unix::fs::MetadataExt},
    path::{self, Path, PathBuf},
};

use aws_lc_rs::digest::{SHA256, digest};
use rustix::process::geteuid;

use crate::config::Settings;

const SHARED_FOLDER: &str = "run/amd-exporter/api";
const FILE_NAME: &str = "socket";
/// The kernel's limit on a socket's path.
const LONGEST_PATH: usize = 107;
const WRITABLE_BY_GROUP: u32 = 0o020;
const WRITABLE_BY_OTHERS: u32 = 0o002;

#[derive(Clone, PartialEq)]
pub struct Place {
    pub folder: PathBuf,
}

impl Place {
    /// Where every user looks. The demo must not answer for the real node, and so has none.
    pub fn shared(settings: &Settings) -> Option<Self> {
        settings.demo.is_none().then(|| Self { folder: settings.path.rootfs.join(SHARED_FOLDER) })
    }

    /// In a container, this is often the only folder that can be written.
    pub fn in_state_folder(settings: &Settings) -> Option<Self> {
        settings.state.folder.as_ref().map(|folder| Self { folder: folder.join("api") })
    }

    /// For a server that has neither of the others. Only its own user finds it, by the same root and port.
    pub fn private(settings: &Settings) -> Vec<Self> {
        let root = path::absolute(&settings.path.rootfs).unwrap_or_default();
        let root: PathBuf = root.components().collect();
        let port = settings.web.listen_address.as_ref().map(|address| address.port);
        let key = format!("{} {} {}", root.display(), settings.demo.is_some(), port.unwrap_or(0));
        let hash: String =
            digest(&SHA256, key.as_bytes()).as_ref()[..6].iter().map(|byte| format!("{byte:02x}")).collect();
        let name = format!("amd-exporter-{}-{hash}", geteuid().as_raw());
        let of_session = env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from).filter(|folder| folder.is_absolute());
        of_session.into_iter().chain([env::temp_dir()]).map(|parent| Self { folder: parent.join(&name) }).collect()
    }

    /// The most particular come first, so that the settings of a second exporter on the node lead to that one.
    pub(super) fn all_for_client(settings: &Settings) -> Vec<Self> {
        let own = Self::in_state_folder(settings).into_iter().chain(Self::private(settings));
        own.chain(Self::shared(settings)).collect()
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.join(FILE_NAME)
    }

    /// Calls `bind` or `connect` with a path to the socket that is short enough for them.
    pub fn with_address<T>(&self, use_address: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
        if self.socket().as_os_str().len() <= LONGEST_PATH {
            return use_address(&self.socket());
        }
        let folder = File::open(&self.folder)?;
        use_address(Path::new(&format!("/proc/self/fd/{}/{FILE_NAME}", folder.as_raw_fd())))
    }

    /// Whether only the server's user, or somebody whom we trust anyway, can have put a socket here.
    pub(super) fn is_genuine(&self) -> bool {
        let Ok(folder) = fs::symlink_metadata(&self.folder) else { return false };
        let is_closed = folder.is_dir() && folder.mode() & (WRITABLE_BY_GROUP | WRITABLE_BY_OTHERS) == 0;
        let is_ours = [0, geteuid().as_raw()].contains(&folder.uid());
        // Anybody can make a folder of any name in one such as /tmp.
        let is_guarded = |parent: Metadata| parent.mode() & WRITABLE_BY_OTHERS == 0;
        is_closed && (is_ours || self.folder.join("..").metadata().is_ok_and(is_guarded))
    }
}
