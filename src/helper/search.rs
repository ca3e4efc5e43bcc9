//! Where a ROCm library may be.

use std::{
    cmp::Reverse,
    env,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::host::file;

#[derive(Serialize, Deserialize)]
pub struct Search {
    candidates: Vec<PathBuf>,
    /// For people.
    pub places: String,
}

impl Search {
    /// Without its -dev package a library has only a versioned name, so the loader is asked for each of `versions`.
    pub fn new(name: &str, versions: &[u32], chosen: Option<&Path>) -> Self {
        if let Some(path) = chosen {
            let candidates = if path.is_dir() { newest_first(path, name) } else { vec![path.into()] };
            return Self { candidates, places: path.display().to_string() };
        }
        let from_variable =
            env::var_os("ROCM_PATH").filter(|path| !path.is_empty()).map(|path| Path::new(&path).join("lib"));
        let installed = newest_first(Path::new("/opt"), "rocm").into_iter().map(|rocm| rocm.join("lib"));
        let versioned = versions.iter().map(|version| format!("{name}.{version}"));
        let sonames: Vec<_> = [name.into()].into_iter().chain(versioned).collect();
        let in_folders = from_variable.iter().cloned().chain(installed).flat_map(|folder| newest_first(&folder, name));
        Self {
            candidates: in_folders.chain(sonames.iter().map(Into::into)).collect(),
            places: format!(
                "{}, /opt/rocm*/lib and the loader's path (as {})",
                from_variable.map_or("$ROCM_PATH/lib (not set)".into(), |folder| folder.display().to_string()),
                sonames.join(", "),
            ),
        }
    }

    /// The first that `open` loads, or else what is wrong with each that exists.
    pub fn load<T>(&self, open: impl Fn(&Path) -> Result<T, String>) -> Result<(T, PathBuf), Vec<String>> {
        let mut complaints = Vec::new();
        for path in &self.candidates {
            match open(path) {
                Ok(library) => return Ok((library, path.clone())),
                Err(why) if why.starts_with(&format!("{}: cannot open", path.display())) && !path.exists() => {}
                Err(why) => complaints.push(format!("{} does not load: {why}", path.display())),
            }
        }
        Err(complaints)
    }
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
