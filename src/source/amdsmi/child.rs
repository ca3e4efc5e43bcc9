//! The child's side: load the library, then answer requests.
//!
//! One at a time, because release 24 decodes every GPU's table in one shared object.

use std::{array, io, path::PathBuf, time::Duration};

use super::{
    ffi::{Api, Handle},
    layouts,
    protocol::{Answer, Hello, LoadError, Loaded, POOLS, Request},
};
use crate::{
    helper::{self, search::Search},
    host::code_pages,
};

struct Session {
    api: Api,
    gpus: Vec<Handle>,
    table_size: usize,
}

/// Ends with an error when the server closes the channel.
pub fn run() -> io::Result<()> {
    let mut channel = helper::become_child(Duration::ZERO)?;
    let found = channel.receive::<Search>(None)?.load(Api::open).map_err(LoadError::NotFound);
    let mut session = match found.and_then(|(api, path)| start(api, path)) {
        Ok((session, loaded)) => channel.send(&Hello::Ok(loaded)).map(|()| session)?,
        Err(error) => return channel.send(&Hello::Err(error)),
    };
    code_pages::release();
    loop {
        let answer = session.answer(&channel.receive(None)?);
        channel.send(&answer)?;
    }
}

fn start(mut api: Api, path: PathBuf) -> Result<(Session, Loaded), LoadError> {
    let unusable = |why: &str| LoadError::Unusable(format!("{} {why}", path.display()));
    let known = |release| {
        layouts::known(release).ok_or_else(|| unusable(&format!("is release {release}, unknown to this amd-exporter")))
    };
    if !api.can_list_gpus() {
        return Err(unusable("lacks the functions that list GPUs"));
    }
    // Where the library tells its release first, an unknown one never gets to touch a GPU.
    api.release().map(known).transpose()?;
    let failed =
        |status| LoadError::InitFailed(format!("amdsmi_init in {} failed with status {status}", path.display()));
    api.init().map_err(failed)?;
    let release = api.release().ok_or_else(|| unusable("does not tell its release"))?;
    let table_size = known(release)?.size;

    let mut handles = Vec::new();
    let mut gpus = Vec::new();
    for handle in api.gpus() {
        if let Some(address) = api.address(handle) {
            handles.push(handle);
            gpus.push((address, api.uuid(handle).and_then(|uuid| unique_id(&uuid))));
        }
    }
    Ok((Session { api, gpus: handles, table_size }, Loaded { path, release, gpus }))
}

/// Every release spreads the id over the same digits of `AAxxxxxx-xxxx-xxxx-xxBB-CCCCCCCCCCCC`.
fn unique_id(uuid: &str) -> Option<u64> {
    u64::from_str_radix(&[uuid.get(..2)?, uuid.get(21..23)?, uuid.get(24..)?].concat(), 16).ok()
}

impl Session {
    fn answer(&mut self, request: &Request) -> Answer {
        let Self { api, gpus, table_size } = self;
        let Some(&gpu) = gpus.get(request.gpu) else { return Answer::default() };
        let table = request.table.then(|| api.table(gpu, *table_size).map(|bytes| bytes.to_vec().into()));
        if matches!(table, Some(Err(_))) {
            return Answer { table, ..Answer::default() };
        }
        let used_bytes = array::from_fn(|pool| request.pools[pool].then(|| api.memory_usage(gpu, POOLS[pool].1))?);
        Answer { table, used_bytes }
    }
}
