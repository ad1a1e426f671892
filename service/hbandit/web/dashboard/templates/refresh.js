// Only the browser knows the address that a proxy gives the service. Relative links need its last slash.
const address = location.origin + location.pathname.replace(/\/?$/, "/");
if (!location.pathname.endsWith("/")) history.replaceState(null, "", address + location.search);

function addressSnippets(main) {
  const quoted = (url) => (/^[\w%:./-]+$/.test(url) ? url : `'${url.replaceAll("'", "%27")}'`);
  for (const code of main.querySelectorAll(".snippet code")) {
    const call = (_, route) => `curl ${quoted(address + route)}`;
    code.textContent = code.textContent.replace(/^curl \S+\/(\w+)'?/gm, call);
  }
  return main;
}

const connection = document.getElementById("connection");
let shown = addressSnippets(document.querySelector("main")).innerHTML;

async function refresh() {
  const started = performance.now();
  try {
    if (!document.hidden) await replaceMain();
  } catch {
    connection.textContent = "Offline, retrying";
    connection.className = "offline";
  }
  // A page that is slow to make is asked for less often.
  setTimeout(refresh, Math.min(Math.max(2000, 8 * (performance.now() - started)), 30000));
}

async function replaceMain() {
  // Not location.href: fetch refuses an address that holds a password.
  const answer = await fetch(address + location.search, { signal: AbortSignal.timeout(60000) });
  if (!answer.ok && answer.status !== 404) throw new Error(answer.statusText);
  const fresh = new DOMParser().parseFromString(await answer.text(), "text/html").querySelector("main");
  addressSnippets(fresh);
  connection.textContent = "Live";
  connection.className = "";
  if (fresh.innerHTML === shown || !getSelection().isCollapsed) return;
  shown = fresh.innerHTML;
  const focused = document.activeElement.id;
  const open = [...document.querySelectorAll("details[open]")].map((details) => details.id);
  document.querySelector("main").replaceWith(fresh);
  for (const id of open) document.getElementById(id)?.toggleAttribute("open", true);
  document.getElementById(focused)?.focus({ preventScroll: true });
}

document.addEventListener("click", async ({ target }) => {
  if (!target.matches("button.copy")) return;
  const code = target.closest(".snippet").querySelector("code");
  // Browsers have a clipboard only on https and localhost.
  if (!navigator.clipboard) return getSelection().selectAllChildren(code);
  await navigator.clipboard.writeText(code.textContent);
  target.textContent = "Copied";
  setTimeout(() => (target.textContent = "Copy"), 1500);
});

setTimeout(refresh, 2000);
