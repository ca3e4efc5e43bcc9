//! From a pod's own owner and labels: the controller that a user would name, and the pods that work in step with it.

use kube::api::ObjectMeta;

use crate::{
    config::KubernetesSettings,
    model::{Controller, PodDetails, Text, metric_label},
};

/// A controller that marks the pods of one job.
struct Marker {
    /// Its value is the job's name.
    label: &'static str,
    /// Without one, the pod's owner is the controller.
    kind: Option<&'static str>,
    /// For a controller whose replicas are each a job of their own.
    replica_label: Option<&'static str>,
}

const fn marker(label: &'static str, kind: Option<&'static str>) -> Marker {
    Marker { label, kind, replica_label: None }
}

/// The first that a pod has counts. A plain Job is not here, since its pods are often independent.
const MARKERS: &[Marker] = &[
    marker("jobset.sigs.k8s.io/jobset-name", Some("JobSet")),
    Marker {
        label: "leaderworkerset.sigs.k8s.io/name",
        kind: Some("LeaderWorkerSet"),
        replica_label: Some("leaderworkerset.sigs.k8s.io/group-index"),
    },
    // PyTorchJob, MPIJob and their kin.
    marker("training.kubeflow.org/job-name", None),
    // Its kind is Job, which would pass for Kubernetes's own.
    marker("volcano.sh/job-name", Some("VolcanoJob")),
    marker("ray.io/cluster", Some("RayCluster")),
    marker("kueue.x-k8s.io/pod-group-name", None),
];

/// A ReplicaSet has the name of its own owner, and then the value of this label.
const HASH_LABELS: [(&str, &str); 2] = [("pod-template-hash", "Deployment"), ("rollouts-pod-template-hash", "Rollout")];

pub fn details(pod: &ObjectMeta, settings: &KubernetesSettings) -> PodDetails {
    let marked = MARKERS.iter().find_map(|marker| Some((marker, label(pod, marker.label)?)));
    let of_marker = marked.and_then(|(marker, name)| Some(Controller { kind: marker.kind?.into(), name: name.into() }));
    let group_of_marker = marked.and_then(|(marker, name)| match marker.replica_label {
        Some(key) => Some(format!("{name}-{}", label(pod, key)?).into()),
        None => Some(name.into()),
    });
    let allowed = settings.pod_labels.iter().filter_map(|key| Some((metric_label(key), label(pod, key)?.into())));
    PodDetails {
        uid: pod.uid.as_deref().unwrap_or_default().into(),
        controller: of_marker.or_else(|| owner(pod)),
        group: settings.group_labels.iter().find_map(|key| label(pod, key)).map(Text::from).or(group_of_marker),
        labels: allowed.collect(),
    }
}

fn owner(pod: &ObjectMeta) -> Option<Controller> {
    let owner = pod.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))?;
    let above_replica_set = HASH_LABELS.iter().filter(|_| owner.kind == "ReplicaSet").find_map(|&(key, kind)| {
        let name = owner.name.strip_suffix(label(pod, key)?)?.strip_suffix('-')?;
        Some(Controller { kind: kind.into(), name: name.into() })
    });
    above_replica_set.or_else(|| Some(Controller { kind: (&owner.kind).into(), name: (&owner.name).into() }))
}

fn label<'a>(pod: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    let labels = pod.labels.as_ref()?;
    let in_other_case = || labels.iter().find(|(own, _)| own.eq_ignore_ascii_case(key)).map(|(_, value)| value);
    labels.get(key).or_else(in_other_case).map(String::as_str).filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_kind_of_job_has_the_controller_that_its_user_made_and_a_group_only_if_it_works_in_step() {
        let settings =
            json!({"pods": true, "pod-labels": "", "group-labels": "gang", "node-condition": false, "events": false});
        let settings = serde_json::from_value(settings).unwrap();
        let replica =
            json!({"leaderworkerset.sigs.k8s.io/name": "vllm", "leaderworkerset.sigs.k8s.io/group-index": "2"});
        for (owner, labels, expected) in [
            ("ReplicaSet chat-7d9f", json!({"pod-template-hash": "7d9f"}), "Deployment chat -"),
            ("ReplicaSet by-hand", json!({"pod-template-hash": "7d9f"}), "ReplicaSet by-hand -"),
            ("Job sweep", json!({"batch.kubernetes.io/job-name": "sweep"}), "Job sweep -"),
            ("Job sweep", json!({"gang": "all"}), "Job sweep all"),
            ("Job llm-workers-0", json!({"jobset.sigs.k8s.io/jobset-name": "llm"}), "JobSet llm llm"),
            ("StatefulSet vllm-2", replica, "LeaderWorkerSet vllm vllm-2"),
            ("PyTorchJob bert", json!({"training.kubeflow.org/job-name": "bert"}), "PyTorchJob bert bert"),
            ("Job mpi", json!({"volcano.sh/job-name": "mpi"}), "VolcanoJob mpi mpi"),
            ("RayCluster rl", json!({"ray.io/cluster": "rl"}), "RayCluster rl rl"),
            ("StatefulSet db", json!({"kueue.x-k8s.io/pod-group-name": "g"}), "StatefulSet db g"),
        ] {
            let (kind, name) = owner.split_once(' ').unwrap();
            let owners = json!([{"apiVersion": "v1", "kind": kind, "name": name, "uid": "1", "controller": true}]);
            let pod = serde_json::from_value(json!({"labels": labels, "ownerReferences": owners})).unwrap();
            let PodDetails { controller, group, .. } = details(&pod, &settings);
            let Controller { kind, name } = controller.unwrap();
            assert_eq!(format!("{kind} {name} {}", group.as_deref().unwrap_or("-")), expected);
        }
    }
}
