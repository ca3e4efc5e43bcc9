// Fetches the page again while it is visible, and draws each reading's history from the values in it.
"use strict";
// A laptop's GPU falls asleep 5 s after it was last read.
const PAUSE_MS = 10000;
const HISTORY_MS = 600000;
const SVG = "http://www.w3.org/2000/svg";
const histories = new Map();
const gone = document.getElementById("gone");
let timer, lastAnswer = Date.now(), isFetching = false;

function draw() {
  const now = Date.now();
  for (const reading of document.querySelectorAll("[data-value]")) {
    const { key, value, most } = reading.dataset;
    const points = [...(histories.get(key) ?? []), [now, Number(value)]].filter(([time]) => now - time <= HISTORY_MS);
    histories.set(key, points);
    const top = Math.max(Number(most), ...points.map(([, value]) => (Number(most) ? value : 1.5 * value))) || 1;
    // A new chart shows a minute, and grows from there.
    const span = Math.max(now - points[0][0], 6 * PAUSE_MS);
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

async function refresh() {
  isFetching = true;
  try {
    // fetch() refuses an address with a password in it.
    const reply = await fetch(location.origin + location.pathname, { cache: "no-store", signal: AbortSignal.timeout(2 * PAUSE_MS) });
    const main = new DOMParser().parseFromString(await reply.text(), "text/html").querySelector("main#node");
    if (!reply.ok || !main) throw new Error(reply.status);
    document.querySelector("main").replaceWith(main);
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
