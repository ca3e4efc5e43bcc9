//! The kernel's records, as `/dev/kmsg` and `syslog(2)` give them.

use std::borrow::Cow;

use crate::model::LogPosition;

/// The priority is the facility times 8, plus the level. Only the kernel can log with facility 0.
const LEAST_PRIORITY_OF_PROGRAMS: u32 = 8;

pub struct Record<'a> {
    pub position: LogPosition,
    /// Empty if a program wrote it.
    pub text: Cow<'a, str>,
}

/// `PRIORITY,NUMBER,MICROSECONDS,FLAGS;TEXT`. The lines that follow a record start with a space, and give `None`.
pub fn of_kmsg(line: &str) -> Option<Record<'_>> {
    let (header, text) = line.split_once(';')?;
    let mut fields = header.split(',');
    let priority: u32 = fields.next()?.parse().ok()?;
    let number = fields.next()?.parse().ok()?;
    let text = if priority < LEAST_PRIORITY_OF_PROGRAMS { unescaped(text.trim_end()) } else { "".into() };
    Some(Record { position: (fields.next()?.parse().ok()?, number), text })
}

/// The kernel writes `\xNN` for all but printable ASCII.
fn unescaped(text: &str) -> Cow<'_, str> {
    if !text.contains("\\x") {
        return text.into();
    }
    let as_url = text.replace('%', "%25").replace("\\x", "%");
    percent_encoding::percent_decode_str(&as_url).decode_utf8_lossy().into_owned().into()
}

/// Lines of `<PRIORITY>[SECONDS.MICROSECONDS] TEXT`, perhaps with `[CALLER]` after the time.
///
/// Each line of a record gets the record's prefix, so text that a program chose, such as its name, could pass for a
/// record after a newline. A line with the same time as the one before is therefore left out.
pub fn of_syslog(ring: &str) -> impl Iterator<Item = Record<'_>> {
    let mut last_time = None;
    ring.split('\n').filter_map(move |line| {
        let (priority, rest) = line.strip_prefix('<')?.split_once(">[")?;
        let (time, rest) = rest.split_once(']')?;
        let microseconds = time.trim().replace('.', "").parse().ok()?;
        let text = if rest.starts_with('[') { rest.split_once(']')?.1 } else { rest };
        let is_kernels = priority.parse::<u32>().ok()? < LEAST_PRIORITY_OF_PROGRAMS;
        let record =
            Record { position: (microseconds, u64::MAX), text: if is_kernels { text.trim() } else { "" }.into() };
        (last_time.replace(microseconds) != Some(microseconds)).then_some(record)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_records_of_the_kernel_have_text() {
        let text = |line| of_kmsg(line).map(|record| record.text.into_owned());
        assert_eq!(text("3,7,1200,-,caller=T1;a\\x0ab 90% \\xd0\\xb6\n").unwrap(), "a\nb 90% ж");
        assert_eq!([text("11,8,1300,-;forged"), text(" DEVICE=3,7,1;x")], [Some(String::new()), None]);
        let ring =
            "<3>[    1.000001] comm=a\n<3>[    1.000001] forged\n<11>[    2.000000] forged\n<6>[3.000000][ T1] real\n";
        assert_eq!(Vec::from_iter(of_syslog(ring).map(|record| record.text)), ["comm=a", "", "real"]);
    }
}
