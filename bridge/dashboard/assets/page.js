// Keeps the page up to date, and sends its forms. The server makes and escapes all the markup.

/** A button that has just moved or appeared is not pressed by a click that was meant for another. */
const SETTLE_MS = 500;
const SAID_MS = 6000;
const RETRY_MS = 2000;

/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];
const relative = new Intl.RelativeTimeFormat("en", { style: "narrow" });

/** @param {string} id @returns {HTMLElement} */
function part(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @returns {void} */
function wordTimes() {
  for (const time of document.querySelectorAll("time")) {
    const seconds = (Date.parse(time.dateTime) - Date.now()) / 1000;
    const unit = UNITS.find(([, length]) => Math.abs(seconds) >= Math.max(length, 5));
    const words = unit ? relative.format(Math.trunc(seconds / unit[1]), unit[0]) : "now";
    if (time.textContent !== words) time.textContent = words;
  }
}

/**
 * Makes `old` like `fresh`, keeping focus, typing, scrolling and what was folded.
 * @param {Element} old @param {Element} fresh @returns {void}
 */
function morph(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
}

/** @param {Element} old @param {Element} fresh @returns {void} */
function morphChildren(old, fresh) {
  const wanted = new Set(Array.from(fresh.children, (child) => child.id));
  for (const child of Array.from(old.children)) if (child.id && !wanted.has(child.id)) child.remove();
  const keyed = new Map(Array.from(old.children, (child) => [child.id, child]));
  let place = old.firstChild;
  for (const node of Array.from(fresh.childNodes)) {
    const id = node instanceof Element ? node.id : "";
    const alike = place?.nodeName === node.nodeName && !(place instanceof Element && place.id);
    const kept = id ? keyed.get(id) : alike ? place : null;
    if (kept instanceof Element && node instanceof Element) morph(kept, node);
    else if (kept && kept.nodeValue !== node.nodeValue) kept.nodeValue = node.nodeValue;
    if (kept && kept === place) place = place.nextSibling;
    else old.insertBefore(kept ?? node, place);
  }
  while (place) {
    const spare = place;
    place = place.nextSibling;
    spare.remove();
  }
}

/** What each button first stood for, by its form's id. @type {Map<string, string>} */
const shown = new Map();

/**
 * A button goes on naming what the person was first shown, even if it went away in between.
 * If that has moved on, pressing it is refused.
 * @returns {void}
 */
function pinButtons() {
  for (const form of document.querySelectorAll("form.deed")) {
    const deed = /** @type {HTMLInputElement} */ (form.querySelector("[name=deed]"));
    const first = shown.get(form.id) ?? deed.value;
    shown.set(form.id, first);
    form.classList.toggle("stale", first !== deed.value);
    deed.value = first;
  }
}

/** @returns {Map<Element, number>} */
function buttonPlaces() {
  const forms = document.querySelectorAll("form.deed");
  return new Map(Array.from(forms, (form) => [form, form.getBoundingClientRect().top]));
}

/** @type {WeakMap<Element, number>} */
const movedAt = new WeakMap();

/** @param {string} body @returns {void} */
function update(body) {
  const before = buttonPlaces();
  morphChildren(part("live"), new DOMParser().parseFromString(body, "text/html").body);
  pinButtons();
  wordTimes();
  for (const [form, top] of buttonPlaces()) if (before.get(form) !== top) movedAt.set(form, Date.now());
}

/** @type {EventSource | undefined} */
let stream;

/** A browser gives one site few connections, so a hidden tab gives its own up. @returns {void} */
function listen() {
  stream?.close();
  if (document.hidden) return;
  const source = (stream = new EventSource(location.href));
  source.addEventListener("message", (event) => {
    /** @type {string | null} */
    const body = JSON.parse(event.data);
    part("away").hidden = body !== null;
    if (body !== null) update(body);
  });
  source.addEventListener("error", () => {
    part("away").hidden = false;
    if (source.readyState === EventSource.CLOSED) void recover();
  });
}

/** The browser gives up once it is refused: by a proxy, or as the session has ended. @returns {Promise<void>} */
async function recover() {
  const response = await fetch("/icon.svg").catch(() => null);
  if (response?.status === 401) location.reload();
  else setTimeout(listen, RETRY_MS);
}

let saying = 0;

/** @param {string} words @param {boolean} well @returns {void} */
function say(words, well) {
  const said = part("said");
  said.textContent = words;
  said.className = well ? "good" : "bad";
  clearTimeout(saying);
  saying = setTimeout(() => said.replaceChildren(), well ? SAID_MS : 3 * SAID_MS);
}

/** @param {HTMLFormElement} form @returns {Promise<void>} */
async function send(form) {
  const body = new URLSearchParams(Array.from(new FormData(form), ([name, value]) => [name, String(value)]));
  sending.add(form);
  try {
    const response = await fetch(form.action, { method: "POST", body });
    const done = response.status === 200;
    say((done || response.status === 202 ? "" : "Refused: ") + (await response.text()), done);
    if (done) {
      form.reset();
      shown.delete(form.id);
    }
  } catch {
    say("The dashboard does not answer, so this may not have been done.", false);
  }
  sending.delete(form);
}

/** @type {WeakSet<Element>} */
const sending = new WeakSet();

document.addEventListener("click", (event) => {
  const form = event.target instanceof Element ? event.target.closest("button")?.form : null;
  if (form && event.detail > 0 && Date.now() - (movedAt.get(form) ?? 0) < SETTLE_MS) {
    event.preventDefault();
    say("The page moved just then, so nothing was done. Press again if you meant this one.", false);
  }
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || form.method !== "post") return;
  event.preventDefault();
  if (!sending.has(form)) void send(form);
});

document.addEventListener("visibilitychange", listen);
setInterval(wordTimes, 1000);
pinButtons();
wordTimes();
listen();
