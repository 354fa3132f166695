// Keeps the page current, and marks it as out of date when that fails.
const REFRESH = 30e3, TIMEOUT = 10e3, OUT_OF_DATE = 90e3;
let shownAt = Date.now(), triedAt = shownAt, failed = false, title = document.title;

function mark() {
  const stale = failed || Date.now() - shownAt > OUT_OF_DATE;
  document.documentElement.classList.toggle("stale", stale);
  document.title = stale ? "Out of date · airflow-oncall" : title;
}

// Returns a key that identifies a node in both the old and the new page. A row is identified by its first link.
function keyOf(node) {
  if (!(node instanceof Element)) return node.nodeName;
  const link = node.matches("li, tr, article") ? node.querySelector("a") : node;
  const name = node.getAttribute("id") ?? link?.getAttribute("href") ?? node.getAttribute("name");
  return `${node.nodeName} ${name ?? node.getAttribute("value") ?? node.classList[0]}`;
}

// Changes only what differs. A field that stays in the page keeps its text, its caret and a phone's keyboard.
function update(old, fresh) {
  if (!(old instanceof Element)) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const unmatched = new Map();
  for (const child of old.childNodes) {
    const key = keyOf(child);
    (unmatched.get(key) ?? unmatched.set(key, []).get(key)).push(child);
  }
  const pairs = [...fresh.childNodes].map((child) => [unmatched.get(keyOf(child))?.shift(), child]);
  for (const child of [...unmatched.values()].flat()) child.remove();
  let next = old.firstChild;
  for (const [kept, child] of pairs) {
    if (kept) update(kept, child);
    // Moving an element would take its focus, so the text between elements is moved instead.
    while (kept instanceof Element && next && !(next instanceof Element)) next = next.nextSibling;
    if (kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? child, next);
  }
}

function show(fresh) {
  const focused = document.activeElement;
  for (const { id, open } of document.querySelectorAll("details[id]")) {
    fresh.getElementById(id)?.toggleAttribute("open", open);
  }
  update(document.getElementById("oncall-page"), fresh.getElementById("oncall-page"));
  // Moving a row to a new place takes its focus, so give the focus back.
  if (document.activeElement !== focused) focused?.focus({ preventScroll: true });
  shownAt = Date.now();
  title = fresh.title;
}

async function refresh() {
  triedAt = Date.now();
  try {
    // Not `location.href`: fetch refuses an address with a password in it.
    const address = location.origin + location.pathname + location.search;
    const answer = await fetch(address, { signal: AbortSignal.timeout(TIMEOUT) });
    const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
    // A proxy's error page or login form has no such element.
    failed = !fresh.getElementById("oncall-page");
    if (!failed) show(fresh);
  } catch {
    failed = true;
  }
  mark();
}

function tick() {
  mark();
  // A refresh could change the text that somebody has selected to copy.
  const wait = getSelection().isCollapsed ? REFRESH : 2 * REFRESH;
  if (Date.now() - triedAt >= wait) refresh();
}

setInterval(tick, 2e3);
document.addEventListener("visibilitychange", tick);
addEventListener("pageshow", tick);
