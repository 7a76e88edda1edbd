// Keeps the page current: on each event it fetches itself again, and patches what differs.
"use strict";

const main = document.querySelector("main");
const offline = document.querySelector(".offline");
const RETRY_MS = 2000;
const SILENCE_MS = 45000;
let currentAt = new Date();
let visits = 0;

/** Make `old` like `fresh`, keeping its nodes, and so the focus, selection and scrolling. */
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.matches(".log")) patchLog(old, fresh);
  else patchElement(old, fresh);
}

function patchElement(old, fresh) {
  if (old.matches("details")) fresh.open = old.open;
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const wanted = new Set([...fresh.children].map((child) => child.id));
  const byId = new Map([...old.children].map((child) => [child.id, child]));
  let next = old.firstChild;
  const dropNext = () => {
    const dropped = next;
    next = next.nextSibling;
    dropped.remove();
  };
  for (const child of [...fresh.childNodes]) {
    // Text between elements goes too when it is in the way, so that an element with an id need not move.
    while (next && (next.id ? !wanted.has(next.id) : child.id && byId.has(child.id))) dropNext();
    const twin = child.id ? byId.get(child.id) : next && !next.id && next.nodeName === child.nodeName && next;
    if (twin && twin === next) next = next.nextSibling;
    else old.insertBefore(twin || child, next);
    if (twin) patch(twin, child);
  }
  while (next) dropNext();
}

const isAtEnd = (log) => log.scrollHeight - log.scrollTop - log.clientHeight < 8;

function patchLog(old, fresh) {
  const isOther = old.dataset.shows !== fresh.dataset.shows;
  const follows = isAtEnd(old) && document.querySelector("[data-follow]")?.checked !== false;
  if (!isOther && !follows && "growing" in fresh.dataset) return; // someone is reading it
  patchElement(old, fresh);
  if (isOther || (follows && "end" in old.dataset)) scrollLog(old);
}

function scrollLog(log) {
  const sought = log.querySelector(".sought");
  log.scrollTop = sought ? sought.offsetTop - log.clientHeight / 2 : "end" in log.dataset ? log.scrollHeight : 0;
}

async function fetchHtml(url, headers) {
  const options = { headers: { Accept: "text/html", ...headers }, signal: AbortSignal.timeout(SILENCE_MS) };
  const response = await fetch(new URL(url, location.origin), options);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  showTimes(page);
  markChosenView(page);
  return page;
}

async function load(headers) {
  const visit = visits;
  try {
    const page = await fetchHtml(location.pathname + location.search, headers);
    if (visit !== visits) return;
    const hadLog = main.querySelector(".log");
    patch(main, page.querySelector("main"));
    const log = main.querySelector(".log");
    if (log && log !== hadLog) scrollLog(log);
    document.title = page.title;
    currentAt = new Date();
    offline.hidden = true;
  } catch {
    if (visit === visits) showOffline();
  }
}

function showOffline() {
  offline.querySelector("time").dateTime = currentAt.toISOString();
  showTimes(offline);
  offline.hidden = false;
}

/** Centre an element in the frame that scrolls it, unless it is in sight. The window stays where it is. */
function reveal(element) {
  if (!element) return;
  const frame = element.closest(".canvas, nav");
  const [inner, outer] = [element, frame].map((each) => each.getBoundingClientRect());
  if (inner.left >= outer.left && inner.right <= outer.right && inner.top >= outer.top && inner.bottom <= outer.bottom) return;
  frame.scrollBy(inner.x - outer.x - (outer.width - inner.width) / 2, inner.y - outer.y - (outer.height - inner.height) / 2);
}

const revealChosenTask = () => reveal(main.querySelector(".dag .current") ?? main.querySelector(".dag .box"));

/** Go to another view of this page, without losing the place in it. */
async function visit(url, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", url);
  visits += 1;
  await load();
  revealChosenTask();
  document.getElementById(location.hash.slice(1))?.scrollIntoView({ block: "nearest" });
}

let refreshing = false;
let outdated = false;

async function refresh() {
  outdated = true;
  if (refreshing) return;
  refreshing = true;
  while (outdated) {
    outdated = false;
    await load({ "Piply-Refresh": "1" });
  }
  refreshing = false;
}

let stream, relisten;

/** A hidden tab holds no stream: a browser allows a host only six connections. */
function listen() {
  stream?.close();
  const again = (delay) => {
    clearTimeout(relisten);
    relisten = setTimeout(listen, delay);
  };
  if (document.hidden || !("live" in main.dataset)) return;
  stream = new EventSource(new URL("/live", location.origin));
  again(SILENCE_MS);
  stream.onmessage = () => {
    again(SILENCE_MS);
    refresh();
  };
  stream.onerror = () => {
    stream.close();
    refresh(); // says so if piply is gone
    again(RETRY_MS);
  };
}

async function followLog() {
  const log = main.querySelector(".log[data-growing][data-end]");
  if (log && !document.hidden && isAtEnd(log)) {
    const shows = log.dataset.shows;
    const fresh = (await fetchHtml(shows).catch(() => null))?.querySelector(".log");
    if (fresh && log.dataset.shows === shows) patch(log, fresh);
  }
  setTimeout(followLog, 700);
}

/** The fields of a form take the values that the server sent. */
function resetForms() {
  for (const form of main.querySelectorAll("form")) form.reset();
}

function submit(form, options) {
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  return visit(location.pathname + (query.size ? `?${query}` : ""), options);
}

let typing;
main.addEventListener("input", ({ target }) => {
  if (target.matches("[data-follow]")) return target.checked && scrollLog(main.querySelector(".log"));
  if (!target.form || (target.matches("[data-on-enter]") && target.value)) return;
  clearTimeout(typing);
  typing = setTimeout(submit, target.type === "search" ? 200 : 0, target.form, { replace: true });
});
main.addEventListener("submit", (event) => {
  event.preventDefault();
  clearTimeout(typing);
  submit(event.target);
});
main.addEventListener("click", async (event) => {
  const address = event.target.closest("a")?.getAttribute("href");
  if (!address || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  if (new URL(address, location.origin).pathname !== location.pathname) return;
  event.preventDefault();
  await visit(address);
  resetForms();
});
main.addEventListener("scroll", ({ target }) => {
  const follow = main.querySelector("[data-follow]");
  if (follow && target.matches(".log")) follow.checked = isAtEnd(target);
}, true);
addEventListener("popstate", async () => {
  visits += 1;
  await load();
  resetForms();
});
addEventListener("pagehide", () => stream?.close());
addEventListener("pageshow", listen);
document.addEventListener("visibilitychange", listen);

markChosenView(document);
main.querySelectorAll(".log").forEach(scrollLog);
reveal(document.querySelector(".top [aria-current]"));
revealChosenTask();
main.querySelector(".sideways")?.scrollTo(1e6, 0);
followLog();
