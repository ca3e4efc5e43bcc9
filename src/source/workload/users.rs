//! Users' names. A look-up may ask a directory server, so it can hang, or fail for a while.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use crate::{
    host::{backoff::Backoff, blocking::Blocking, file},
    model::Text,
};

const PASSWD_LIMIT: usize = 16 << 20;
const LONGEST_WAIT: Duration = Duration::from_millis(500);

pub struct Users {
    root: PathBuf,
    by_uid: HashMap<u32, User>,
}

struct User {
    name: Option<Text>,
    look_up: Blocking<Option<Text>>,
    backoff: Backoff,
}

impl Users {
    pub fn new(root: &Path) -> Self {
        Self { root: root.into(), by_uid: HashMap::new() }
    }

    /// The uid itself while it has no name. Only a user's first look-up is waited for.
    pub fn name(&mut self, uid: u32, deadline: Instant) -> Text {
        let now = Instant::now();
        let is_new = !self.by_uid.contains_key(&uid);
        let new_user = || User { name: None, look_up: Blocking::new("user"), backoff: Backoff::default() };
        let user = self.by_uid.entry(uid).or_insert_with(new_user);
        if let Some(answer) = user.look_up.late_answer() {
            user.name = answer.value;
        }
        if user.name.is_none() && !user.look_up.is_running() && user.backoff.is_due() {
            let root = self.root.clone();
            let deadline = if is_new { deadline.min(now + LONGEST_WAIT) } else { now };
            user.name = user.look_up.read(deadline, move || look_up(&root, uid)).flatten();
            user.backoff.fail();
        }
        user.name.clone().unwrap_or_else(|| uid.to_string().into())
    }
}

/// Under another root, our own user database is not the host's.
fn look_up(root: &Path, uid: u32) -> Option<Text> {
    if root == Path::new("/") {
        return file::label(uzers::get_user_by_uid(uid)?.name().to_str()?);
    }
    let passwd = file::read(&root.join("etc/passwd"), PASSWD_LIMIT).ok()?;
    let is_it = |line: &&str| line.split(':').nth(2).and_then(|field| field.parse().ok()) == Some(uid);
    file::label(file::trim(String::from_utf8_lossy(&passwd).lines().find(is_it)?.split(':').next()?))
}
