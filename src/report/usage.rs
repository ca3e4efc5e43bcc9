//! What an account had been charged at a moment, from its figures before and after that moment.

use crate::model::Charges;

/// The figures that a bill needs. Each starts at 0 and never falls.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub held_seconds: Option<f64>,
    pub gpu_seconds: Option<f64>,
    pub joules: Option<f64>,
    pub busy_seconds: Option<f64>,
}

impl Usage {
    pub fn of(charges: &Charges) -> Self {
        let Charges { held_seconds, gpu_seconds, joules, busy_seconds, .. } = *charges;
        Self { held_seconds: Some(held_seconds), gpu_seconds: Some(gpu_seconds), joules, busy_seconds }
    }

    pub fn charges(self) -> Charges {
        Charges {
            held_seconds: self.held_seconds.unwrap_or(0.0),
            gpu_seconds: self.gpu_seconds.unwrap_or(0.0),
            joules: self.joules,
            busy_seconds: self.busy_seconds,
            ..Charges::default()
        }
    }

    /// At `age` seconds after the account opened. The time held is exact, since it runs with the clock until the account
    /// ends. The other figures are spread evenly over the time between `before` and `after`.
    pub fn at(age: f64, before: Self, after: Option<Self>) -> Self {
        let Some(after) = after else { return before };
        let held_before = before.held_seconds.unwrap_or(0.0);
        let between = after.held_seconds.unwrap_or(0.0) - held_before;
        let part = if age - held_before >= between { 1.0 } else { ((age - held_before) / between).max(0.0) };
        before.toward(after, part)
    }

    /// `part` of the way to `later`.
    pub fn toward(self, later: Self, part: f64) -> Self {
        self.combine(later, |earlier, later| earlier + part * (later - earlier).max(0.0))
    }

    pub fn since(self, earlier: Self) -> Self {
        earlier.combine(self, |earlier, later| (later - earlier).max(0.0))
    }

    /// A figure that is not known yet is 0. One that is no longer known has stayed as it was.
    fn combine(self, later: Self, combine: impl Fn(f64, f64) -> f64) -> Self {
        let figure = |own: Option<f64>, later: Option<f64>| Some(combine(own.unwrap_or(0.0), later.or(own)?));
        Self {
            held_seconds: figure(self.held_seconds, later.held_seconds),
            gpu_seconds: figure(self.gpu_seconds, later.gpu_seconds),
            joules: figure(self.joules, later.joules),
            busy_seconds: figure(self.busy_seconds, later.busy_seconds),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_of_an_account_add_up_to_it_wherever_it_is_cut_and_its_time_is_exact() {
        let mut random = fastrand::Rng::with_seed(24);
        for _ in 0..1000 {
            let held = 1.0 + 1e5 * random.f64();
            let whole = Usage::of(&Charges {
                held_seconds: held,
                gpu_seconds: held / 2.0,
                joules: Some(7e6),
                ..Charges::default()
            });
            let age = held * (2.0 * random.f64() - 0.5);
            let first = Usage::at(age, Usage::default(), Some(whole));
            let second = whole.since(first);
            assert!((first.held_seconds.unwrap() - age.clamp(0.0, held)).abs() < 1e-6);
            assert!((first.joules.unwrap() + second.joules.unwrap() - 7e6).abs() < 1e-6);
            assert_eq!(second.busy_seconds, None);
        }
    }
}
