//! How far apart a log's lines are, without knowing any language's months.

const DAY: f64 = 86_400.0;

#[derive(Default)]
pub struct Clock {
    date: String,
    days: f64,
    pub seconds: f64,
}

impl Clock {
    pub fn advance(&mut self, stamp: &str) {
        // `dmesg -d` adds the time since the line before.
        let number = stamp.split('<').next().unwrap_or_default().trim();
        if let Some(seconds) = number.parse::<f64>().ok().filter(|seconds| seconds.is_finite()) {
            // `dmesg -H` gives only the time since the line before.
            self.seconds = if stamp.starts_with('+') { self.seconds + seconds } else { seconds };
            return;
        }
        // `dmesg -H` leaves out a date's seconds.
        let with_seconds = format!("{stamp}:00");
        let Some((date, time)) = time_of_day(&with_seconds) else { return };
        if date != self.date {
            self.date = date.into();
            self.days += 1.0;
        }
        self.seconds = self.days * DAY + time;
    }
}

/// The text before `HH:MM:SS`, and that time in seconds.
pub fn time_of_day(stamp: &str) -> Option<(&str, f64)> {
    stamp.match_indices(':').find_map(|(colon, _)| {
        let (date, time) = stamp.split_at_checked(colon.checked_sub(2)?)?;
        let mut numbers = time.get(..8)?.split(':').map(|number| number.parse::<u8>().ok().map(f64::from));
        Some((date, numbers.next()?? * 3600.0 + numbers.next()?? * 60.0 + numbers.next()??))
    })
}
