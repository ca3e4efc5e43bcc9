// The versions and settings in a fleet, and the nodes that are the odd ones out.
import * as q from './queries';
import { nodeColumn, sortedBy, table, words } from './tables';
import { chosenCluster } from './variables';

const copy = (series: string, to: string, from: string) => `label_replace(${series}, "${to}", "$1", "${from}", "(.+)")`;
const set = (series: string, label: string, value: string) =>
  `label_replace(${series}, "${label}", "${value}", "", "")`;

/** A pushed series lingers beside the one that replaced it. */
const newest = (series: string) => `topk by (instance, pci_address, component) (1, timestamp(${series}))`;

/** Each GPU's firmware, as amd-smi spells the version where it has a spelling. */
export const firmware = (scope: string) => copy(newest(`amd_gpu_firmware_info{${scope}}`), 'version', 'amdsmi_version');

/** A series for each component of each GPU that answers. */
function versions(scope: string) {
  const info = `amd_gpu_info{${scope}}`;
  // A node without a version is unlike the nodes that have one.
  const driver = copy(set(newest(info), 'version', 'not reported'), 'version', 'driver_version');
  // The VBIOS of a Radeon differs with the maker of the card.
  const instincts = `amd_gpu_info{${scope}, product_name=~".*Instinct.*", vbios_version!=""}`;
  const all = [
    q.withLabels(`0 * ${firmware(scope)}`, 'pci_device_id, product_name', info),
    set(driver, 'component', 'driver'),
    set(copy(newest(instincts), 'version', 'vbios_version'), 'component', 'vbios'),
  ];
  return `((${all.join(' or ')}) and on (instance, pci_address) amd_gpu_up{${scope}} == 1)`;
}

/** As `versions`, with a setting in place of each component. */
function settings(scope: string) {
  const gpus = `group by (instance, pci_address) (amd_gpu_up{${scope}} == 1)`;
  const ofLabel = (name: string, metric: string, label: string) =>
    set(copy(newest(`${metric}{${scope}, ${label}!=""}`), 'version', label), 'component', name);
  const ofValue = (name: string, unit: string, values: string) => {
    const texts = `count_values by (instance, pci_address) ("version", ${q.byGpu('max', values)})`;
    return set(`label_replace(${texts}, "version", "$1 ${unit}", "version", "(.+)")`, 'component', name);
  };
  // An idle Radeon slows and narrows its link.
  const instincts = `amd_gpu_info{${scope}, product_name=~".*Instinct.*"}`;
  const links = [
    ofValue('PCIe speed', 'GT/s', `amd_gpu_pcie_link_speed_transfers_per_second{${scope}} / 1e9`),
    ofValue('PCIe width', 'lanes', `amd_gpu_pcie_link_width{${scope}}`),
    ofValue('XGMI speed', 'GT/s', `amd_gpu_xgmi_link_speed_transfers_per_second{${scope}} / 1e9`),
    ofValue('XGMI width', 'lanes', `amd_gpu_xgmi_link_width{${scope}}`),
  ];
  // A host's setting is given to one GPU of the node, whose model names its peers.
  const host = `topk by (instance, setting) (1, timestamp(amd_node_setting_info{${scope}}))`;
  const ofHost = `${host} * on (instance) group_left (pci_address) topk by (instance) (1, ${gpus})`;
  const all = [
    ofValue('power cap', 'W', `amd_gpu_power_cap_watts{${scope}}`),
    ofLabel('performance level', 'amd_gpu_performance_level_info', 'level'),
    ofLabel('compute partition', 'amd_gpu_info', 'compute_partition'),
    ofLabel('memory partition', 'amd_gpu_info', 'memory_partition'),
    `(${links.join(' or ')}) and on (instance, pci_address) ${instincts}`,
    copy(copy(ofHost, 'component', 'setting'), 'version', 'value'),
  ];
  const ofGpus = `group by (instance, pci_address, component, version) (${all.join(' or ')}) and on (instance, pci_address) ${gpus}`;
  return `(${q.withLabels(ofGpus, 'pci_device_id, product_name', `amd_gpu_info{${scope}}`)})`;
}

// The device id stands for the model, since a product's name can change with the driver.
const peers = 'pci_device_id, component';

function oddOnesOut(scope: string, versions: (scope: string) => string) {
  // The whole cluster sets the usual version, so a node stays odd when it is the only one chosen.
  const counts = `count by (${peers}, version) (${versions(chosenCluster)})`;
  const ties = `count_values by (${peers}) ("count", topk by (${peers}) (2, ${counts})) == 2`;
  const commonest = copy(`topk by (${peers}) (1, ${counts})`, 'usual', 'version');
  const usual = `group by (${peers}, version, usual) (${set(ties, 'usual', 'tie')} or on (${peers}) ${commonest})`;
  const gpus = `count by (instance, product_name, ${peers}, version) (${versions(scope)})`;
  return `(${gpus} unless on (${peers}, version) ${usual}) * on (${peers}) group_left (usual) ${usual}`;
}

const columns = [
  { title: 'Model', label: 'product_name' },
  { title: 'Component', label: 'component', width: 115 },
  { title: 'Version', label: 'version', width: 150 },
];
const gpuCount = (expr: string) => ({ title: 'GPUs', unit: 'none', expr, style: [{ id: 'custom.width', value: 60 }] });

export const oddVersions = (scope: string) =>
  table(
    'Odd firmware or driver',
    'Up to 100 versions that differ from the commonest among all GPUs of the same model. If no version is the commonest, all are listed as a tie. Firmware versions are spelt as in amd-smi.',
    [nodeColumn, ...columns, { title: 'Usual', label: 'usual', width: 150, style: words({ tie: 'orange' }) }],
    [gpuCount(`topk(100, sum without (pci_device_id) (${oddOnesOut(scope, versions)}))`)],
  )
    .noValue('The GPUs of each model report the same versions')
    .sortBy(sortedBy('Node'));

export const oddSettings = (scope: string) =>
  table(
    'Odd settings',
    'Up to 100 power caps, performance levels, partition modes, link speeds and host settings that differ from the commonest among all GPUs of the same model. A host setting counts as one GPU.',
    [
      nodeColumn,
      { title: 'Model', label: 'product_name' },
      { title: 'Setting', label: 'component', width: 170 },
      { title: 'Value', label: 'version', width: 100 },
      { title: 'Usual', label: 'usual', width: 100, style: words({ tie: 'orange' }) },
    ],
    [gpuCount(`topk(100, sum without (pci_device_id) (${oddOnesOut(scope, settings)}))`)],
  )
    .noValue('The GPUs of each model report the same settings')
    .sortBy(sortedBy('Node'));

export const versionsInUse = (scope: string) =>
  table('Versions in use', 'How many GPUs have each version. Firmware versions are spelt as in amd-smi.', columns, [
    gpuCount(`count by (product_name, component, version) (${versions(scope)})`),
  ]).sortBy([...sortedBy('Model'), ...sortedBy('Component')]);
