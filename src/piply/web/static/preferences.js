// What the browser remembers. This runs before the first paint, so that nothing flashes.
"use strict";

function remember(name, value) {
  document.documentElement.dataset[name] = value;
  try {
    localStorage.setItem(`piply-${name}`, value);
  } catch {
    // Storage is switched off, so the choice lasts for this page.
  }
}

function markChosenView(root) {
  for (const button of root.querySelectorAll("[data-view-switch]")) {
    button.setAttribute("aria-pressed", button.dataset.viewSwitch === (document.documentElement.dataset.view ?? "grid"));
  }
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  remember("theme", (document.documentElement.dataset.theme ?? system) === "dark" ? "light" : "dark");
}

try {
  // The server cuts the heatmap's days in this zone.
  document.cookie = `piply-zone=${Intl.DateTimeFormat().resolvedOptions().timeZone}; path=/; max-age=31536000; samesite=lax`;
  for (const name of ["theme", "view"]) {
    const value = localStorage.getItem(`piply-${name}`);
    if (value) document.documentElement.dataset[name] = value;
  }
} catch {
  // As above.
}
