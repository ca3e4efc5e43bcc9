//! Random histories of a GPU and its exporter, counted as Prometheus counts them.

use fastrand::Rng;

use super::*;
use crate::model::Part;

const WATTS: f64 = 300.0;

/// How a chip counts energy, and whether its table has the firmware's clock and its cycles.
#[derive(Clone, Copy, Debug)]
struct Chip(Scale, bool, bool);

const fn energy(step: f64, wraps_at: Option<u64>) -> Scale {
    Scale::Amount { step, most_per_second: 5e3, wraps_at }
}

const MI300: Chip = Chip(energy(1.0 / 65536.0, None), true, true);
const MI200: Chip = Chip(energy(1.0 / 65536.0, None), true, false);
const RDNA2: Chip = Chip(energy(1e-3, Some(Scale::WRAP)), false, false);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Event {
    StaleTable,
    Dip,
    Restart,
    LongStop,
    /// Everything from here on may lose counts.
    Reset,
    Sleep,
    LongGap,
    Reboot,
    Crash,
    /// An exporter that lacks the state serves for a while, and then the first comes back.
    OtherExporter,
}

/// Seconds since the firmware started, and how many of them were busy. Energy is `WATTS` for each busy second.
#[derive(Clone, Copy, Default)]
struct Table {
    age: f64,
    busy: f64,
}

struct World {
    chip: Chip,
    random: Rng,
    since_boot: f64,
    firmware: Table,
    totals: Totals,
    /// In busy seconds, for energy and for busy time: what was last served, and what Prometheus has counted.
    served: Option<[f64; 2]>,
    counted: [f64; 2],
    truth: f64,
    /// Since a table was last served that was neither stale nor dipped.
    unaccounted_seconds: f64,
}

impl World {
    fn new(chip: Chip, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        // Up to 60 days, so that the cycles wrap too.
        let age = 1000.0 + random.f64() * 5e6;
        let firmware = Table { age, busy: age * random.f64() };
        let mut world = Self {
            chip,
            random,
            since_boot: age + 30.0,
            firmware,
            totals: Default::default(),
            served: Default::default(),
            counted: Default::default(),
            truth: Default::default(),
            unaccounted_seconds: Default::default(),
        };
        world.scrape(firmware, true);
        world
    }

    fn run(&mut self, seconds: f64) {
        let busy = seconds * [0.0, 1.0, self.random.f64()][self.random.usize(..3)].max(0.01);
        self.firmware = Table { age: self.firmware.age + seconds, busy: self.firmware.busy + busy };
        self.truth += busy;
        self.pass(seconds);
    }

    fn pass(&mut self, seconds: f64) {
        self.since_boot += seconds;
        self.unaccounted_seconds += seconds;
    }

    fn run_and_scrape(&mut self, seconds: f64) {
        self.run(seconds);
        self.scrape(self.firmware, true);
    }

    fn scrape(&mut self, table: Table, is_true: bool) {
        let Chip(scale, has_clock, has_cycles) = self.chip;
        let count = |value: f64, scale: Scale| (value / scale.step()) as u64 % scale.wraps_at().unwrap_or(u64::MAX);
        let accumulator =
            |counted, value, scale| Accumulator::new(counted, Part::default(), count(value, scale), scale);
        let mut accumulators = vec![accumulator(Counted::Energy, table.busy * WATTS, scale)];
        accumulators
            .extend(has_clock.then(|| accumulator(Counted::Busy, table.busy, Scale::Time { per_cycle: 100.0 })));
        let cycles = has_cycles.then(|| count(table.age, Scale::Time { per_cycle: 1.0 }));
        let clock = TableClock { driver: Some(self.since_boot), firmware: has_clock.then_some(table.age), cycles };
        let mut reading = GpuReading { accumulators, clock, ..GpuReading::default() };
        reading.limits.power_cap = Some(WATTS);
        self.totals.update(&mut reading, self.since_boot);

        let now = [reading.accumulators[0].total / WATTS, reading.accumulators.get(1).map_or(0.0, |busy| busy.total)];
        for (index, before) in self.served.replace(now).into_iter().flatten().enumerate() {
            let rise = if now[index] < before { now[index] } else { now[index] - before };
            assert!(
                rise <= self.unaccounted_seconds + 1.01,
                "total {index} rose by {rise} in {} s",
                self.unaccounted_seconds
            );
            self.counted[index] += rise;
        }
        if is_true {
            self.unaccounted_seconds = 0.0;
        }
    }

    fn saved(&self) -> Totals {
        serde_json::from_str(&serde_json::to_string(&self.totals).unwrap()).unwrap()
    }

    fn play(&mut self, event: Event) {
        let interval = 1.0 + self.random.f64() * 59.0;
        let long = 130.0 + self.random.f64() * 3000.0;
        match event {
            Event::StaleTable | Event::Dip => {
                let dip = if event == Event::Dip { self.firmware.busy.min(self.random.f64() * 20.0) } else { 0.0 };
                // Without the firmware's clock, a count that dips to almost nothing is a reset to any reader.
                let dip = if self.chip.1 || self.firmware.busy % 14_316.5 > 400.0 { dip } else { 0.0 };
                let frozen = self.firmware;
                for _ in 0..self.random.u8(1..4) {
                    self.run(interval);
                    let age = if event == Event::Dip { self.firmware.age } else { frozen.age };
                    self.scrape(Table { age, busy: frozen.busy - dip }, false);
                }
            }
            Event::Restart => self.totals = self.saved(),
            Event::LongStop => {
                self.totals = self.saved();
                self.run(long);
            }
            Event::Reset => {
                self.run(interval);
                self.firmware = Table::default();
            }
            Event::Sleep => {
                self.totals.update(&mut GpuReading { suspended: Some(true), ..GpuReading::default() }, self.since_boot);
                self.pass(long * 20.0);
                self.firmware = Table::default();
            }
            Event::LongGap => self.run(long * 2000.0),
            Event::Reboot => {
                self.totals = self.saved();
                self.since_boot = 0.0;
                self.firmware = Table::default();
                self.totals.rebooted();
                self.pass(30.0);
            }
            Event::Crash => self.totals.clear(),
            Event::OtherExporter => {
                let own = self.saved();
                self.totals = Totals::default();
                for _ in 0..3 {
                    self.run_and_scrape(long);
                }
                self.totals = own;
                // The limit that docs/state.md gives: the first cannot know that the other ran.
                self.unaccounted_seconds += 2.0 * (3.0 * long + interval) + LONGEST_SCRAPE_INTERVAL_SECONDS;
            }
        }
        self.run_and_scrape(interval);
    }
}

fn histories(events: &[Event]) -> impl Iterator<Item = World> {
    let chips = [MI300, MI200, RDNA2].into_iter().cycle();
    chips.zip(0..300).map(move |(chip, seed)| {
        let mut world = World::new(chip, seed);
        for _ in 0..200 {
            match world.random.choice(events).filter(|_| world.random.bool()) {
                Some(&event) => world.play(event),
                None => {
                    let seconds = 1.0 + world.random.f64() * [60.0, 3000.0][world.random.usize(..2)];
                    world.run_and_scrape(seconds);
                }
            }
        }
        world
    })
}

/// Each scrape is checked as it is made.
#[test]
fn whatever_happens_no_more_is_counted_than_was_possible() {
    use Event::*;
    let all = [StaleTable, Dip, Restart, LongStop, Reset, Sleep, LongGap, Reboot, Crash, OtherExporter];
    assert!(histories(&all).all(|world| world.counted[0] > 0.0));
}

#[test]
fn wraps_stale_tables_dips_and_clean_restarts_lose_nothing() {
    use Event::*;
    let is_exact = |world: &World, total: usize| (world.counted[total] - world.truth).abs() < 0.5;
    assert!(histories(&[StaleTable, Dip, Restart, LongStop]).all(|world| is_exact(&world, 0)));
    // Busy time cannot make up for a dip at full load, since it never runs faster than the clock.
    assert!(histories(&[StaleTable, Restart, LongStop]).all(|world| !world.chip.1 || is_exact(&world, 1)));
}

#[test]
fn with_the_firmwares_clock_no_reset_is_taken_for_a_wrap() {
    for world in histories(&[Event::Reset, Event::Sleep, Event::Reboot, Event::Crash]).filter(|world| world.chip.1) {
        assert!(world.counted.iter().all(|&counted| (0.9 * world.truth..world.truth + 0.5).contains(&counted)));
    }
}

#[test]
fn no_garbage_makes_a_running_total_fall() {
    let mut random = Rng::with_seed(4);
    for scale in [Scale::Time { per_cycle: 100.0 }, MI300.0, RDNA2.0, Scale::Events] {
        let mut total = Total::new(0, TableClock::default(), 0.0);
        let mut before = 0.0;
        for second in 0..2000 {
            let [count, driver, firmware, cycles] = [0; 4].map(|_| random.u64(..) >> random.u32(..64));
            let clock =
                TableClock { driver: Some(driver as f64), firmware: Some(firmware as f64), cycles: Some(cycles) };
            let mut accumulator = Accumulator::new(Counted::Busy, Part::default(), count, scale);
            total.update(&mut accumulator, clock, second.into());
            assert!(accumulator.total >= before && accumulator.total.is_finite());
            before = accumulator.total;
        }
    }
}
