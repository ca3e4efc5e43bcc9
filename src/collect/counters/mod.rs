//! Hardware counters are counted on a timer, by a thread of their own. A scrape only reads its last report.

mod board;
mod cycle;
mod engine;
mod failures;
mod tally;
mod timer;

use std::{
    io,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use board::Board;
use engine::Engine;
use timer::Timer;

use super::Lifetime;
use crate::{
    config::Settings,
    model::{CounterReading, CounterStatus, Readings, SourceStatus},
    source::counters::Profiler,
};

/// How long a child may take to give its locks back when the exporter stops.
const STOP_LIMIT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Counters(Arc<Board>);

impl Counters {
    /// Nothing is counted until the first poll has named the GPUs.
    pub fn start(settings: &Settings, lifetime: Lifetime, profiler: Box<dyn Profiler>) -> io::Result<Self> {
        let board = Arc::new(Board::new(settings.pause_marker(), settings.counters.timeout));
        let timer = Timer::new(Engine::new(settings, lifetime, profiler), board.clone(), settings.counters.interval);
        thread::Builder::new().name("counters".into()).spawn(move || timer.run(lifetime))?;
        Ok(Self(board))
    }

    /// Tells the thread which GPUs are chosen, and which of them answer.
    pub fn follow(&self, readings: &Readings) {
        // One whose identity has never been read would hang a survey too.
        let identified = readings.gpus.iter().filter(|gpu| gpu.identity.is_some());
        self.0.post_gpus(identified.map(|gpu| (gpu.address, gpu.is_up())).collect());
    }

    pub fn add_to(&self, readings: &mut Readings) {
        let report = self.0.report();
        for gpu in &mut readings.gpus {
            let known = report.gpus.get(&gpu.address);
            let nothing = |why| CounterReading::nothing(known.and_then(|known| known.blocks.clone()), why);
            gpu.counters = Some(match &gpu.reading {
                _ if !gpu.is_up() => nothing(CounterStatus::GpuDown),
                Some(reading) if reading.suspended == Some(true) => nothing(CounterStatus::Asleep),
                _ => known.cloned().unwrap_or_else(|| nothing(report.otherwise)),
            });
        }
        let status = |up| SourceStatus { name: "counters", up, duration: report.duration };
        readings.sources.extend(report.up.map(status));
    }

    /// For a single poll: waits for the only cycle. An error says what is wrong with the selection.
    pub fn finish(&self) -> Result<(), String> {
        self.0.await_end(None);
        self.0.report().refusal.clone().map_or(Ok(()), Err)
    }

    pub fn stop(&self) {
        self.0.ask_to_stop();
        self.0.await_end(Some(Instant::now() + STOP_LIMIT));
    }
}
