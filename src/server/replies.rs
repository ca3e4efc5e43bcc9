//! A bound on the memory of pages that clients have yet to read.

use std::{
    sync::{Arc, Mutex, Weak},
    time::{Duration, Instant},
};

use axum::body::Bytes;
use tokio::{
    sync::{self, Notify, OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use crate::sync::lock;

const MOST_UNREAD_BYTES: usize = 32 << 20;
/// While others wait for room, a client has this long to read its page.
const GRACE: Duration = Duration::from_millis(250);

/// What all connections share.
pub struct Room {
    bytes: Arc<Semaphore>,
    /// Held while a page is written and waits for room, so that there is only one such page.
    turn: sync::Mutex<()>,
    is_full: Notify,
}

/// One connection's. It has one page under way at a time, however many requests it sends ahead.
pub struct Replies {
    room: Arc<Room>,
    one_page: Arc<Semaphore>,
    unread_since: Mutex<Weak<Instant>>,
}

/// hyper drops it once the kernel has all of it.
struct Page {
    text: String,
    _since: Arc<Instant>,
    _permits: [Option<OwnedSemaphorePermit>; 2],
}

impl AsRef<[u8]> for Page {
    fn as_ref(&self) -> &[u8] {
        self.text.as_bytes()
    }
}

impl Room {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { bytes: Semaphore::new(MOST_UNREAD_BYTES).into(), turn: ().into(), is_full: Notify::new() })
    }

    async fn take(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        loop {
            match timeout(GRACE, self.bytes.clone().acquire_many_owned(bytes.min(MOST_UNREAD_BYTES) as u32)).await {
                Ok(permit) => return permit.ok(),
                Err(_) => self.is_full.notify_waiters(),
            }
        }
    }
}

impl Replies {
    pub fn new(room: Arc<Room>) -> Arc<Self> {
        Arc::new(Self { room, one_page: Semaphore::new(1).into(), unread_since: Mutex::default() })
    }

    pub async fn page<E>(&self, write: impl FnOnce() -> Result<String, E>) -> Result<Bytes, E> {
        let own = self.one_page.clone().acquire_owned().await.ok();
        let _turn = self.room.turn.lock().await;
        let text = write()?;
        let room = self.room.take(text.capacity()).await;
        let since = Arc::new(Instant::now());
        *lock(&self.unread_since) = Arc::downgrade(&since);
        Ok(Bytes::from_owner(Page { text, _since: since, _permits: [own, room] }))
    }

    pub fn is_stalled(&self) -> bool {
        lock(&self.unread_since).upgrade().is_some_and(|since| since.elapsed() >= GRACE)
    }

    /// Returns when the connection should be closed to make room.
    pub async fn is_in_the_way(&self) {
        self.room.is_full.notified().await;
        while !self.is_stalled() {
            self.room.is_full.notified().await;
        }
    }
}
