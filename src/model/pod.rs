//! What the API server knows of a pod.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Pod, Text};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct PodDetails {
    /// It tells a pod from an earlier one of its name.
    pub uid: Text,
    pub controller: Option<Controller>,
    /// Shared by the pods of its namespace that work in step with it.
    pub group: Option<Text>,
    /// The allowed ones, by [`metric_label`].
    pub labels: BTreeMap<Text, Text>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Controller {
    pub kind: Text,
    pub name: Text,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodName {
    pub namespace: Text,
    pub name: Text,
}

/// The pods that are on this node now.
pub type Pods = BTreeMap<PodName, Arc<PodDetails>>;

impl Pod {
    pub fn without_container(&self) -> PodName {
        PodName { namespace: self.namespace.clone(), name: self.name.clone() }
    }
}

/// A pod's label as Prometheus can take it: `app.kubernetes.io/name` is `label_app_kubernetes_io_name`.
pub fn metric_label(key: &str) -> Text {
    let plain = key.chars().map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' });
    "label_".chars().chain(plain).collect()
}
