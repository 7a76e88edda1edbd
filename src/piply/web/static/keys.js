// The command palette, the keyboard, and the buttons. None of them changes anything in piply.
"use strict";

const palette = document.querySelector(".palette");
const wish = palette.querySelector("input");
const choices = palette.querySelector("#choices");
const toast = document.querySelector(".toast");
let offering, toastTimer;

function choose(index) {
  const options = [...choices.children];
  const chosen = options.at(index % options.length);
  for (const [place, option] of options.entries()) {
    option.id = `choice-${place}`;
    option.tabIndex = -1;
    option.setAttribute("aria-selected", option === chosen);
  }
  wish.setAttribute("aria-activedescendant", chosen?.id ?? "");
  chosen?.scrollIntoView({ block: "nearest" });
}

async function offer() {
  const text = wish.value;
  const page = await fetchHtml(`/palette?${new URLSearchParams({ q: text })}`).catch(() => null);
  if (text !== wish.value) return;
  choices.replaceChildren(...(page?.querySelectorAll("[role=option]") ?? []));
  choose(0);
}

function openPalette() {
  wish.value = "";
  palette.showModal();
  offering = offer();
}

async function copy(code) {
  let copied = true;
  try {
    await navigator.clipboard.writeText(code.textContent);
  } catch {
    // Over plain HTTP there is no clipboard, except for the selection.
    getSelection().selectAllChildren(code);
    copied = document.execCommand("copy");
  }
  toast.textContent = copied ? "Copied" : "Selected: now copy it";
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.textContent = ""), 1600);
}

const ACTIONS = {
  "data-copy": (button) => copy(button.querySelector("code")),
  "data-palette": openPalette,
  "data-theme-switch": switchTheme,
  "data-full-screen": () => (document.fullscreenElement ? document.exitFullscreen() : document.documentElement.requestFullscreen()),
  "data-view-switch"(button) {
    remember("view", button.dataset.viewSwitch);
    markChosenView(document);
  },
};

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  for (const [name, act] of Object.entries(ACTIONS)) if (button?.hasAttribute(name)) act(button);
  if (target === palette || target.closest("[role=option]")) palette.close();
});

wish.addEventListener("input", () => (offering = offer()));
wish.addEventListener("keydown", async (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1, Enter: 0 }[event.key];
  if (step === undefined || event.isComposing) return;
  event.preventDefault();
  await offering;
  const chosen = choices.querySelector("[aria-selected=true]");
  if (step) choose([...choices.children].indexOf(chosen) + step);
  else chosen?.click();
});

let lastKey;
document.addEventListener("keydown", (event) => {
  if (event.key === "k" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    return palette.open ? palette.close() : openPalette();
  }
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  const section = lastKey === "g" && document.querySelector(`.top [data-key="${CSS.escape(event.key)}"]`);
  lastKey = event.key;
  if (section) return section.click();
  if (event.key === "/") {
    event.preventDefault();
    const field = document.querySelector("main input[type=search]");
    return field ? field.focus() : openPalette();
  }
});

if (/Mac|iPhone|iPad/.test(navigator.platform)) document.querySelector(".finder kbd").textContent = "⌘ K";
