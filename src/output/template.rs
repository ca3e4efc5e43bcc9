//! A server's pages. The series rarely change between scrapes, and spelling them out is most of a page's cost. So an
//! earlier page is copied with the new values put in, for as long as its series are the same.
//! docs/performance.md has what this saves.

use std::{fmt, ops::Range, sync::Mutex};

use super::prometheus::{self, Format};
use crate::{
    model::{Outline, Snapshot},
    sync::lock,
};

/// One template for each format.
#[derive(Default)]
pub struct Templates(Mutex<[Option<Template>; 2]>);

struct Template {
    outline: Outline,
    page: String,
    /// Where each value is in the page.
    places: Vec<Range<usize>>,
}

impl Templates {
    /// The same bytes as [`prometheus::encode`] gives for the snapshot that has this outline.
    pub fn encode(
        &self,
        outline: Outline,
        snapshot: impl FnOnce() -> Snapshot,
        format: Format,
    ) -> Result<String, fmt::Error> {
        let kept = &mut lock(&self.0)[format as usize];
        if let Some(page) = kept.as_ref().and_then(|template| template.fill(&outline)) {
            return Ok(page);
        }
        Ok(kept.insert(Template::new(outline, prometheus::encode(snapshot(), format)?)?).page.clone())
    }
}

impl Template {
    fn new(outline: Outline, page: String) -> Result<Self, fmt::Error> {
        let mut places = Vec::new();
        let mut start = 0;
        for line in page.split_terminator('\n') {
            if !line.starts_with('#') {
                places.push(start + line.rfind(' ').ok_or(fmt::Error)? + 1..start + line.len());
            }
            start += line.len() + 1;
        }
        Ok(Self { outline, page, places })
    }

    /// `None` if `outline` has other series.
    fn fill(&self, outline: &Outline) -> Option<String> {
        if outline.series != self.outline.series {
            return None;
        }
        let mut page = String::with_capacity(self.page.len() * 9 / 8);
        let mut copied = 0;
        let values = self.outline.values.iter().zip(&outline.values).zip(&self.places);
        for ((_, &value), place) in values.filter(|((old, new), _)| old != new) {
            page.push_str(&self.page[copied..place.start]);
            match prometheus::whole(value) {
                Some(whole) => page.push_str(itoa::Buffer::new().format(whole)),
                None if value.is_finite() => page.push_str(dtoa::Buffer::new().format_finite(value)),
                None => return None,
            }
            copied = place.end;
        }
        Some(page + &self.page[copied..])
    }
}

#[cfg(test)]
mod tests {
    use std::{cell::Cell, sync::Arc};

    use super::*;
    use crate::{
        catalogue,
        model::{DimensionKind, Gpu, GpuReading, Group, Groups, Identity, LabelNames, Part, PciAddress, Readings},
    };

    /// Each shape differs from shape 0 in one choice.
    fn readings(shape: u64, values: &mut fastrand::Rng) -> (Readings, Groups) {
        let mut random = fastrand::Rng::with_seed(1);
        let mut turn = 0;
        let mut choose = |count: usize| {
            turn += 1;
            (random.usize(..count) + usize::from(turn == shape)) % count
        };
        let text = |index: usize| ["a b", "line\n# break", "\"é\\", ""][index];
        let mut value = || match values.u16(..500) {
            0 => f64::INFINITY,
            _ => [0.0, 1.0, -3.0, 1e25, values.f64(), values.u32(..).into()][values.usize(..6)],
        };
        let gpu = |index: u16| {
            let mut reading = GpuReading { power: (choose(2) == 0).then(&mut value), ..GpuReading::default() };
            for _ in 0..1 + choose(2) {
                let kind = [DimensionKind::Xcc, DimensionKind::Instance][choose(2)];
                let part = Part::at(text(choose(4)), kind.at(choose(3), 3));
                [&mut reading.clocks, &mut reading.temperatures][choose(2)].push(part, value());
            }
            let mut identity = Identity::default();
            *[&mut identity.serial, &mut identity.vendor][choose(2)] = Some(text(choose(4)).into());
            let number = 2 * index + choose(2) as u16;
            let address = PciAddress::new(0, choose(2) as u16);
            let identity = Some(Arc::new(identity));
            let reading = Some(Arc::new(reading));
            Gpu { number, address, identity, reading, ..Gpu::default() }
        };
        let readings = Readings { gpus: [0, 1].map(gpu).into(), ..Readings::default() };
        (readings, [Groups::of(&[Group::Temp, Group::Clock]), Groups::ALL][choose(2)])
    }

    #[test]
    fn a_page_is_always_what_the_encoder_gives_though_most_are_copies() {
        let pages = Templates::default();
        let mut random = fastrand::Rng::with_seed(7);
        let encoded = Cell::new(0);
        for _ in 0..3000 {
            let (readings, groups) = readings(if random.u8(..6) > 0 { 0 } else { random.u64(..36) }, &mut random);
            let format = random.choice([Format::Text, Format::OpenMetrics]).unwrap();
            let snapshot = || catalogue::snapshot(&readings, groups, LabelNames::DEFAULT);
            let counted = || {
                encoded.update(|count| count + 1);
                snapshot()
            };
            let page = pages.encode(catalogue::outline(&readings, groups, LabelNames::DEFAULT), counted, format);
            assert_eq!(page, prometheus::encode(snapshot(), format));
        }
        assert!(encoded.get() < 1500);
    }
}
