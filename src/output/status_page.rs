//! The page at `/`.

use html_escape::encode_text;

use crate::model::{Label, Snapshot};

const GPU_COLUMNS: [(&str, &str, Option<&str>); 5] = [
    ("Product", "amd_gpu_info", Some("product_name")),
    ("Serial", "amd_gpu_info", Some("serial")),
    ("Back end", "amd_gpu_backend_info", Some("backend")),
    ("Up", "amd_gpu_up", None),
    ("Asleep", "amd_gpu_suspended", None),
];

pub fn html(snapshot: &Snapshot) -> String {
    let mut page = format!(
        "<!doctype html>\n<html lang=en><meta charset=utf-8><title>amd-exporter</title>\n\
         <style>body{{font-family:sans-serif;margin:2em}}td,th{{padding:.2em 1.5em .2em 0;text-align:left}}</style>\n\
         <h1>amd-exporter {}</h1>\n<p><a href=metrics>Metrics</a></p>\n",
        env!("CARGO_PKG_VERSION")
    );
    let build = snapshot.family("amd_exporter_build_info");
    if build.is_some_and(|build| label(&build.labels, "simulated").is_some()) {
        page += "<p><strong>These GPUs and CPUs are simulated.</strong></p>\n";
    }
    match &snapshot.why_no_gpus {
        Some(why) => page += &format!("<p>No GPU metrics: {}.</p>\n", encode_text(why.as_str())),
        None => page += &gpu_table(snapshot),
    }
    page
}

fn gpu_table(snapshot: &Snapshot) -> String {
    let titles: String = GPU_COLUMNS.iter().map(|(title, ..)| format!("<th>{title}")).collect();
    let mut table = format!("<table>\n<tr><th>Device<th>PCI address{titles}\n");
    for (index, device) in snapshot.devices.iter().enumerate() {
        let cell = |&(_, metric, name): &(_, _, Option<&str>)| {
            let family = snapshot.family(metric)?;
            let sample = family.samples.iter().find(|sample| sample.device == Some(index as u16))?;
            let yes_or_no = || Some(if sample.value == 0.0 { "no" } else { "yes" }.into());
            name.map_or_else(yes_or_no, |name| label(family.labels_of(sample), name))
        };
        let own = device.labels.iter().map(|label| Some(label.text().into()));
        table += "<tr>";
        for text in own.chain(GPU_COLUMNS.iter().map(cell)) {
            table += &format!("<td>{}", encode_text(&text.unwrap_or_default()));
        }
        table += "\n";
    }
    table + "</table>\n"
}

fn label(labels: &[Label], name: &str) -> Option<String> {
    labels.iter().find(|label| label.name == name).map(|label| label.text().into())
}
