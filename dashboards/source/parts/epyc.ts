// The panels on a node's EPYC sockets.
import { dashed, graph, stat } from './panels';
import { step } from './queries';

export function epycPanels(scope: string) {
  const bySocket = (series: string) => `max by (socket) (${series})`;
  const reading = (name: string) => bySocket(`amd_cpu_socket_${name}{${scope}}`);
  const energy = `amd_cpu_socket_energy_joules_total{${scope}}`;
  // Without HSMP, the energy counter still gives the power.
  const power = (window: string) => `${reading('power_watts')} or ${bySocket(`rate(${energy}[${window}])`)}`;
  return [
    stat('CPU power', 'What all sockets draw now.', 'watt', `sum(${power('5m')})`).span(8),
    stat(
      'CPU energy',
      'What all sockets used in the time range.',
      'watth',
      `sum(${bySocket(`increase(${energy}[$__range])`)}) / 3600`,
    )
      .decimals(1)
      .span(8),
    stat(
      'Sockets under PROCHOT',
      'Sockets that the board is slowing down now.',
      'none',
      `sum(${reading('prochot')})`,
    ).span(8),
    graph('Socket power and cap', 'What each socket draws, and its limit.', 'watt', {
      'Socket {{socket}}': power(step),
      'Cap {{socket}}': reading('power_cap_watts'),
    }).overrideByRegexp('/^Cap /', dashed),
    graph('Socket temperature', "Each socket's hottest sensor.", 'celsius', {
      'Socket {{socket}}': reading('temperature_celsius'),
    }),
    graph('Cores running', "The share of time in which each socket's cores run (C0 residency).", 'percentunit', {
      'Socket {{socket}}': reading('c0_ratio'),
    }),
    graph('Socket memory traffic', "Each socket's DDR reads and writes, and the most that a socket can carry.", 'Bps', {
      'Socket {{socket}}': reading('memory_bytes_per_second'),
      Limit: `max(${reading('memory_max_bytes_per_second')})`,
    })
      .overrideByName('Limit', dashed)
      .span(12),
    graph('Socket clocks', "Each socket's fabric and memory clocks.", 'hertz', {
      'Socket {{socket}} {{clock}}': `max by (socket, clock) (amd_cpu_socket_clock_hertz{${scope}})`,
    }).span(12),
  ];
}
