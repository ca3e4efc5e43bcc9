// Fetches the page again while it is visible, and says so whenever what it shows is not live.

// A laptop's GPU falls asleep 5 s after it was last read.
const PAUSE_MS = 10000;
// The exporter answers within 3 s, even if a GPU hangs.
const TIMEOUT_MS = 4000;
const main = document.querySelector("main");
const notice = document.getElementById("notice");
let title = document.title;
let lastAnswer = Date.now();
let timer;
let isFetching = false;

const timeOf = (page) => Date.parse(page.querySelector("#as-of time").dateTime);
const verdictOf = (page) => page.querySelector("#verdict h2").textContent;
const newestEventOf = (page) => page.querySelector("#events li");

function useLocalTimes(page) {
  for (const element of page.querySelectorAll("time")) {
    const date = new Date(element.dateTime);
    const isToday = date.toDateString() === new Date().toDateString();
    element.textContent = isToday ? date.toLocaleTimeString() : date.toLocaleString();
  }
}

function tell(text) {
  if (notice.textContent !== text) notice.textContent = text;
}

function markAsOld(cause) {
  tell(`${cause} These values are from ${new Date(timeOf(main)).toLocaleString()}.`);
  document.body.classList.add("old");
  document.title = `Not live · ${title}`;
}

function announceNews(fresh) {
  const news = [];
  if (verdictOf(fresh) !== verdictOf(main)) news.push(`${verdictOf(fresh)}.`);
  const event = newestEventOf(fresh);
  if (event && event.dataset.key !== newestEventOf(main)?.dataset.key) news.push(event.querySelector(".what").textContent);
  if (news.length > 0) document.getElementById("announcement").textContent = news.join(" ");
}

// Throws the cause, in words for the reader.
async function fetchPage() {
  let reply, text;
  try {
    // fetch() refuses an address with a password in it. The header keeps a refusal from opening the browser's dialog.
    const options = { cache: "no-store", headers: { "X-Requested-With": "fetch" }, signal: AbortSignal.timeout(TIMEOUT_MS) };
    reply = await fetch(location.origin + location.pathname, options);
    text = await reply.text();
  } catch ({ name }) {
    const isSilent = name === "TimeoutError" || name === "AbortError";
    throw new Error(isSilent ? "The exporter does not answer. It may be paused or overloaded." : "The exporter cannot be reached.");
  }
  if (reply.status === 401) throw new Error("The exporter refuses the password. Reload the page to sign in again.");
  if (!reply.ok) throw new Error(`The server has answered with the error ${reply.status}.`);
  const page = new DOMParser().parseFromString(text, "text/html");
  if (!page.querySelector("main#node")) throw new Error("Another server has answered. Reload the page to see it.");
  return page;
}

function show(page) {
  const fresh = page.querySelector("main");
  useLocalTimes(fresh);
  announceNews(fresh);
  const hasKeptText = patch(main, fresh);
  tell(hasKeptText ? "The text that you have selected is not updated." : "");
  document.body.classList.remove("old");
  document.title = title = page.title;
  lastAnswer = Date.now();
  recordFigures(main, timeOf(main));
}

async function refresh() {
  if (Date.now() - lastAnswer > 2 * PAUSE_MS && !document.body.classList.contains("old")) markAsOld("Asking the exporter.");
  isFetching = true;
  try {
    show(await fetchPage());
  } catch ({ message }) {
    markAsOld(message);
  }
  isFetching = false;
  schedule(PAUSE_MS);
}

function schedule(delay) {
  clearTimeout(timer);
  if (!document.hidden && !isFetching) timer = setTimeout(refresh, delay);
}

useLocalTimes(main);
recordFigures(main, timeOf(main));
schedule(PAUSE_MS);
document.addEventListener("visibilitychange", () => schedule(lastAnswer + PAUSE_MS - Date.now()));
// Back, or a restored tab, shows a stored copy of any age.
addEventListener("pageshow", ({ persisted }) => {
  const [{ type, transferSize }] = performance.getEntriesByType("navigation");
  if (!persisted && type !== "back_forward" && transferSize > 0) return;
  markAsOld("Asking the exporter.");
  schedule(0);
});
