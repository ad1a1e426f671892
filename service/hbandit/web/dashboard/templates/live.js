// Only the browser knows the address that a proxy gives the service. Relative links need its last slash.
const address = location.origin + location.pathname.replace(/(\/session|\/)?$/, "/");
history.replaceState(null, "", address + location.search + location.hash);

function addressSnippets(main) {
  const forShell = (url) => (/^[\w%:./-]+$/.test(url) ? url : `'${url.replaceAll("'", "%27")}'`);
  for (const code of main.querySelectorAll(".snippet code")) {
    const call = (_, comment, route) => `${comment}curl ${forShell(address + route)}`;
    code.textContent = code.textContent.replace(/^(# |)curl \S+\/(\w+)'?/gm, call);
  }
  return main;
}

// Changes only what differs, so that focus, typing, scrolling and open dialogs survive a refresh.
function update(shown, fresh) {
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    if (shown.data !== fresh.data) shown.data = fresh.data;
    return;
  }
  if (shown.matches("dialog[open], .finder")) return;
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" || shown.getAttribute(name) === fresh.getAttribute(name)) continue;
    if (fresh.hasAttribute(name)) shown.setAttribute(name, fresh.getAttribute(name));
    else shown.removeAttribute(name);
  }
  const unused = new Set(shown.childNodes);
  const wanted = [...fresh.childNodes].map((child) => {
    const same = [...unused].find((old) => old.nodeName === child.nodeName && old.id === child.id);
    if (!same) return child;
    unused.delete(same);
    update(same, child);
    return same;
  });
  for (const old of unused) old.remove();
  // Moving a node would take its focus, so the text between nodes is what gives way.
  wanted.forEach((child, place) => {
    while (shown.childNodes[place] !== child && shown.childNodes[place]?.nodeType === Node.TEXT_NODE) {
      shown.childNodes[place].remove();
    }
    if (shown.childNodes[place] !== child) shown.insertBefore(child, shown.childNodes[place] ?? null);
  });
}

const main = addressSnippets(document.querySelector("main"));
const connection = document.getElementById("connection");
let timer, request;
let offline = false;

const paused = () => !getSelection().isCollapsed;

function showStatus() {
  connection.textContent = offline ? "Offline, retrying" : paused() ? "Paused" : "Live";
  connection.className = offline ? "offline" : paused() ? "paused" : "";
}

async function refresh() {
  clearTimeout(timer);
  request?.abort();
  const own = (request = new AbortController());
  const started = performance.now();
  const deadline = setTimeout(() => own.abort(), 60000);
  try {
    if (!document.hidden && !paused()) await load(own.signal);
  } catch {
    if (own !== request) return;
    offline = true;
  } finally {
    clearTimeout(deadline);
  }
  showStatus();
  // A page that is slow to make is asked for less often.
  timer = setTimeout(refresh, Math.min(Math.max(2000, 8 * (performance.now() - started)), 30000));
}

async function load(signal) {
  // Not location.href: fetch refuses an address that holds a password.
  const answer = await fetch(address + location.search, { signal, headers: { Accept: "text/html" } });
  if (answer.status === 401) return location.reload();
  if (!answer.ok && answer.status !== 404) throw new Error(answer.statusText);
  const fresh = new DOMParser().parseFromString(await answer.text(), "text/html").querySelector("main");
  update(main, addressSnippets(fresh));
  offline = false;
}

function refreshNow() {
  if (paused()) getSelection().removeAllRanges();
  return refresh();
}

function show(query) {
  history.replaceState(null, "", address + query);
  return refreshNow();
}

document.addEventListener("input", ({ target }) => {
  if (!target.closest(".finder")) return;
  const query = new URLSearchParams(location.search);
  query.set(target.name, target.value);
  query.delete("page");
  clearTimeout(timer);
  timer = setTimeout(() => show(`?${query}`), 200);
});

document.addEventListener("click", async (event) => {
  const { target } = event;
  if (target.matches("a[data-in-place][href]") && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    const table = target.closest(".pager")?.parentElement;
    await show(target.getAttribute("href"));
    if (table?.getBoundingClientRect().top < 0) table.scrollIntoView();
  } else if (target.matches("button.copy")) {
    const code = target.closest(".snippet").querySelector("code");
    // Browsers have a clipboard only on https and localhost.
    if (!navigator.clipboard) return getSelection().selectAllChildren(code);
    await navigator.clipboard.writeText(code.textContent);
    target.textContent = "Copied";
  }
});

document.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  const readouts = [...(event.target.closest(".chart")?.querySelectorAll(".readout") ?? [])];
  if (!step || !readouts.length) return;
  event.preventDefault();
  const place = readouts.indexOf(event.target);
  readouts[place < 0 ? readouts.length - 1 : place + step]?.focus();
});

if (connection) {
  document.addEventListener("selectionchange", showStatus);
  document.addEventListener("visibilitychange", refresh);
  timer = setTimeout(refresh, 2000);
}
