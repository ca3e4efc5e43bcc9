//! Who uses each GPU and partition, and what they have used so far.

use maud::{Markup, html};

use super::{oddities, standing::Standing, words};
use crate::summary::{AccountSummary, GpuSummary, NodeSummary, OwnerSummary, Topic};

/// The rest are a click away, so that eight GPUs fit one screen.
const SHOWN_OF_MANY_GPUS: usize = 1;
const SHOWN_OF_FEW_GPUS: usize = 6;

pub fn of_gpu(node: &NodeSummary, gpu: &GpuSummary) -> Option<Markup> {
    let owners = gpu.owners.as_deref()?;
    if gpu.partitions.len() > 1 {
        let free =
            gpu.partitions.iter().filter(|partition| partition.owners.as_ref().is_some_and(Vec::is_empty)).count();
        return Some(
            html! { a href={ "#partitions" (gpu.device) } { (gpu.partitions.len()) " partitions" } small { (free) " " (word_for_free(node, gpu)) } },
        );
    }
    let most = if node.gpus.len() > 2 { SHOWN_OF_MANY_GPUS } else { SHOWN_OF_FEW_GPUS };
    let (shown, rest) = owners.split_at(owners.len().min(most));
    let entry = |owner| entry(gpu, owner, account_of(node, gpu, owner, None));
    Some(html! {
        @if owners.is_empty() { span.quiet { (word_for_free(node, gpu)) } }
        @for owner in shown { (entry(owner)) }
        @if rest.len() + gpu.owners_omitted > 0 {
            details {
                summary { "and " (rest.len() + gpu.owners_omitted) " more" }
                @for owner in rest { (entry(owner)) }
                @if gpu.owners_omitted > 0 { small { code { "--workload.limit" } " leaves out " (gpu.owners_omitted) "." } }
            }
        }
    })
}

pub fn partitions(node: &NodeSummary) -> Markup {
    let split: Vec<_> = node.gpus.iter().filter(|gpu| gpu.partitions.len() > 1).collect();
    html! {
        @if !split.is_empty() {
            section #partitions {
                h2 { "Partitions" }
                @for gpu in split {
                    div.split id={ "partitions" (gpu.device) } {
                        h3 { "GPU " (gpu.device) }
                        ol {
                            @for partition in &gpu.partitions {
                                li.free[partition.owners.as_ref().is_some_and(Vec::is_empty)] {
                                    small { "Partition " (partition.partition) }
                                    @match partition.owners.as_deref() {
                                        None => "not known",
                                        Some([]) => (word_for_free(node, gpu)),
                                        Some(owners) => @for owner in owners {
                                            (entry(gpu, owner, account_of(node, gpu, owner, Some(partition.partition))))
                                        },
                                    }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn word_for_free(node: &NodeSummary, gpu: &GpuSummary) -> &'static str {
    if node.unseen_of(&[Topic::Owners]).next().is_some() {
        "without a known owner"
    } else if Standing::of(gpu) > Standing::Warning {
        "not in use"
    } else {
        "free"
    }
}

/// A pod has an account for each container, and the one that pays most stands for it.
fn account_of<'a>(
    node: &'a NodeSummary,
    gpu: &'a GpuSummary,
    owner: &OwnerSummary,
    partition: Option<u16>,
) -> Option<&'a AccountSummary> {
    // The programs of one login session have one name.
    let is_its_program =
        |account: &&AccountSummary| account.program.as_ref().is_none_or(|name| owner.programs.contains(name));
    let own = oddities::open_accounts(node, gpu)
        .filter(|account| account.name == owner.name && account.partition == partition)
        .filter(is_its_program);
    own.max_by(|one, other| one.charged_seconds.total_cmp(&other.charged_seconds))
}

fn entry(gpu: &GpuSummary, owner: &OwnerSummary, account: Option<&AccountSummary>) -> Markup {
    let programs = owner.programs.iter().map(|program| program.as_str()).collect::<Vec<_>>().join(", ");
    let name = match programs.as_str() {
        "" => owner.name.clone(),
        _ if owner.kind == "program" => programs,
        _ => format!("{programs} in {}", owner.name),
    };
    let mut facts = Vec::new();
    facts.extend(owner.memory_bytes.map(|bytes| words::bytes(bytes as f64)));
    if let Some(account) = account {
        // The time since a GPU's last reading is not known to be idle.
        let idle_share = oddities::idle_share(account).filter(|_| gpu.state.answers());
        let idle = idle_share.map(|share| format!(", {} idle", words::percent(share)));
        facts.push(words::duration(account.held_seconds) + &idle.unwrap_or_default());
        facts.extend(account.energy_joules.map(words::energy));
    }
    let is_held_idle = gpu.state.answers() && account.is_some_and(oddities::is_held_idle);
    html! {
        div.owner data-key=(owner.name) { (name) small.warn[is_held_idle] { (facts.join(" · ")) } }
    }
}
