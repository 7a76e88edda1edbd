// Times in the reader's zone.
"use strict";

const FORMATS = {};
const EXACT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" });
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const UNITS = [[86400, "d"], [3600, "h"], [60, "m"], [1, "s"]];

/** A length of time in its `most` largest units. */
function span(seconds, most) {
  const first = UNITS.findIndex(([size]) => seconds >= size);
  const parts = UNITS.map(([size, unit], index) => Math.floor((index ? seconds % UNITS[index - 1][0] : seconds) / size) + unit);
  return first < 0 ? "0s" : parts.slice(first, first + most).filter((part) => parseInt(part)).join(" ");
}

/** With the year if it is another, and the seconds if there are any. */
function full(instant) {
  const date = new Date(instant);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  const second = date.getSeconds() ? "2-digit" : undefined;
  const parts = { year, month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second };
  return (FORMATS[[year, second]] ??= new Intl.DateTimeFormat(undefined, parts)).format(instant);
}

const STYLES = {
  full,
  clock: () => CLOCK.format(),
  elapsed: (instant) => span((Date.now() - instant) / 1000, 2),
  relative(instant) {
    const ahead = (instant - Date.now()) / 1000;
    if (Math.abs(ahead) < 2) return "just now";
    return ahead > 0 ? `in ${span(ahead, ahead > 3600 ? 2 : 1)}` : `${span(-ahead, 1)} ago`;
  },
};

function showTimes(root) {
  for (const time of root.querySelectorAll("time[datetime], time[data-style=clock]")) {
    const instant = Date.parse(time.dateTime);
    const text = STYLES[time.dataset.style](instant);
    if (time.textContent !== text) time.textContent = text;
    if (instant && !time.title) time.title = EXACT.format(instant);
  }
  for (const link of root.querySelectorAll("[data-time]")) {
    const when = `${full(Date.parse(link.dataset.time))}: `;
    if (link.title) link.title = when + link.title;
    else link.querySelector("title").prepend(when);
    link.normalize();
    delete link.dataset.time;
  }
}

showTimes(document);
setInterval(() => document.hidden || showTimes(document), 1000);
