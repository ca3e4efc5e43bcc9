// The series of one node of the story. Their names and labels are those of a page that the demo has served.
import type { Labels } from './block';
import type { Sample } from './chunk';
import * as story from './story';
import { within, type Job, type Span } from './story';

export interface Served {
  labels: Labels;
  value: number;
}

export interface Series {
  labels: Labels;
  /** Series with the same key have the same samples. */
  key: string;
  samples: () => Sample[];
}

export interface Scrapes {
  from: number;
  everySeconds: number;
}

type Value = (time: number) => number;

const always = { from: -Infinity, to: Infinity };
const servedSeconds = 300;
const idle = { busy: 0, watts: 140 };

export class StoryNode {
  private readonly jobs: Job[];
  private readonly gaps: Span[];
  private readonly series: Series[] = [];

  constructor(
    private readonly number: number,
    private readonly page: Served[],
    private readonly scrapes: Scrapes,
  ) {
    this.jobs = story.jobsOf(number);
    this.gaps = [story.blackout, ...(number === story.nodes.unlucky ? [story.crash] : [])];
  }

  allSeries(): Series[] {
    for (const served of this.page.filter(({ labels }) => !labels.device)) this.addOfNode(served);
    const ofFirstGpu = this.page.filter(({ labels }) => labels.device === '0' && !labels.kind?.match(/^(pod|job)$/));
    for (let gpu = 0; gpu < story.gpusInNode; gpu++) {
      for (const served of ofFirstGpu) this.addOfGpu(gpu, served);
      for (const job of this.jobs) this.addJob(gpu, job);
    }
    for (const outage of story.lemon.outages.filter(({ node }) => node === this.number)) this.addOutage(outage);
    for (const job of this.jobs) this.addFault(job);
    return this.series;
  }

  /** `variant` names what the value depends on, besides the node. */
  private add(labels: Labels, variant: unknown, value: Value, span: Span = always) {
    const key = JSON.stringify([this.number, variant, span.from, span.to]);
    const samples = () => {
      const found: Sample[] = [];
      const { from, everySeconds } = this.scrapes;
      const first = Math.ceil(Math.max(from, span.from) / everySeconds) * everySeconds;
      for (let time = first; time <= story.end && time < span.to + everySeconds; time += everySeconds) {
        if (within(story.blackout, time)) continue;
        if (time < span.to && !this.gaps.some((gap) => within(gap, time))) found.push([time, value(time)]);
        else if (!Number.isNaN(found.at(-1)?.[1] ?? NaN)) found.push([time, NaN]);
      }
      return found;
    };
    this.series.push({ labels: { ...labels, instance: story.nodeName(this.number), job: 'amd' }, key, samples });
  }

  private addConstant(labels: Labels, value: number, span?: Span) {
    this.add(labels, value, () => value, span);
  }

  /** The labels of the demo's series of that name. Each of `own` that has a value must be among them. */
  private like(name: string, own: Labels): Labels {
    const hasAll = ({ labels }: Served) => Object.keys(own).every((label) => !own[label] || label in labels);
    const served = this.page.find((each) => each.labels.__name__ === name && hasAll(each));
    if (!served) throw new Error(`the demo serves no ${name} with ${Object.keys(own).join(', ')}`);
    return { ...served.labels, ...own };
  }

  /** What has ended stays for five minutes of scrapes. */
  private untilCollected({ from, to }: Span): Span {
    return { from, to: (this.gaps.find((gap) => within(gap, to))?.to ?? to) + servedSeconds };
  }

  private gpu(number: number) {
    return { device: String(number), pci_address: `0000:${number}5:00.0` };
  }

  private addOfNode({ labels, value }: Served) {
    if (labels.setting === 'numa_balancing' && this.number === story.nodes.neglected)
      labels = { ...labels, value: '1' };
    if (/_(bytes|packets)_total/.test(labels.__name__ ?? ''))
      this.add(labels, 'rises', (time) => 2e10 * (time - this.scrapes.from));
    else this.addConstant(labels, labels.__name__?.endsWith('_total') ? 0 : value);
  }

  private addOfGpu(gpu: number, served: Served) {
    const labels: Labels = { ...served.labels, ...this.gpu(gpu) };
    const name = labels.__name__?.replace('amd_gpu_', '') ?? '';
    const isSlow = this.number === story.nodes.unlucky && gpu === story.straggler.gpu;
    const load = (time: number) => this.jobs.find((job) => within(job, time)) ?? idle;
    const busySeconds = (to: number) =>
      this.jobs.reduce((sum, job) => sum + job.busy * story.overlap(job, { from: -Infinity, to }), 0);
    const outages = story.lemon.outages.filter(({ node }) => node === this.number && gpu === story.lemon.gpu);

    if (name === 'info') this.addIdentity(gpu, labels);
    else if (name === 'nic_info') this.addConstant({ ...labels, nic: this.nicOf(gpu) }, 1);
    else if (name === 'busy_seconds_total') this.add(labels, name, busySeconds);
    else if (name === 'xgmi_bytes_total') this.add(labels, name, (time) => 4e9 * busySeconds(time));
    else if (name === 'busy_ratio') this.add(labels, name, (time) => load(time).busy);
    else if (name === 'power_watts') this.add(labels, name, (time) => load(time).watts);
    else if (name === 'power_cap_watts' && this.number === story.nodes.neglected)
      this.addConstant(labels, story.lowCapWatts);
    else if (name === 'healthy' && outages.length > 0)
      this.add(labels, name, (time) => Number(!outages.some((outage) => within(outage, time))));
    else if (name === 'clock_hertz' && isSlow)
      this.add(labels, [name, served.value], (time) =>
        within(story.straggler, time) ? story.straggler.hertz : served.value,
      );
    else if (name === 'throttled_seconds_total' && isSlow && labels.reason?.includes('thermal'))
      this.add(labels, name, (to) => 0.6 * story.overlap(story.straggler, { from: -Infinity, to }));
    else this.addConstant(labels, name.endsWith('_total') ? 0 : served.value);
  }

  private nicOf(gpu: number) {
    return this.page.find(({ labels }) => labels.nic && labels.device === String(gpu))?.labels.nic ?? '';
  }

  private addIdentity(gpu: number, labels: Labels) {
    const { lemon, upgrade, nodes } = story;
    const cuts = [-Infinity, lemon.movedAt, upgrade.from, Infinity];
    const spans = new Map<string, { own: Labels; span: Span }>();
    for (const [index, from] of cuts.slice(0, -1).entries()) {
      const holder = from < lemon.movedAt ? nodes.lemonsFirst : nodes.lemonsSecond;
      const isSwapped = gpu === lemon.gpu && this.number <= nodes.lemonsSecond;
      const serial = !isSwapped
        ? `${story.nodeName(this.number)}-${gpu}`
        : this.number === holder
          ? lemon.serial
          : 'SWAPPED';
      const isUpgraded = from >= upgrade.from && this.number !== nodes.neglected;
      const own = { serial, uuid: serial, driver_version: isUpgraded ? upgrade.after : upgrade.before };
      const key = JSON.stringify(own);
      spans.set(key, { own, span: { from: spans.get(key)?.span.from ?? from, to: cuts[index + 1] ?? Infinity } });
    }
    for (const { own, span } of spans.values()) this.addConstant({ ...labels, ...own }, 1, span);
    if (this.number !== nodes.neglected)
      this.addConstant(this.like('amd_gpu_health_action', { ...this.gpu(gpu), action: 'wait' }), 1, upgrade);
  }

  private owner(job: Job) {
    return { job_id: story.jobId(this.number, job), job_user: job.user };
  }

  private addJob(gpu: number, job: Job) {
    const own = { ...this.gpu(gpu), ...this.owner(job) };
    const account = (name: string, more = {}) =>
      this.like(`amd_gpu_workload_${name}`, { ...own, started: String(job.from), ...more });
    const served = this.untilCollected(job);
    // After a crash, only an account's end and events are served again.
    const withFigures = job.endedBy === 'node_down' ? job : served;
    this.addConstant(this.like('amd_gpu_workload_info', own), 1, job);
    this.addConstant(this.like('amd_gpu_workload_memory_bytes', { ...own, pool: 'vram' }), 150e9, job);
    this.addConstant(account('memory_peak_bytes', { pool: 'vram' }), 150e9, withFigures);
    this.addConstant({ ...account('held_seconds_total'), __name__: 'amd_gpu_workload_end_time_seconds' }, job.to, {
      ...served,
      from: job.to,
    });
    const rates = { held_seconds: 1, charged_seconds: 1, busy_seconds: job.busy, energy_joules: job.watts };
    for (const [name, rate] of Object.entries(rates))
      this.add(
        account(`${name}_total`),
        ['account', rate],
        (time) => rate * (Math.min(time, job.to) - job.from),
        withFigures,
      );
    const isSlow =
      this.number === story.nodes.unlucky && gpu === story.straggler.gpu && job.from === story.straggler.from;
    const heat = isSlow ? 0.6 : 0;
    this.add(
      account('throttled_seconds_total', { reason: 'thermal' }),
      ['account', heat],
      (time) => heat * (Math.min(time, job.to) - job.from),
      withFigures,
    );
    if (job.endedBy && (job.endedBy === 'node_down' || gpu === story.lemon.gpu))
      this.addConstant(this.like('amd_gpu_workload_events_total', { ...own, event: job.endedBy }), 1, {
        ...served,
        from: job.to,
      });
  }

  private addOutage(outage: Span) {
    const gpu = this.gpu(story.lemon.gpu);
    const at = String(outage.from);
    const own = { ...gpu, serial: story.lemon.serial, check: 'ecc_uncorrectable', blames: 'card', at, incident: at };
    const served = this.untilCollected(outage);
    this.addConstant(this.like('amd_gpu_outage_start_time_seconds', own), outage.from, served);
    this.add(
      this.like('amd_gpu_outage_duration_seconds', own),
      'outage',
      (time) => Math.min(time, outage.to) - outage.from,
      served,
    );
    this.addConstant(this.like('amd_gpu_health_problem', { ...gpu, check: own.check }), 1, outage);
    this.addConstant(this.like('amd_gpu_health_action', { ...gpu, action: 'replace' }), 1, outage);
  }

  private addFault(job: Job) {
    if (!job.endedBy) return;
    const isCrash = job.endedBy === 'node_down';
    const time = isCrash ? job.to : job.to - 60;
    const place = isCrash
      ? { device: '', pci_address: '', serial: '', cause: 'unknown' }
      : { ...this.gpu(story.lemon.gpu), serial: story.lemon.serial, cause: 'hardware' };
    const own = { ...place, event: job.endedBy, at: String(time) };
    const incident = { incident: isCrash ? own.at : '' };
    const served = this.untilCollected({ from: time, to: time });
    this.addConstant({ ...this.like('amd_gpu_recent_events', own), ...incident }, 1, served);
    this.addConstant({ ...this.like('amd_gpu_recent_event_time_seconds', own), ...incident }, time, served);
    this.addConstant(
      { ...this.like('amd_gpu_workload_recent_events', { ...own, ...this.owner(job) }), ...incident },
      1,
      served,
    );
  }
}
