// Two nodes with the troubles that no demo has: `troubled`, and `silent`, which answers one scrape.
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';

const alive = 'amd_exporter_build_info 1\n';

// GPU 0 is hot and throttled, 1 has never answered, and 2 sleeps while a pod holds it.
const troubled = `${alive}amd_exporter_source_up{source="kubelet"} 0
amd_gpu_up{device="0"} 1
amd_gpu_healthy{device="0"} 1
amd_gpu_temperature_celsius{device="0",sensor="junction"} 90
amd_gpu_temperature_celsius{device="0",sensor="memory"} 80
amd_gpu_temperature_limit_celsius{device="0",sensor="junction",limit="critical"} 110
amd_gpu_temperature_limit_celsius{device="0",sensor="memory",limit="critical"} 85
amd_gpu_throttle_active{device="0",reason="thermal"} 1
amd_gpu_busy_ratio{device="0",block="gfx"} 0.9
amd_gpu_workload_info{device="0",kind="pod",namespace="test",pod="working"} 1
amd_gpu_up{device="1"} 0
amd_gpu_up{device="2"} 1
amd_gpu_suspended{device="2"} 1
amd_gpu_workload_info{device="2",kind="pod",namespace="test",pod="waiting"} 1
`;

/** Serves both on loopback, and gives their scrape targets. */
export async function serveTroubles() {
  let silent = false;
  const server = createServer((request, response) => {
    response.setHeader('Content-Type', 'text/plain; version=0.0.4');
    if (request.url === '/troubled') {
      response.end(troubled);
    } else {
      response.writeHead(silent ? 503 : 200).end(alive);
      silent = true;
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const targets = [`127.0.0.1:${(server.address() as AddressInfo).port}`];
  return ['troubled', 'silent'].map((instance) => ({
    targets,
    labels: { instance, __metrics_path__: `/${instance}` },
  }));
}
