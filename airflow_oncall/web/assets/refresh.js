// Keeps the page current, and marks it as out of date when that fails.
const REFRESH = 30e3, PATIENCE = 10e3, OUT_OF_DATE = 90e3;
let shownAt = Date.now(), triedAt = shownAt, failed = false, title = document.title;

function mark() {
  const stale = failed || Date.now() - shownAt > OUT_OF_DATE;
  document.documentElement.classList.toggle("stale", stale);
  document.title = stale ? "Out of date · airflow-oncall" : title;
}

async function refresh() {
  triedAt = Date.now();
  try {
    const answer = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE) });
    const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
    const page = fresh.getElementById("oncall-page");
    // A proxy's error page or login form has none.
    failed = !page;
    if (page) {
      for (const { id } of document.querySelectorAll("details[id][open]")) {
        fresh.getElementById(id)?.setAttribute("open", "");
      }
      document.getElementById("oncall-page").replaceWith(page);
      shownAt = Date.now();
      title = fresh.title;
    }
  } catch {
    failed = true;
  }
  mark();
}

function tick() {
  mark();
  // A refresh would drop the selection of somebody who is copying a command.
  const wait = getSelection().isCollapsed ? REFRESH : 2 * REFRESH;
  if (Date.now() - triedAt >= wait) refresh();
}

setInterval(tick, 2e3);
document.addEventListener("visibilitychange", tick);
addEventListener("pageshow", tick);
