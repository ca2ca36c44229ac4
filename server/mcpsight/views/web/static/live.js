// Keeps the page up to date, and turns a changed filter into a new address. The server draws everything.

const POLL_MS = 2000;
// After a slow page the next poll waits in proportion, so that a busy home does not keep a core busy.
const REST_PER_MS_OF_LOADING = 5;

const main = () => document.querySelector("main");
const hasSelectedText = () => main().contains(getSelection().anchorNode) && getSelection().toString() !== "";
const isPaused = () => hasSelectedText() && !document.activeElement.matches("input");
const mustWait = () => isPaused() || main().querySelector("a:active, button:active");

function isInUse(form) {
  const isEdited = (input) => input.value !== input.defaultValue;
  return form.contains(document.activeElement) || [...form.querySelectorAll("input")].some(isEdited);
}

// A form that is in use stays where it is, with its text and its focus. All around it is replaced.
function replace(fresh) {
  const old = main();
  const focused = old.contains(document.activeElement) && document.activeElement.getAttribute("href");
  const opened = new Set([...old.querySelectorAll("details[open], .expanded")].map((each) => each.id));
  const scrolled = [...old.querySelectorAll("pre, .detail")].map((each) => each.scrollTop);
  for (const each of fresh.querySelectorAll("details")) each.open = opened.has(each.id);
  for (const each of fresh.querySelectorAll(".value")) if (opened.has(each.id)) expand(each);

  const kept = [...old.children].filter((each) => each.matches("form") && isInUse(each));
  for (const each of [...old.childNodes]) if (!kept.includes(each)) each.remove();
  let previous = null;
  for (const each of [...fresh.children]) {
    const form = kept.find((form) => form.id === each.id);
    if (!form) old.insertBefore(each, previous ? previous.nextSibling : old.firstChild);
    previous = form ?? each;
  }
  old.dataset.version = fresh.dataset.version;
  old.querySelectorAll("pre, .detail").forEach((each, place) => (each.scrollTop = scrolled[place] ?? 0));
  if (focused) old.querySelector(`a[href="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
  tick();
}

async function refresh() {
  const asked = await fetch("/version");
  if (!asked.ok) throw new Error("The dashboard was started again, with another token.");
  if ((await asked.text()) === main().dataset.version || mustWait()) return;
  const answer = await fetch(location.href, { headers: { Accept: "text/html" } });
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  if (mustWait()) return;
  replace(page.querySelector("main"));
  document.title = page.title;
}

async function poll() {
  const began = performance.now();
  const wasIndexing = main().querySelector("progress");
  if (!document.hidden) {
    document.getElementById("stale").hidden = await refresh().then(() => true, () => false);
  }
  setTimeout(poll, Math.max(POLL_MS, wasIndexing ? 0 : (performance.now() - began) * REST_PER_MS_OF_LOADING));
}

// As `age` in times.py.
function age(seconds) {
  for (const [large, length, small, part] of [["d", 86400, "h", 3600], ["h", 3600, "m", 60], ["m", 60, "s", 1]]) {
    if (seconds >= 2 * length) return `${Math.floor(seconds / length)}${large} ${Math.floor((seconds % length) / part)}${small}`;
  }
  return `${Math.floor(Math.max(0, seconds))}s`;
}

function tick() {
  if (isPaused()) return;
  for (const each of main().querySelectorAll("[data-since]")) each.textContent = age(Date.now() / 1000 - each.dataset.since);
}

function expand(value) {
  value.querySelector("[data-expand]").textContent = value.classList.toggle("expanded") ? "Close" : "Expand";
}

addEventListener("click", async ({ target }) => {
  if (target.matches("[data-expand]")) expand(target.closest(".value"));
  if (target.matches("[data-copy]")) {
    const copied = navigator.clipboard.writeText(target.closest(".value").querySelector("pre").textContent);
    target.textContent = await copied.then(() => "Copied", () => "The browser refused to copy");
  }
});
document.addEventListener("selectionchange", () => (document.getElementById("paused").hidden = !isPaused()));

// A menu changes its value at each arrow key or letter, so a choice by keyboard waits for Enter.
let isUsingKeyboard = false;
addEventListener("pointerdown", () => (isUsingKeyboard = false));
addEventListener("keydown", (event) => {
  isUsingKeyboard = event.key !== "Enter" && event.target.matches(".filters select");
  if (event.key === "Escape") document.querySelectorAll(".expanded").forEach(expand);
  if (event.key === "Enter" && event.target.matches(".filters select.changed")) {
    event.preventDefault();
    event.target.form.requestSubmit();
  }
});
addEventListener("change", ({ target }) => {
  if (!target.matches(".filters select")) return;
  const { since, until, tool, view } = target.form.elements;
  const chosen = target.selectedOptions[0].dataset;
  if ("from" in chosen) [since.value, until.value] = [chosen.from, chosen.to];
  if (target.name === "server" && view?.value !== "tool") tool.value = ""; // Another server has other tools.
  target.classList.add("changed");
  if (!isUsingKeyboard) target.form.requestSubmit();
});
addEventListener("submit", (event) => {
  if (!event.target.matches(".filters")) return;
  event.preventDefault();
  location.assign(`?${new URLSearchParams([...new FormData(event.target)].filter(([name, value]) => value || name === "task"))}`);
});
// Back may restore a page as it was left, with the choice that led away from it.
addEventListener("pageshow", (event) => event.persisted && document.querySelectorAll("form").forEach((form) => form.reset()));

// Beside a long chain's steps the chosen call's details stay in sight, so the step itself should be too.
if (!location.hash && performance.getEntriesByType("navigation")[0]?.type === "navigate") {
  const details = document.querySelector(".split .detail");
  const step = details && getComputedStyle(details).position === "sticky" && document.querySelector(".line.chosen");
  if (step && step.getBoundingClientRect().bottom > innerHeight) step.scrollIntoView({ block: "center" });
}
// The cookie has taken over, so the token stays out of bookmarks, screenshots and copied addresses.
const address = new URL(location);
if (address.searchParams.has("token")) {
  address.searchParams.delete("token");
  history.replaceState(null, "", address);
}
tick();
setInterval(tick, 1000);
setTimeout(poll, POLL_MS);
