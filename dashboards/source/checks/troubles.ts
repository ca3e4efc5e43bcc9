// Nodes with the troubles that no demo has.
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';

const alive = 'amd_exporter_build_info 1\n';

const gpu = (number: number, address = 'abc'.charAt(number)) => `device="${number}",pci_address="${address}"`;

// GPU 0 is hot and throttled, 1 has never answered, and 2 sleeps while a pod holds it.
const troubled = `${alive}amd_exporter_source_up{source="kubelet"} 0
amd_gpu_up{${gpu(0)}} 1
amd_gpu_healthy{${gpu(0)}} 1
amd_gpu_temperature_celsius{${gpu(0)},sensor="junction"} 90
amd_gpu_temperature_celsius{${gpu(0)},sensor="memory"} 80
amd_gpu_temperature_limit_celsius{${gpu(0)},sensor="junction",limit="critical"} 110
amd_gpu_temperature_limit_celsius{${gpu(0)},sensor="memory",limit="critical"} 85
amd_gpu_throttle_active{${gpu(0)},reason="thermal"} 1
amd_gpu_busy_ratio{${gpu(0)},block="gfx"} 0.9
amd_gpu_workload_info{${gpu(0)},kind="pod",namespace="test",pod="working"} 1
amd_gpu_up{${gpu(1)}} 0
amd_gpu_up{${gpu(2)}} 1
amd_gpu_suspended{${gpu(2)}} 1
amd_gpu_workload_info{${gpu(2)},kind="pod",namespace="test",pod="waiting"} 1
`;

// It booted with GPU 1 off the bus and 2 without a driver, and expects two more that it has never seen.
const short = `${alive}amd_node_gpus_expected 5
amd_node_gpus_missing 4
amd_gpu_up{${gpu(0)}} 1
amd_gpu_info{${gpu(0)},product_name="MI300X"} 1
amd_gpu_busy_ratio{${gpu(0)},block="gfx"} 0.8
${['vanished', 'no_driver']
  .map(
    (check, index) => `amd_gpu_up{${gpu(index + 1)}} 0
amd_gpu_info{${gpu(index + 1)}} 1
amd_gpu_healthy{${gpu(index + 1)}} 0
amd_gpu_health_problem{${gpu(index + 1)},check="${check}"} 1
`,
  )
  .join('')}`;

const empty = `${alive}amd_node_gpus_expected 8
amd_node_gpus_missing 8
`;

/** The GPUs at a and b swap numbers and get another name. With timestamps, the old series linger as pushed ones do. */
function renumbered(scrape: number) {
  const [first, name] = scrape < 3 ? [0, 'old'] : [1, 'new'];
  const page = [gpu(first, 'a'), gpu(1 - first, 'b')].map(
    (labels, index) => `amd_gpu_up{${labels}} 1
amd_gpu_info{${labels},product_name="${name}"} 1
amd_gpu_power_watts{${labels}} ${100 * (index + 1)}
amd_gpu_busy_ratio{${labels},block="gfx"} ${index}
amd_gpu_workload_info{${labels},kind="job",job_id="${index}"} 1
amd_gpu_workloads_omitted{${labels}} 0
`,
  );
  return (alive + page.join('')).replaceAll('\n', ` ${Date.now()}\n`);
}

/** Each node's page for a scrape, if it answers. */
const pages: Record<string, (scrape: number) => string | undefined> = {
  troubled: () => troubled,
  silent: (scrape) => (scrape === 0 ? alive : undefined),
  short: () => short,
  empty: () => empty,
  renumbered,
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
