// Fetches the page again while it is visible, and draws each reading's history from the values in it.
"use strict";
// A laptop's GPU falls asleep 5 s after it was last read.
const PAUSE_MS = 10000;
const MINUTE_MS = 60000;
const HISTORY_MS = 10 * MINUTE_MS;
const SVG = "http://www.w3.org/2000/svg";
const histories = new Map();
const gone = document.getElementById("gone");
const opened = Date.now();
let timer, lastAnswer = Date.now(), isFetching = false;

function draw() {
  const now = Date.now();
  // The charts start with a minute, and grow by a minute at a time.
  const span = Math.min(Math.max(Math.ceil((now - opened) / MINUTE_MS), 1) * MINUTE_MS, HISTORY_MS);
  document.getElementById("span").textContent = ` · charts of the last ${span / MINUTE_MS} min`;
  for (const reading of document.querySelectorAll("[data-value]")) {
    const { key, value, most } = reading.dataset;
    const points = [...(histories.get(key) ?? []), [now, Number(value)]].filter(([time]) => now - time <= HISTORY_MS);
    histories.set(key, points);
    const top = Math.max(Number(most), ...points.map(([, value]) => (Number(most) ? value : 1.5 * value))) || 1;
    const step = ([time, value], index) => {
      const isAfterGap = index === 0 || time - points[index - 1][0] > 3 * PAUSE_MS;
      const place = `${100 - (100 * (now - time)) / span} ${100 - (100 * value) / top}`;
      return isAfterGap ? `M${place} h0` : `L${place}`;
    };
    const chart = document.createElementNS(SVG, "svg");
    chart.setAttribute("viewBox", "0 0 100 100");
    chart.setAttribute("preserveAspectRatio", "none");
    chart.setAttribute("aria-hidden", "true");
    chart.appendChild(document.createElementNS(SVG, "path")).setAttribute("d", points.map(step).join(" "));
    reading.append(chart);
  }
}

// Replaces only what has changed, so that text which the reader has selected stays selected.
function update(shown, fresh) {
  const [before, after] = [[...shown.childNodes], [...fresh.childNodes]];
  if (before.length !== after.length || !shown.cloneNode().isEqualNode(fresh.cloneNode())) shown.replaceWith(fresh);
  else before.forEach((child, index) => update(child, after[index]));
}

async function refresh() {
  isFetching = true;
  try {
    // fetch() refuses an address with a password in it.
    const reply = await fetch(location.origin + location.pathname, { cache: "no-store", signal: AbortSignal.timeout(2 * PAUSE_MS) });
    const main = new DOMParser().parseFromString(await reply.text(), "text/html").querySelector("main#node");
    if (!reply.ok || !main) throw new Error(reply.status);
    document.querySelectorAll("svg").forEach((chart) => chart.remove());
    update(document.querySelector("main"), main);
    lastAnswer = Date.now();
    gone.hidden = true;
    draw();
  } catch {
    gone.textContent = `The exporter does not answer. This is how things were at ${new Date(lastAnswer).toLocaleTimeString()}.`;
    gone.hidden = false;
  }
  isFetching = false;
  schedule(PAUSE_MS);
}

function schedule(delay) {
  clearTimeout(timer);
  if (!document.hidden && !isFetching) timer = setTimeout(refresh, delay);
}

document.addEventListener("visibilitychange", () => schedule(lastAnswer + PAUSE_MS - Date.now()));
draw();
schedule(PAUSE_MS);
