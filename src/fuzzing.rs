//! Every parser of what a kernel, a scheduler or a child says, behind one function for `cargo fuzz`.

use std::sync::LazyLock;

use crate::{
    catalogue,
    model::{Chip, Gpu, GpuReading, Groups, LabelNames, Readings},
    output::prometheus::{self, Format},
    source::{self, table::Table},
    testing::Parser,
};

const TABLES: Parser = Parser::Bytes(
    || source::table::every_table().collect(),
    |bytes| [Table::of_device(bytes), Table::of_partition(bytes)].iter().flatten().for_each(serve),
);

const LIBRARY_TABLES: Parser = Parser::Bytes(source::amdsmi::fuzzing::answers, |bytes| {
    source::amdsmi::fuzzing::table(bytes).iter().for_each(serve)
});

static PARSERS: LazyLock<Vec<&Parser>> = LazyLock::new(|| {
    use source::{amdsmi, counters, cpu, events, rdma, sysfs, workload};
    let lists = [
        &[TABLES, LIBRARY_TABLES],
        sysfs::PARSERS,
        cpu::PARSERS,
        workload::PARSERS,
        amdsmi::fuzzing::PARSERS,
        counters::PARSERS,
        events::PARSERS,
        rdma::PARSERS,
    ];
    lists.into_iter().flatten().collect()
});

/// Valid inputs for [`parse`].
pub fn seeds() -> Vec<Vec<u8>> {
    let seeds = |(number, parser): (u8, &&Parser)| {
        let valid = match parser {
            Parser::Text(text, _) => vec![text.as_bytes().into()],
            Parser::Bytes(make, _) => make(),
        };
        valid.into_iter().map(move |bytes| [vec![number], bytes].concat())
    };
    (0..).zip(&*PARSERS).flat_map(seeds).collect()
}

/// The first byte chooses the parser.
pub fn parse(input: &[u8]) {
    let Some((&number, bytes)) = input.split_first() else { return };
    match PARSERS[usize::from(number) % PARSERS.len()] {
        Parser::Text(_, parse) => parse(&String::from_utf8_lossy(bytes)),
        Parser::Bytes(_, parse) => parse(bytes),
    }
}

/// Whatever a table holds, its page has only finite values that are not negative, and no series twice.
fn serve(table: &Table) {
    let mut reading = GpuReading::default();
    let mut table = table.clone();
    let mi200 = Chip::of(None, Some("gfx90a"));
    source::table::interpret(&mut table, mi200, &mut reading);
    source::table::throttling(&table, mi200, &mut reading);
    let gpus = vec![Gpu { reading: Some(reading.into()), ..Gpu::default() }];
    let snapshot = catalogue::snapshot(&Readings { gpus, ..Readings::default() }, Groups::ALL, LabelNames::DEFAULT);
    let page = prometheus::encode(snapshot, Format::Text).unwrap();
    let mut seen = std::collections::HashSet::new();
    for (series, value) in page.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.rsplit_once(' ')) {
        assert!(seen.insert(series) && (0.0..f64::INFINITY).contains(&value.parse().unwrap()), "{series} {value}");
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::mutations;

    #[test]
    fn no_damage_to_a_seed_panics_or_gives_a_page_that_is_wrong() {
        for seed in super::seeds() {
            for bytes in mutations(&seed[1..]).take(300) {
                super::parse(&[&seed[..1], &bytes].concat());
            }
        }
    }
}
