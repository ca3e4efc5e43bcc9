//! The processors of a simulated node.

use std::io;

use super::{Node, Tree, epyc};

const FOLDER: &str = "sys/devices/system/cpu";

fn epyc_sockets(node: &Node) -> usize {
    if node.sockets > 1 { node.sockets } else { 0 }
}

pub fn write(tree: &Tree, node: &Node) -> io::Result<()> {
    let count = node.sockets * node.cores_per_socket;
    (0..epyc_sockets(node)).try_for_each(|socket| epyc::write(tree, socket))?;
    // A Genoa, or a desktop's Raphael.
    let model = if epyc_sockets(node) > 0 { 17 } else { 97 };
    let paragraph = |cpu: usize| {
        let socket = cpu / node.cores_per_socket;
        let core = cpu % node.cores_per_socket;
        format!(
            "processor\t: {cpu}\nvendor_id\t: AuthenticAMD\ncpu family\t: 25\nmodel\t\t: {model}\n\
             model name\t: AMD Simulated {}-Core Processor\ncpu MHz\t\t: 3000.000\nphysical id\t: {socket}\n\
             core id\t\t: {core}\napicid\t\t: {}\n\n",
            node.cores_per_socket,
            2 * cpu,
        )
    };
    tree.bytes("proc/cpuinfo", (0..count).map(paragraph).collect::<String>().as_bytes())?;
    tree.files(FOLDER, &[("online", &format!("0-{}", count - 1))])
}

pub fn advance(tree: &Tree, node: &Node, seconds: f64) -> io::Result<()> {
    (0..epyc_sockets(node)).try_for_each(|socket| epyc::advance(tree, socket, seconds))?;
    (0..node.sockets * node.cores_per_socket).try_for_each(|cpu| {
        let kilohertz = 3_100_000.0 + 600_000.0 * (seconds / 9.0 + cpu as f64).sin();
        tree.files(&format!("{FOLDER}/cpu{cpu}/cpufreq"), &[("scaling_cur_freq", &(kilohertz as u64))])
    })
}
