// Nodes with the troubles that no demo has.
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';

const alive = 'amd_exporter_build_info 1\n';

const gpu = (number: number, address = 'abc'.charAt(number)) => `device="${number}",pci_address="${address}"`;

// GPU 0 is hot and throttled and has two warnings, an odd driver and a low cap, 1 has never answered, and 2 sleeps while a pod holds it.
const troubled = `${alive}amd_exporter_source_up{source="kubelet"} 0
amd_gpu_up{${gpu(0)}} 1
amd_gpu_info{${gpu(0)},product_name="MI300X",pci_device_id="0x74a1",driver_version="6.8.5"} 1
amd_gpu_healthy{${gpu(0)}} 1
amd_gpu_health_warning{${gpu(0)},check="pcie_width"} 1
amd_gpu_health_warning{${gpu(0)},check="pcie_replays"} 1
amd_gpu_health_action{${gpu(0)},action="inspect"} 1
amd_gpu_temperature_celsius{${gpu(0)},sensor="junction"} 90
amd_gpu_temperature_celsius{${gpu(0)},sensor="memory"} 80
amd_gpu_temperature_limit_celsius{${gpu(0)},sensor="junction",limit="critical"} 110
amd_gpu_temperature_limit_celsius{${gpu(0)},sensor="memory",limit="critical"} 85
amd_gpu_throttle_active{${gpu(0)},reason="thermal"} 1
amd_gpu_busy_ratio{${gpu(0)},block="gfx"} 0.9
amd_gpu_power_cap_watts{${gpu(0)}} 550
amd_gpu_workload_info{${gpu(0)},kind="pod",namespace="test",pod="working"} 1
amd_gpu_up{${gpu(1)}} 0
amd_gpu_up{${gpu(2)}} 1
amd_gpu_suspended{${gpu(2)}} 1
amd_gpu_workload_info{${gpu(2)},kind="pod",namespace="test",pod="waiting"} 1
`;

const startedAt = Math.floor(Date.now() / 1000);

/** Events that are on the page for one scrape, with their owner if they have one. */
function recent(labels: string, count: number, owner?: string) {
  const all = `${labels},at="${startedAt}"`;
  const hit = owner ? `amd_gpu_workload_recent_events{${all},${owner}} 1\n` : '';
  return `amd_gpu_recent_events{${all}} ${count}\namd_gpu_recent_event_time_seconds{${all}} ${startedAt}\n${hit}`;
}

const job9 = 'kind="job",job_id="9",job_user="u"';

/** A count that rises, an event of no GPU, and a job that is first seen with a fault. */
const faults = (scrape: number) =>
  [
    recent(`${gpu(0)},event="page_fault",cause="application"`, 1),
    recent(`${gpu(0)},event="gpu_reset",cause="unknown"`, 1) + recent('event="fatal_interrupt",cause="hardware"', 1),
    recent(`${gpu(0)},event="page_fault",cause="application"`, 2, job9),
  ][scrape] ?? '';

/** An MI350X node at its power limit, which went down under a job. */
const crashed = `${alive}amd_node_gpus_expected 1
amd_node_gpus_missing 0
amd_node_power_watts 3492
amd_node_power_limit_watts 2600
${recent(`event="node_down",cause="unknown",incident="${startedAt}"`, 1, job9)}amd_gpu_workload_end_time_seconds{${gpu(0)},${job9},started="1"} ${startedAt}
`;

// It booted with GPU 1 off the bus and 2 refused by the driver, and expects two more that it has never seen.
// GPU 0 sits at its power cap.
const short = `${alive}amd_node_gpus_expected 5
amd_node_gpus_missing 4
amd_gpu_up{${gpu(0)}} 1
amd_gpu_info{${gpu(0)},product_name="MI300X"} 1
amd_gpu_busy_ratio{${gpu(0)},block="gfx"} 0.8
amd_gpu_throttle_active{${gpu(0)},reason="power"} 1
amd_gpu_throttle_active{${gpu(0)},reason="thermal"} 0
${['vanished', 'no_driver']
  .map(
    (check, index) => `amd_gpu_up{${gpu(index + 1)}} 0
amd_gpu_info{${gpu(index + 1)}} 1
amd_gpu_healthy{${gpu(index + 1)}} 0
amd_gpu_health_problem{${gpu(index + 1)},check="${check}"} 1
`,
  )
  .join('')}amd_gpu_health_problem{${gpu(2)},check="init_failed"} 1
amd_gpu_health_action{${gpu(2)},action="reboot"} 1
`;

const empty = `${alive}amd_node_gpus_expected 8
amd_node_gpus_missing 8
`;

/**
 * The GPUs at a and b swap numbers and get another name and action. With timestamps, the old series linger as pushed
 * ones do. Each job was requeued, so it also has an account that has ended.
 */
function renumbered(scrape: number) {
  const [first, name] = scrape < 3 ? [0, 'old'] : [1, 'new'];
  const page = [gpu(first, 'a'), gpu(1 - first, 'b')].map(
    (labels, index) => `amd_gpu_up{${labels}} 1
amd_gpu_info{${labels},product_name="${name}"} 1
amd_gpu_power_watts{${labels}} ${100 * (index + 1)}
amd_gpu_busy_ratio{${labels},block="gfx"} ${index}
amd_gpu_workload_info{${labels},kind="job",job_id="${index}"} 1
amd_gpu_workload_held_seconds_total{${labels},kind="job",job_id="${index}",started="2"} ${scrape + 1}
amd_gpu_workload_energy_joules_total{${labels},kind="job",job_id="${index}",started="2"} ${100 * (index + 1) * (scrape + 1)}
amd_gpu_workload_held_seconds_total{${labels},kind="job",job_id="${index}",started="1"} 1
amd_gpu_workload_energy_joules_total{${labels},kind="job",job_id="${index}",started="1"} 700
amd_gpu_workload_end_time_seconds{${labels},kind="job",job_id="${index}",started="1"} 2
amd_gpu_workloads_omitted{${labels}} 0
amd_gpu_health_warning{${labels},check="firmware"} 1
amd_gpu_health_action{${labels},action="${scrape < 3 ? 'watch' : 'reset'}"} 1
`,
  );
  return (alive + page.join('')).replaceAll('\n', ` ${Date.now()}\n`);
}

/** An APU that heat throttles, on which a job idles at 20 W. */
function warmApu(scrape: number) {
  const job = `${gpu(0)},kind="job",job_id="7"`;
  return `${alive}amd_gpu_up{${gpu(0)}} 1
amd_gpu_throttle_ticks_total{${gpu(0)},reason="gfx_thermal"} ${scrape}
amd_gpu_busy_ratio{${gpu(0)},block="gfx"} 0
amd_gpu_power_watts{${gpu(0)}} 20
amd_gpu_workload_info{${job}} 1
amd_gpu_workload_held_seconds_total{${job},started="1"} ${scrape + 1}
amd_gpu_workload_charged_seconds_total{${job},started="1"} ${scrape + 1}
`;
}

/** An EPYC without HSMP, which has only its energy counter. */
const withoutHsmp = () => `${alive}amd_cpu_socket_energy_joules_total{socket="0"} ${Date.now() / 10}\n`;

/** What the manual's queries join from kube-state-metrics. */
const podLabels = 'kube_pod_labels{namespace="training",pod="llm-pretrain-0",label_team="research"} 1\n';

/** Each node's page for a scrape, if it answers. */
const pages: Record<string, (scrape: number) => string | undefined> = {
  troubled: (scrape) => troubled + faults(scrape),
  silent: (scrape) => (scrape < 2 ? alive : undefined),
  crashed: () => crashed,
  short: () => short,
  empty: () => empty,
  renumbered,
  'warm-apu': warmApu,
  'without-hsmp': withoutHsmp,
  'kube-state-metrics': () => podLabels,
};

export const troubledNodes = Object.keys(pages);

/** Serves them on loopback, and gives their scrape targets. */
export async function serveTroubles() {
  const scrapes = new Map<string, number>();
  const server = createServer((request, response) => {
    const node = request.url?.slice(1) ?? '';
    const scrape = scrapes.get(node) ?? 0;
    scrapes.set(node, scrape + 1);
    const page = pages[node]?.(scrape);
    response.writeHead(page ? 200 : 503, { 'Content-Type': 'text/plain; version=0.0.4' }).end(page);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const targets = [`127.0.0.1:${(server.address() as AddressInfo).port}`];
  return troubledNodes.map((instance) => ({
    targets,
    labels: { instance, __metrics_path__: `/${instance}` },
  }));
}
