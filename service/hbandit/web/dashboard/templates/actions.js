
// Each action is one request to the API, made when its form is confirmed.
const lines = (text) => text.split("\n").map((line) => line.trim()).filter(Boolean);
const utc = (text) => new Date(`${text}Z`);
const experimentPath = () => document.getElementById("heading").dataset.path;

async function send(method, path, body) {
  const headers = { "Content-Type": "application/json" };
  const answer = await fetch(address + path, { method, headers, body: JSON.stringify(body) }).catch(() => null);
  if (answer?.ok) return answer.status === 204 ? null : answer.json();
  const problem = await answer?.json().catch(() => null);
  throw new Error(problem?.detail ?? "The service did not answer, so this may not have been done. It is safe to try again.");
}

async function correct(body) {
  const { corrected } = await send("POST", `${experimentPath()}/corrections`, body);
  if (!corrected) throw new Error("There was nothing there to void.");
}

const actions = {
  async signIn({ key }) {
    await send("POST", "session", { key });
    location.reload();
  },
  async signOut() {
    await send("DELETE", "session");
    location.reload();
  },
  async create({ name, arms, policy, goal }) {
    await send("POST", "experiments", { name, arms: arms.trim() ? lines(arms) : null, policy: { name: policy }, goal });
    location.assign(`${address}?experiment=${encodeURIComponent(name)}`);
  },
  status: ({ status }) => send("PATCH", experimentPath(), { status }),
  remedy: ({ change }) => send("PATCH", experimentPath(), JSON.parse(change)),
  share({ percent, arm }) {
    const arms = arm && lines(arm);
    return send("PATCH", experimentPath(), { control: { share: percent / 100, arm: arms?.length === 1 ? arms[0] : arms } });
  },
  void: ({ from, to, arm }) => correct({ void: { from: utc(from), to: utc(to), arm: arm?.trim() || null } }),
  voidTrial: ({ decision_id }) => correct({ payoffs: [{ decision_id, payoff: null }] }),
};

function describeStretch({ elements: { from, to } }) {
  const local = (field) => utc(field.value).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const text = from.value && to.value ? `On your own clock: ${local(from)} until ${local(to)}.` : "";
  from.form.querySelector("output").value = text;
}

// An action changes what the dialogs ask for, and an open one is never refreshed. So the next one waits.
let upToDate;

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  if (!form.dataset.action) return;
  const button = form.querySelector("button:not([type])");
  button.disabled = true;
  try {
    await actions[form.dataset.action](Object.fromEntries(new FormData(form)));
    const dialog = form.closest("dialog");
    dialog?.close();
    if (dialog) upToDate = refreshNow();
  } catch (error) {
    const alert = form.querySelector(".error");
    if (alert) alert.textContent = error.message.replaceAll("`", "");
  } finally {
    button.disabled = false;
  }
});

document.addEventListener("click", async ({ target }) => {
  if (target.matches("[data-close]")) target.closest("dialog").close();
  if (!target.dataset.open) return;
  const dialog = document.getElementById(target.dataset.open);
  await upToDate;
  if (document.querySelector("dialog[open]")) return;
  dialog.querySelector("form").reset();
  dialog.querySelector(".error").textContent = "";
  dialog.showModal();
});

document.addEventListener("input", ({ target }) => {
  if (target.form?.dataset.action === "void") describeStretch(target.form);
});
