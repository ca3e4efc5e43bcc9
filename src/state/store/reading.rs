//! A node's accounts for `report`: those of the journal, and then those that it does not have yet.

use std::io;

use super::journal::Journal;
use crate::{
    model::{AccountPage, AccountQuery},
    state::node::Node,
};

/// It reads files, and so may block.
pub fn account_page(node: &Node, query: &AccountQuery) -> io::Result<AccountPage> {
    // An account that moves to the journal meanwhile is then in both.
    let in_memory = node.unjournaled_accounts();
    let journal = node.settings.state.folder.as_deref().map(Journal::of);
    let mut page = journal.as_ref().map(|journal| journal.page(query)).transpose()?.unwrap_or_default();
    let known_end = node.with_watch(|watch| watch.journal_end);
    if journal.zip(known_end).is_some_and(|(journal, known)| journal.is_short_of(known)) {
        page.complete_since = Some(node.now().unix_seconds);
    }
    if page.next.is_none() {
        page.accounts.extend(in_memory.accounts);
        page.gaps = in_memory.gaps;
    }
    page.complete_since = page.complete_since.into_iter().chain(in_memory.complete_since).reduce(f64::max);

    // A folder can be shared with other nodes, or copied with a disk image.
    let uuids = node.gpu_uuids();
    let count = page.accounts.len();
    page.accounts.retain(|kept| {
        kept.host == node.settings.host_name || kept.uuid.as_ref().is_some_and(|uuid| uuids.contains(uuid))
    });
    page.of_other_nodes = count - page.accounts.len();
    Ok(page)
}
