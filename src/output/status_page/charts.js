// A chart for each figure of the table, from the values that this page has seen. Each is a slider over its past values.

const HISTORY_MS = 10 * 60000;
const LONGEST_STEP_MS = 30000;
// The table's columns, and how each writes a value of its scale.
const UNITS = {
  Busy: (ratio) => `${Math.round(100 * ratio)} %`,
  Clock: (hertz) => `${(hertz / 1e9).toFixed(2)} GHz`,
  Power: (watts) => `${Math.round(watts)} W`,
  Temperature: (celsius) => `${Math.round(celsius)} °C`,
  Memory: (bytes) => (bytes < 2 ** 30 ? `${Math.round(bytes / 2 ** 20)} MiB` : `${(bytes / 2 ** 30).toFixed(1)} GiB`),
};
const clockTime = (time) => new Date(time).toLocaleTimeString();

const section = document.getElementById("history");
section.innerHTML = "<h2>The last minutes<select aria-label='The GPU to draw'></select></h2><div class=charts></div>";
const chooser = section.querySelector("select");
// Each has a time, and by column and GPU a value and a limit.
let samples = [];

class Chart {
  // The time that the reader points at. Without one, the chart shows its newest value.
  pointedAt = null;

  constructor(title) {
    this.title = title;
    this.figure = section.querySelector(".charts").appendChild(document.createElement("figure"));
    this.figure.innerHTML = `<figcaption><b>${title}</b><small></small></figcaption><span></span>
      <svg viewBox="0 0 100 100" preserveAspectRatio=none role=slider tabindex=0 aria-valuemin=0>
      <path class=others /><path class=chosen /><path class=cursor /></svg>
      <div class=axis><small></small><small></small></div>`;
    this.svg = this.figure.querySelector("svg");
    this.svg.addEventListener("pointermove", (event) => this.followPointer(event));
    this.svg.addEventListener("pointerdown", (event) => this.followPointer(event));
    this.svg.addEventListener("keydown", (event) => this.followKey(event));
    for (const leaving of ["mouseleave", "blur"]) this.svg.addEventListener(leaving, () => this.pointAt(null));
  }

  pointsOf(gpu) {
    return samples.flatMap(({ time, figures }) => (figures[this.title]?.[gpu] ? [{ time, ...figures[this.title][gpu] }] : []));
  }

  nearest(points, time) {
    const distances = points.map((point) => Math.abs(point.time - (time ?? Infinity)));
    return time === null ? points.length - 1 : distances.indexOf(Math.min(...distances));
  }

  pointAt(time) {
    this.pointedAt = time;
    this.draw();
  }

  followPointer({ clientX }) {
    const { left, width } = this.svg.getBoundingClientRect();
    this.pointAt(this.from + ((this.to - this.from) * (clientX - left)) / width);
  }

  followKey(event) {
    const points = this.pointsOf(chooser.value);
    const index = this.nearest(points, this.pointedAt);
    const wanted = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: points.length - 1 }[event.key];
    if (wanted === undefined) return;
    event.preventDefault();
    if (points[wanted]) this.pointAt(points[wanted].time);
  }

  draw() {
    const all = [...chooser.options].map(({ value }) => this.pointsOf(value));
    this.figure.hidden = all.flat().length === 0;
    if (this.figure.hidden) return;
    // The charts start with a minute, and grow by a minute at a time.
    this.to = samples.at(-1).time;
    this.from = this.to - 60000 * Math.max(1, Math.ceil((this.to - samples[0].time) / 60000));
    const top = Math.max(...all.flat().map(({ value, limit }) => Math.max(value, limit || 1.1 * value))) || 1;
    const x = (time) => (100 * (time - this.from)) / (this.to - this.from);
    const line = (points) =>
      points.map(({ time, value }, index) => {
        const place = `${x(time)} ${100 - (100 * value) / top}`;
        return index > 0 && time - points[index - 1].time <= LONGEST_STEP_MS ? `L${place}` : `M${place} h0`;
      });

    const own = all[chooser.selectedIndex];
    const index = this.nearest(own, this.pointedAt);
    const point = own[index];
    const [others, chosen, cursor] = this.svg.children;
    others.setAttribute("d", all.filter((points) => points !== own).flatMap(line).join(" "));
    chosen.setAttribute("d", line(own).join(" "));
    cursor.setAttribute("d", point && this.pointedAt !== null ? `M${x(point.time)} 0 V100` : "");

    const reading = point ? `${UNITS[this.title](point.value)} at ${clockTime(point.time)}` : "no reading";
    const texts = [`0 to ${UNITS[this.title](top)}`, reading, clockTime(this.from), clockTime(this.to)];
    this.figure.querySelectorAll("span, small").forEach((label, place) => {
      if (label.textContent !== texts[place]) label.textContent = texts[place];
    });
    this.svg.setAttribute("aria-label", `${this.title} of ${chooser.selectedOptions[0].text}`);
    this.svg.setAttribute("aria-valuemax", Math.max(0, own.length - 1));
    this.svg.setAttribute("aria-valuenow", Math.max(0, index));
    this.svg.setAttribute("aria-valuetext", reading);
  }
}

const charts = Object.keys(UNITS).map((title) => new Chart(title));
const drawCharts = () => charts.forEach((chart) => chart.draw());
chooser.addEventListener("change", drawCharts);

function recordFigures(main, time) {
  const figures = {};
  for (const row of main.querySelectorAll("[data-gpu]")) {
    const { gpu, name } = row.dataset;
    if (![...chooser.options].some(({ value }) => value === gpu)) chooser.add(new Option(name, gpu));
    for (const figure of row.querySelectorAll("data")) {
      const column = (figures[figure.closest("td").dataset.title] ??= {});
      column[gpu] = { value: Number(figure.value), limit: Number(figure.dataset.limit) };
    }
  }
  if (samples.length === 0) {
    const odd = main.querySelector("[data-gpu] :is(.bad, .odd)")?.closest("[data-gpu]");
    if (odd) chooser.value = odd.dataset.gpu;
  }
  samples = [...samples.filter((sample) => sample.time < time && time - sample.time <= HISTORY_MS), { time, figures }];
  chooser.hidden = chooser.options.length < 2;
  drawCharts();
  section.hidden = charts.every((chart) => chart.figure.hidden);
}
