//! The kubelet's pod-resources socket, which tells the devices of each container on this node.

use std::{
    env, fs,
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::anyhow;
use prost::Message;
use tokio::runtime::{self, Runtime};
use tonic::{
    Request,
    client::Grpc,
    codegen::http::uri::PathAndQuery,
    transport::{Channel, Endpoint},
};
use tonic_prost::ProstCodec;

use crate::{
    config::{PathChoice, Settings},
    host::file,
    model::{Allocation, DeviceName, Fault, Group, JobDetails, Owner, Pod, Update},
    source::{
        Context, Description, Source, Status, When,
        sysfs::{SCAN, platform_number},
    },
};

const KUBELET: &str = "var/lib/kubelet";
const SOCKET: &str = "pod-resources/kubelet.sock";
const LIST: &str = "/v1.PodResourcesLister/List";
/// A kubelet that hangs holds up each scrape for this long.
pub(super) const TIME_LIMIT: Duration = Duration::from_secs(1);
const REPLY_LIMIT: usize = 16 << 20;
/// AMD's DRA driver writes a file here for each claim that it has prepared, and one that all claims share.
const CDI_SPECS: &str = "run/cdi";
const CLAIM_PREFIX: &str = "k8s.gpu.amd.com-gpu_";
/// A claim is prepared a moment before the kubelet lists it.
const LONGEST_PREPARATION: Duration = Duration::from_secs(30);

/// The fields that we use of the API's messages, under its names.
#[derive(Message)]
pub(super) struct ListPodResourcesResponse {
    #[prost(message, repeated, tag = "1")]
    pod_resources: Vec<PodResources>,
}

#[derive(Message)]
struct PodResources {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    namespace: String,
    #[prost(message, repeated, tag = "3")]
    containers: Vec<ContainerResources>,
}

#[derive(Message)]
struct ContainerResources {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, repeated, tag = "2")]
    devices: Vec<ContainerDevices>,
    #[prost(message, repeated, tag = "5")]
    dynamic_resources: Vec<DynamicResource>,
}

#[derive(Message)]
struct ContainerDevices {
    #[prost(string, tag = "1")]
    resource_name: String,
    #[prost(string, repeated, tag = "2")]
    device_ids: Vec<String>,
}

#[derive(Message)]
struct DynamicResource {
    #[prost(message, repeated, tag = "4")]
    claim_resources: Vec<ClaimResource>,
}

#[derive(Message)]
struct ClaimResource {
    #[prost(string, tag = "2")]
    driver_name: String,
    #[prost(string, tag = "4")]
    device_name: String,
}

pub struct Kubelet {
    client: KubeletClient,
    cdi_specs: PathBuf,
    fault: Option<Fault>,
}

pub(super) struct KubeletClient {
    socket: PathBuf,
    folder: PathBuf,
    is_expected: bool,
    has_listed_claims: bool,
    /// It is dropped after any failure, so a kubelet that has restarted needs no care.
    connection: Option<(Runtime, Grpc<Channel>)>,
}

impl Source for Kubelet {
    fn describe(&self) -> Description {
        Description::new("kubelet", "the kubelet", &[Group::Workload], When::After(SCAN))
    }

    fn read(&mut self, context: &mut dyn Context) -> Status {
        if !self.client.is_expected() || context.chosen_gpus().is_empty() {
            return Status::Unused;
        }
        let listed = self.client.list(context.deadline_at(0.75).min(Instant::now() + TIME_LIMIT));
        self.fault = listed.map(|listed| context.send(Update::other(listed))).err().map(|error| {
            let subject = format!("no pods from the kubelet at {}", self.client.socket.display());
            Fault::new(subject, error.root_cause()).remedy("its socket must be mounted, and takes only uid 0")
        });
        if self.fault.is_none() && !self.client.has_listed_claims && self.has_prepared_claims() {
            let fault =
                Fault::new("pods that have their GPUs by DRA are not seen", "the kubelet lists none of their claims");
            let remedy = "turn on its feature gate KubeletPodResourcesDynamicResources, which is off before 1.34";
            self.fault = Some(fault.remedy(remedy));
        }
        self.fault.is_none().into()
    }

    fn faults(&self) -> Vec<Fault> {
        self.fault.iter().cloned().collect()
    }
}

impl Kubelet {
    /// `None` if it is not to be asked.
    pub fn new(settings: &Settings) -> Option<Self> {
        Some(Self {
            client: KubeletClient::new(settings)?,
            cdi_specs: settings.path.rootfs.join(CDI_SPECS),
            fault: None,
        })
    }

    fn has_prepared_claims(&self) -> bool {
        fs::read_dir(&self.cdi_specs).into_iter().flatten().flatten().any(|entry| {
            let name = entry.file_name();
            let claim = name.to_str().and_then(|name| name.strip_prefix(CLAIM_PREFIX));
            let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
            claim.is_some_and(|claim| !claim.starts_with("common")) && age() > Some(LONGEST_PREPARATION)
        })
    }
}

impl KubeletClient {
    pub fn new(settings: &Settings) -> Option<Self> {
        let folder = settings.path.rootfs.join(KUBELET);
        let (socket, is_expected) = match &settings.workload.kubelet_socket {
            PathChoice::Off => return None,
            PathChoice::Default => (folder.join(SOCKET), env::var_os("KUBERNETES_SERVICE_HOST").is_some()),
            PathChoice::Given(socket) => (socket.clone(), true),
        };
        Some(Self { socket, folder, is_expected, has_listed_claims: false, connection: None })
    }

    /// Once true, a socket that is missing is a fault.
    pub fn is_expected(&mut self) -> bool {
        self.is_expected = self.is_expected || self.folder.exists();
        self.is_expected
    }

    /// In a fixed order, which the kubelet's own is not.
    pub fn list(&mut self, deadline: Instant) -> anyhow::Result<Vec<Allocation>> {
        let may_be_stale = self.connection.is_some();
        let mut listed = self.call(deadline);
        if listed.is_err() && may_be_stale && Instant::now() < deadline {
            listed = self.call(deadline);
        }
        let listed = listed?;
        let mut containers = listed.pod_resources.iter().flat_map(|pod| &pod.containers);
        self.has_listed_claims |= containers.any(|container| !container.dynamic_resources.is_empty());
        let mut found = allocations(&listed);
        found.sort_by(|one, other| (&one.owner, &one.device).cmp(&(&other.owner, &other.device)));
        Ok(found)
    }

    fn call(&mut self, deadline: Instant) -> anyhow::Result<ListPodResourcesResponse> {
        let (runtime, client) = match self.connection.take() {
            Some((runtime, client)) => (runtime, Some(client)),
            None => (runtime::Builder::new_current_thread().enable_all().build()?, None),
        };
        let call = async {
            let mut client = match client {
                Some(client) => client,
                None => {
                    let channel = Endpoint::from_shared(format!("unix://{}", self.socket.display()))?.connect().await?;
                    Grpc::new(channel).max_decoding_message_size(REPLY_LIMIT)
                }
            };
            client.ready().await?;
            let reply = client.unary(Request::new(()), PathAndQuery::from_static(LIST), ProstCodec::default()).await;
            let reply = reply.map_err(|status| anyhow!("{:?}: {:.200}", status.code(), status.message()))?;
            anyhow::Ok((client, reply.into_inner()))
        };
        let (client, reply) = runtime
            .block_on(async { tokio::time::timeout_at(deadline.into(), call).await })
            .map_err(|_| anyhow!("it did not answer in time"))??;
        self.connection = Some((runtime, client));
        Ok(reply)
    }
}

impl Drop for KubeletClient {
    /// A command may drop its sources inside its own runtime, where another must not wait for its tasks.
    fn drop(&mut self) {
        if let Some((runtime, _)) = self.connection.take() {
            runtime.shutdown_background();
        }
    }
}

pub(super) fn allocations(listed: &ListPodResourcesResponse) -> Vec<Allocation> {
    let mut found = Vec::new();
    for (pod, container) in
        listed.pod_resources.iter().flat_map(|pod| pod.containers.iter().map(move |each| (pod, each)))
    {
        let [Some(namespace), Some(name), Some(own_name)] =
            [&pod.namespace, &pod.name, &container.name].map(|name| file::label(name))
        else {
            continue;
        };
        let owner = Owner { pod: Some(Pod { namespace, name, container: own_name }), ..Owner::default() };
        // AMD's network cards have resources under the same prefix.
        let is_gpu = |devices: &&ContainerDevices| {
            devices.resource_name.starts_with("amd.com/") && !devices.resource_name.ends_with("nic")
        };
        let of_plugin = container.devices.iter().filter(is_gpu).flat_map(|devices| &devices.device_ids);
        let claims = container.dynamic_resources.iter().flat_map(|resource| &resource.claim_resources);
        let of_claims =
            claims.filter(|claim| claim.driver_name.starts_with("gpu.amd.com")).map(|claim| &claim.device_name);
        let devices = of_plugin.chain(of_claims).map(|id| device_name(id));
        found.extend(devices.map(|device| Allocation {
            device,
            owner: owner.clone(),
            job: JobDetails::default(),
            given_at: None,
        }));
    }
    found
}

/// A PCI address, `amdgpu_xcp_N`, DRA's `gpu-CARD-MINOR` or `gpu-N-MODE-NPS`, or a bare render minor or index.
fn device_name(given: &str) -> DeviceName {
    let id = given.trim().to_ascii_lowercase();
    let of_claim = || match id.strip_prefix("gpu-")?.split('-').collect::<Vec<_>>()[..] {
        [_card, minor] => minor.parse().ok().map(DeviceName::RenderMinor),
        [number, _mode, memory] if memory.starts_with("nps") => number.parse().ok().map(DeviceName::Gpu),
        _ => None,
    };
    (id.parse().ok().map(DeviceName::Address))
        .or_else(|| platform_number(&id).map(DeviceName::PlatformDevice))
        .or_else(of_claim)
        .or_else(|| id.parse().ok().map(DeviceName::bare))
        .unwrap_or_else(|| DeviceName::Unknown(format!("{:?}", file::label(given).unwrap_or_default()).into()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mutations;

    #[test]
    fn a_damaged_reply_gives_no_pod_without_a_name() {
        let devices =
            vec![ContainerDevices { resource_name: "amd.com/gpu".into(), device_ids: vec!["0000:A6:00.0".into()] }];
        let containers = vec![ContainerResources { name: "main".into(), devices, dynamic_resources: Vec::new() }];
        let valid = ListPodResourcesResponse {
            pod_resources: vec![PodResources { name: "a".into(), namespace: "b".into(), containers }],
        };
        assert_eq!(allocations(&valid)[0].device, DeviceName::Address("a6:00.0".parse().unwrap()));
        for listed in mutations(&valid.encode_to_vec()).filter_map(|bytes| Message::decode(&bytes[..]).ok()) {
            let is_named = |pod: Pod| [pod.namespace, pod.name, pod.container].iter().all(|name| !name.is_empty());
            assert!(allocations(&listed).into_iter().all(|each| each.owner.pod.is_some_and(is_named)));
        }
    }
}
