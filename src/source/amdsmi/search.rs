//! Where libamd_smi may be.

use std::{
    cmp::Reverse,
    env,
    path::{Path, PathBuf},
};

use crate::source::file;

const NAME: &str = "libamd_smi.so";
/// Without its -dev package a library has only its versioned name. Debian calls release 24 `.so.0`.
const SONAME_ENDINGS: [&str; 6] = ["", ".27", ".26", ".25", ".24", ".0"];

pub struct Search {
    pub candidates: Vec<PathBuf>,
    /// For people.
    pub places: String,
}

pub fn search(chosen: Option<&Path>) -> Search {
    if let Some(path) = chosen {
        let candidates = if path.is_dir() { libraries_in(path) } else { vec![path.into()] };
        return Search { candidates, places: path.display().to_string() };
    }
    let from_variable =
        env::var_os("ROCM_PATH").filter(|path| !path.is_empty()).map(|path| Path::new(&path).join("lib"));
    let installed = newest_first(Path::new("/opt"), "rocm").into_iter().map(|rocm| rocm.join("lib"));
    let sonames = SONAME_ENDINGS.map(|ending| format!("{NAME}{ending}"));
    let folders = from_variable.iter().cloned().chain(installed);
    Search {
        candidates: folders.flat_map(|folder| libraries_in(&folder)).chain(sonames.iter().map(Into::into)).collect(),
        places: format!(
            "{}, /opt/rocm*/lib and the loader's path (as {})",
            from_variable.map_or("$ROCM_PATH/lib (not set)".into(), |folder| folder.display().to_string()),
            sonames.join(", "),
        ),
    }
}

fn libraries_in(folder: &Path) -> Vec<PathBuf> {
    newest_first(folder, NAME)
}

/// The entry named just `prefix`, which is the administrator's choice, then the others by falling version.
fn newest_first(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let mut names = file::names_in(folder);
    names.retain(|name| name.starts_with(prefix));
    names.sort_by_cached_key(|name| {
        let version: Vec<u32> =
            name.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse().ok()).collect();
        (name != prefix, Reverse(version))
    });
    names.iter().map(|name| folder.join(name)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_plain_name_comes_first_and_versions_compare_as_numbers() {
        let opt = tempfile::tempdir().unwrap();
        for name in ["rocm-6.4.1", "rocm-10.1.0", "cuda", "rocm", "rocm-7.2.0"] {
            std::fs::create_dir(opt.path().join(name)).unwrap();
        }
        let expected = ["rocm", "rocm-10.1.0", "rocm-7.2.0", "rocm-6.4.1"].map(|name| opt.path().join(name));
        assert_eq!(newest_first(opt.path(), "rocm"), expected);
    }
}
