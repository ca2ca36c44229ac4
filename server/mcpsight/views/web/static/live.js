// Keeps the page up to date, and turns a changed filter into a new address. The server draws everything.

const POLL_MS = 2000;
// After a slow page it waits in proportion, so that a busy home does not keep a core busy.
const REST_PER_MS_OF_LOADING = 5;

const main = () => document.querySelector("main");

function isInUse() {
  const isTyping = main().contains(document.activeElement) && document.activeElement.matches("input");
  const isChoosing = CSS.supports("selector(:open)") ? "select:open" : "select:focus";
  return isTyping || main().querySelector(`${isChoosing}, a:active`) || !getSelection().isCollapsed;
}

function replace(fresh) {
  const old = main();
  const focused = old.contains(document.activeElement) && document.activeElement.getAttribute("href");
  const opened = new Set([...old.querySelectorAll("details[open]")].map((each) => each.id));
  const scrolled = [...old.querySelectorAll("pre, .detail")].map((each) => each.scrollTop);
  for (const each of fresh.querySelectorAll("details")) each.open = opened.has(each.id);
  old.replaceWith(fresh);
  fresh.querySelectorAll("pre, .detail").forEach((each, place) => (each.scrollTop = scrolled[place] ?? 0));
  if (focused) fresh.querySelector(`a[href="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
}

async function refresh() {
  const asked = await fetch("/version");
  if (!asked.ok) throw new Error("The dashboard was started again, with another token.");
  const version = await asked.text();
  if (version === main().dataset.version || isInUse()) return;
  const answer = await fetch(location.href, { headers: { Accept: "text/html" } });
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  if (isInUse()) return;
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

function chooseDay(input) {
  const { since, until } = input.form.elements;
  if (input.value === input.defaultValue || (input.value && !/^[12]\d{3}-/.test(input.value))) return;
  const address = new URLSearchParams(input.form.dataset.address);
  // An age such as 1h, or a day on the wrong side of the new one, would leave nothing between the two.
  const other = input === since ? until : since;
  if (!other.value || (input.value && since.value > until.value)) address.delete(other.name);
  const day = input.valueAsDate;
  if (input === until) day?.setUTCDate(day.getUTCDate() + 1);
  if (day) address.set(input.name, day.toISOString().slice(0, 10));
  else address.delete(input.name);
  location.assign(`?${address}`);
}

// A date that is being typed is a whole date after each key, so that one waits for Enter or for leaving the field.
let isTypingDate = false;
const isDate = (event) => event.target.matches?.(".filters input");
addEventListener("keydown", (event) => {
  isTypingDate = isDate(event);
  if (isTypingDate && event.key === "Enter") chooseDay(event.target);
});
addEventListener("keyup", () => (isTypingDate = false));
addEventListener("focusout", (event) => isDate(event) && chooseDay(event.target));
addEventListener("change", (event) => {
  if (event.target.matches(".filters select")) location.assign(event.target.value);
  else if (isDate(event) && !isTypingDate) chooseDay(event.target);
});
// Back may restore a page as it was left, with the choice that led away from it.
addEventListener("pageshow", () => document.querySelectorAll("form").forEach((form) => form.reset()));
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
setTimeout(poll, POLL_MS);
