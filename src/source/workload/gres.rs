//! Slurm's gres.conf. Without autodetection, a GPU's number is its place among this node's files there.

/// More than any node has GPUs, or any line nodes.
const MOST_NAMES: usize = 100_000;

/// The render minors in Slurm's order. `None` if the file does not fix that order, or cannot be understood whole.
pub fn render_minors(text: &str, node: &str) -> Option<Vec<u32>> {
    let text = text.replace('\r', "").replace("\\\n", " ");
    let mut autodetect_of_all = None;
    let mut autodetect_of_node = None;
    let mut minors = Vec::new();
    for line in text.lines().map(|line| line.split('#').next().unwrap_or(line).trim_start_matches('\u{feff}')) {
        let value = |key: &str| {
            let mut pairs = line.split_whitespace().filter_map(|pair| pair.split_once('='));
            pairs.find(|(name, _)| name.eq_ignore_ascii_case(key)).map(|(_, value)| value.trim_matches('"'))
        };
        if line.split_whitespace().next().is_some_and(|word| word.eq_ignore_ascii_case("include")) {
            return None;
        }
        if let Some(nodes) = value("NodeName")
            && !expand(nodes)?.iter().any(|name| name == node)
        {
            continue;
        }
        if value("NodeName").or(value("Name")).is_some() {
            autodetect_of_node = value("AutoDetect").or(autodetect_of_node);
        } else {
            autodetect_of_all = value("AutoDetect").or(autodetect_of_all);
        }
        if value("Name").is_some_and(|name| name.eq_ignore_ascii_case("gpu")) {
            let minor = |file: &String| file.rsplit_once("/renderD")?.1.parse::<u32>().ok();
            match value("MultipleFiles") {
                // These files are all one GPU's.
                Some(files) => minors.push(expand(files)?.iter().find_map(minor)?),
                None => minors
                    .extend(expand(value("File").or(value("Files"))?)?.iter().map(minor).collect::<Option<Vec<_>>>()?),
            }
        }
    }
    let is_detected = autodetect_of_node.or(autodetect_of_all).is_some_and(|way| !way.eq_ignore_ascii_case("off"));
    (!is_detected && !minors.is_empty()).then_some(minors)
}

/// A list such as `a[01-03,7]b,c`, in its order.
fn expand(list: &str) -> Option<Vec<String>> {
    let mut names = Vec::new();
    let mut starts = vec![String::new()];
    let mut rest = list;
    loop {
        let (plain, after) = rest.split_at(rest.find(['[', ',']).unwrap_or(rest.len()));
        for start in &mut starts {
            start.push_str(plain);
        }
        if let Some(bracketed) = after.strip_prefix('[') {
            let (ranges, after) = bracketed.split_once(']')?;
            let numbers = numbers(ranges).filter(|numbers| numbers.len() * starts.len() + names.len() <= MOST_NAMES)?;
            starts =
                starts.iter().flat_map(|start| numbers.iter().map(move |number| format!("{start}{number}"))).collect();
            rest = after;
        } else {
            names.extend(std::mem::replace(&mut starts, vec![String::new()]));
            let Some(after) = after.strip_prefix(',') else { return Some(names) };
            rest = after;
        }
    }
}

/// Each with as many digits as the start of its range.
fn numbers(ranges: &str) -> Option<Vec<String>> {
    let mut numbers = Vec::new();
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let width = first.len().min(10);
        let range = first.parse::<u32>().ok()?..=last.parse().ok()?;
        numbers.extend(range.take(MOST_NAMES).map(|number| format!("{number:0width$}")));
        if numbers.len() >= MOST_NAMES {
            return None;
        }
    }
    Some(numbers)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mutations;

    const OF_CLUSTER: &str = "# GPUs\nNodeName=cpu[1-4] Name=gpu File=/dev/nvidia0\n\
                              NodeName=gpu[01-03,7],big Name=gpu Type=mi210 File=/dev/dri/renderD[130-131,128] Cores=0-7\n\
                              nodename=gpu02 NAME=GPU \\\n MultipleFiles=/dev/dri/card1,/dev/dri/renderD129 # last\n\
                              NodeName=gpu02 Name=shard Count=8\n";

    #[test]
    fn a_nodes_files_come_in_the_order_in_which_they_are_written_unless_slurm_detects_them() {
        let saved_on_windows = format!("\u{feff}{}", OF_CLUSTER.replace('\n', "\r\n"));
        for text in [OF_CLUSTER, &saved_on_windows] {
            assert_eq!(render_minors(text, "gpu02"), Some(vec![130, 131, 128, 129]));
        }
        assert_eq!(render_minors(OF_CLUSTER, "big"), Some(vec![130, 131, 128]));
        for (text, node) in
            [(OF_CLUSTER, "gpu2"), (OF_CLUSTER, "cpu1"), ("Include more.conf\nName=gpu File=/dev/dri/renderD128", "a")]
        {
            assert_eq!(render_minors(text, node), None, "{node}");
        }
        let detected = format!("AutoDetect=rsmi\nNodeName=big AutoDetect=off\n{OF_CLUSTER}");
        assert_eq!(
            [render_minors(&detected, "gpu02"), render_minors(&detected, "big")],
            [None, Some(vec![130, 131, 128])]
        );
    }

    #[test]
    fn a_damaged_file_gives_no_order_or_a_bounded_one() {
        for bytes in mutations(OF_CLUSTER.as_bytes()) {
            let minors = render_minors(&String::from_utf8_lossy(&bytes), "gpu02");
            assert!(minors.is_none_or(|minors| (1..MOST_NAMES).contains(&minors.len())));
        }
    }
}
