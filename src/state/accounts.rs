//! The node's accounts on their way to the journal, and back from it to the page.

use super::{
    gpu::GpuRecord,
    ledger::{Checkpoint, Ended, LONGEST_WAIT_SECONDS, MOST_WAITING},
    node_state::NodeState,
};
use crate::model::{KeptAccount, Moment, PciAddress, Text};

impl GpuRecord {
    pub(super) fn keep_checkpoint(&self, checkpoint: Checkpoint, host: &Text) -> KeptAccount {
        let as_of = checkpoint.account.ended.is_none().then_some(checkpoint.unix_seconds);
        KeptAccount { as_of, ..self.keep(checkpoint.account, host) }
    }
}

impl NodeState {
    /// For a GPU that has just been read, so that its accounts' energy is up to date.
    pub(super) fn keep_checkpoints(&mut self, address: PciAddress, host: &Text) {
        let Some(gpu) = self.gpus.iter_mut().find(|gpu| gpu.address == address) else { return };
        for checkpoint in gpu.ledger.take_checkpoints() {
            self.unjournaled.push(gpu.keep_checkpoint(checkpoint, host));
            self.has_minor_changes = true;
        }
    }

    /// Without a journal that works, the newest stay in memory.
    pub(super) fn keep_ended_accounts(&mut self, host: &Text) {
        for gpu in &mut self.gpus {
            for Ended { account, on_page } in gpu.ledger.take_ended() {
                self.unjournaled.push(KeptAccount { ended_on_page: on_page, ..gpu.keep(account, host) });
                self.needs_saving = true;
                self.watch.is_in_use = true;
            }
        }
        let excess = self.unjournaled.len().saturating_sub(MOST_WAITING);
        for dropped in self.unjournaled.drain(..excess) {
            self.watch.lose_all_before(dropped.account.ended.unwrap_or_default());
        }
    }

    /// Whether an account in the journal may still wait for its scrapes.
    pub(super) fn may_await_page(&self, kept: &KeptAccount, moment: &Moment) -> bool {
        let is_recent = kept.account.ended.is_some_and(|ended| moment.unix_seconds - ended < LONGEST_WAIT_SECONDS);
        is_recent && kept.ended_on_page.is_none_or(|clock| !self.page.has_served(clock))
    }

    /// `newest_first` may have an account several times.
    pub(super) fn restore_page(&mut self, newest_first: Vec<KeptAccount>, moment: &Moment) {
        for kept in newest_first {
            let is_its_gpu = |gpu: &&mut GpuRecord| gpu.address == kept.address && gpu.card.uuid == kept.uuid;
            if let (Some(gpu), Some(clock)) = (self.gpus.iter_mut().find(is_its_gpu), kept.ended_on_page) {
                // After a crash, the saved clock is behind.
                gpu.ledger.restore(kept.account, clock.min(self.page.seconds), moment.seconds_since_boot);
            }
        }
    }
}
