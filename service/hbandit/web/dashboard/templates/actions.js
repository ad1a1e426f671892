
// Each action ends in one request to the API. One that returns a text wants that read and confirmed first.
const utc = (text) => new Date(`${text}Z`);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const quoted = (arm) => `“${arm}”`;
const experiment = () => document.getElementById("heading").dataset;
const experimentPath = () => `experiments/${encodeURIComponent(experiment().name)}`;

// Commas, semicolons, tabs and lines part arms, except between double quotes.
function armsIn(text) {
  const found = text.matchAll(/\s*(?:"([^"]+)"\s*(?=[,;\t\n]|$)|([^,;\t\n]+))/g);
  return [...found].map(([, inQuotes, bare]) => inQuotes ?? bare.trim()).filter(Boolean);
}

function distinctArms(text) {
  const arms = armsIn(text);
  const seen = new Set();
  const repeated = arms.find((arm) => seen.size === seen.add(arm).size);
  if (repeated) throw new Error(`${quoted(repeated)} is there twice. Name each arm once.`);
  return arms.length ? arms : null;
}

const NO_ANSWER = "The service did not answer, so this may not have been done. It is safe to try again.";
const CAUSES = {
  unauthorized: "You have been signed out. Reload the page to sign in again.",
  unknown_experiment: "This experiment has been deleted.",
  experiment_exists: "Another experiment has that name.",
  too_old: "That stretch begins before the oldest decision that is still kept. Choose a later start.",
};
const SUBJECTS = { name: "The name", arms: "The list of arms", arm: "The arm", share: "The share", policy: "The policy" };

function inOwnersWords({ code, detail }) {
  const [, field, place, cause] = detail.match(/^(?:[\w.]*?(\w+)(\[\S*)?: )?(.*?)\.?$/s);
  const subject = /^(must|is) /.test(cause) ? (place ? "Each arm" : (SUBJECTS[field] ?? "It")) : "";
  return CAUSES[code] ?? `${subject} ${cause}.`.trim().replace(/^./, (first) => first.toUpperCase()).replaceAll("`", "");
}

async function send(method, path, body) {
  const headers = { "Content-Type": "application/json" };
  const answer = await fetch(address + path, { method, headers, body: JSON.stringify(body) }).catch(() => null);
  if (answer?.ok) return answer.status === 204 ? null : answer.json();
  const problem = await answer?.json().catch(() => null);
  throw new Error(problem?.detail && answer.status < 500 ? inOwnersWords(problem) : NO_ANSWER);
}

async function doubtsAbout(arms) {
  const unknown = await send("POST", "unknown-arms", { experiment: experiment().name, arms });
  const doubt = ({ arm, nearest }) => `${quoted(arm)} is not one of its known arms.${nearest ? ` Did you mean ${quoted(nearest)}?` : ""}`;
  return unknown.map(doubt).join(" ");
}

async function previewOf(stretch) {
  const { corrected, observations, mean, arms } = await send("POST", `${experimentPath()}/corrections/preview`, { void: stretch });
  if (!corrected) throw new Error(`There is nothing${stretch.arm ? ` of ${quoted(stretch.arm)}` : ""} to void in that stretch.`);
  const figure = (value) => value.toLocaleString("en", { maximumSignificantDigits: 4 });
  const byArm = Object.entries(arms).filter(([arm]) => arm).sort((one, other) => other[1] - one[1]).slice(0, 4);
  const most = byArm.map(([arm, count]) => `${count.toLocaleString("en")} of ${quoted(arm)}`).join(", ");
  const total = counted(Math.max(observations, experiment().observations), "observation");
  return [
    observations && `This removes ${observations.toLocaleString("en")} of the ${total}. Their mean payoff is ${figure(mean)}.`,
    most && `They include ${most}.`,
    corrected > observations && `${counted(corrected - observations, "choice")} that can still get feedback will never count.`,
    stretch.to > new Date() && "It ends now: what is decided later is not voided.",
  ].filter(Boolean).join(" ");
}

const actions = {
  async signIn({ key }) {
    await send("POST", "session", { key });
    location.reload();
  },
  async signOut() {
    await send("DELETE", "session").catch(() => {
      throw new Error("You are still signed in, because the service did not answer. Try again, or clear this site’s cookies.");
    });
    location.reload();
  },
  async create({ name, arms, policy, goal }) {
    await send("POST", "experiments", { name, arms: distinctArms(arms), policy: { name: policy }, goal });
    location.assign(`${address}?experiment=${encodeURIComponent(name)}`);
  },
  async change({ change }) {
    await send("PATCH", experimentPath(), JSON.parse(change));
  },
  async control({ percent, arm, sure }, fields) {
    const control = percent ? { share: Number((percent / 100).toPrecision(12)) } : {};
    if (fields.arm?.value !== fields.arm?.defaultValue) {
      const arms = distinctArms(arm);
      const doubts = arms && !sure && (await doubtsAbout(arms));
      if (doubts) return doubts;
      control.arm = arms?.length === 1 ? arms[0] : arms;
    }
    await send("PATCH", experimentPath(), { control });
  },
  async void({ from, to, arm, sure }) {
    const stretch = { from: utc(from), to: utc(to), arm: arm?.trim() || null };
    if (stretch.from >= stretch.to) throw new Error("The stretch must end after it begins.");
    if (!sure) return previewOf(stretch);
    await send("POST", `${experimentPath()}/corrections`, { void: stretch });
  },
};

function askFirst(form, question) {
  const asked = form.querySelector("fieldset");
  if (!asked) return;
  asked.disabled = asked.hidden = !question;
  asked.querySelector("p").textContent = question;
  asked.querySelector("input").checked = false;
}

// Says how the form's fields are read, while they are typed.
function echo(form) {
  const { from, to } = form.elements;
  const arms = armsIn(form.querySelector("[data-arms]")?.value ?? "");
  const local = (field) => utc(field.value).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  let text = "";
  if (from?.value && to.value) text = `On your own clock: ${local(from)} until ${local(to)}.`;
  if (arms.length) text = `${counted(arms.length, "arm")}: ${arms.slice(0, 8).map(quoted).join(", ")}${arms.length > 8 ? ", …" : "."}`;
  for (const output of form.querySelectorAll("output")) output.value = text;
  askFirst(form, "");
  form.querySelector(".error").textContent = "";
}

// An action changes what the dialogs ask for, and an open one is never refreshed. So the next one waits.
let upToDate;

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  if (!form.dataset.action) return;
  const values = () => Object.fromEntries(new FormData(form));
  const [button, alert, sent] = [form.querySelector("button:not([type])"), form.querySelector(".error"), values()];
  button.disabled = true;
  alert.textContent = "";
  try {
    const question = await actions[form.dataset.action](sent, form.elements);
    const dialog = form.closest("dialog");
    // A question about other values than the form now has must not be confirmed.
    if (question) return JSON.stringify(sent) === JSON.stringify(values()) && askFirst(form, question);
    dialog?.close();
    if (dialog) upToDate = refreshNow();
  } catch (error) {
    alert.textContent = error.message;
  } finally {
    button.disabled = false;
  }
});

document.addEventListener("click", async ({ target }) => {
  document.querySelector("nav .error")?.replaceChildren();
  if (target.matches("[data-close], [data-open]")) target.closest("dialog")?.close();
  const given = { ...target.dataset };
  if (!given.open) return;
  await upToDate;
  if (document.querySelector("dialog[open]")) return;
  const dialog = document.getElementById(given.open);
  const form = dialog.querySelector("form");
  form.reset();
  for (const part of form.querySelectorAll("[data-from]")) part[part.name ? "value" : "textContent"] = given[part.dataset.from];
  echo(form);
  dialog.showModal();
});

document.addEventListener("input", ({ target }) => {
  if (target.closest("dialog") && target.name !== "sure") echo(target.form);
});
