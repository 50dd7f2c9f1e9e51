// Fills the page from the proxy's state, in place. What a conversation holds is only ever set as text.

const POLL = 300; // Milliseconds.
const LISTS = ["rows", "pins", "summaries", "recalls", "failures"];
const AWAY = "The proxy has stopped. This page will reconnect if it starts again at this address.";
const EXPIRED = "This link's token is not the proxy's. `foveal status --link` prints the link.";
const NOT_BACK = "The proxy has restarted, and will show this conversation again at its next call.";
const GONE = "This conversation is no longer on the page. Choose another.";
const byId = (id) => document.getElementById(id);
const compact = new Intl.NumberFormat("en", { notation: "compact" });
const drawn = new Map();
const drafts = new Map(); // What has been typed for each of the other conversations.
let token = new URLSearchParams(location.search).get("token") ?? "";
let chosen = JSON.parse(sessionStorage.chosen ?? "{}"); // A conversation, and the proxy's run that last showed it.
let chosenCut = ""; // Or the one in use.
let state = null;
let has = "";
let asked = 0;
let connection = "";

function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

function shape(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

// Left alone while its value is the same, so that a selection survives the next call.
function fill(id, value, children = (text) => (text ? [text] : [])) {
  const key = JSON.stringify(value);
  if (drawn.get(id) === key) return;
  drawn.set(id, key);
  byId(id).replaceChildren(...children(value));
}

function isInUse(element) {
  const selection = getSelection();
  const isSelected = !selection.isCollapsed && selection.containsNode(element, true);
  return isSelected || element.matches(":focus-within, :has([open])");
}

// Adds and removes children around those that stay, and one that the reader is using stays regardless.
// `changing` gives the one part of a child whose text may change, and that text.
function update(parent, items, create, changing) {
  const old = new Map([...parent.children].map((child) => [child.dataset.id, child]));
  const wanted = new Set(items.map((item) => item.id));
  for (const [id, child] of old) {
    child.classList.toggle("gone", !wanted.has(id));
    if (!wanted.has(id) && !isInUse(child)) child.remove();
  }
  let next = parent.firstElementChild;
  for (const item of items) {
    while (next?.classList.contains("gone")) next = next.nextElementSibling;
    const child = old.get(item.id) ?? create(item);
    child.dataset.id = item.id;
    const [part, text] = changing(child, item);
    if (part.textContent !== text) part.textContent = text;
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

function menu(id, options, selected) {
  const element = byId(id);
  update(element, options, ({ id }) => new Option("", id), (option, { name }) => [option, name]);
  if (element.value !== selected) element.value = selected;
  element.hidden = !options.length;
}

// A list follows its newest rows only while it is at its end and the reader is elsewhere.
function list(id, rows) {
  const element = byId(id);
  const isAtEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 2;
  const follows = !element.firstChild || (isAtEnd && !isInUse(element) && !element.matches(":hover"));
  update(element, rows, row, (item, { size = "" }) => [item.querySelector(".size"), size]);
  if (follows) element.scrollTop = element.scrollHeight;
}

function row({ id, kind = "", label, text, order: what }) {
  const parts = [make("span", "soft kind", kind), make("span", "label", label), make("span", "soft size")];
  const whole = make("pre", "", text ?? "");
  const details = make("details", "", make("summary", "", ...parts), whole);
  details.ontoggle = async () => {
    if (!details.open || text !== undefined) return;
    const reply = await request("text", { conversation: settled(), row: id });
    whole.textContent = reply?.ok ? (text = await reply.text()) : await complaint(reply);
  };
  if (!what) return make("li", "", details);
  const button = make("button", "", "unpin" in what ? "Drop" : "Pin");
  button.onclick = (event) => {
    if (event.detail > 1) return; // By a double click's second half, another row may have moved here.
    if ("unpin" in what) byId("pin-text").focus({ preventScroll: true });
    order(what);
  };
  return make("li", "", details, button);
}

function tick(className, side, share, label) {
  const element = make("div", className, make("span", "", label));
  element.style[side] = `${100 * share}%`;
  return element;
}

function roundStep(span, most) {
  const size = 10 ** Math.max(0, Math.floor(Math.log10(span / most)));
  return [1, 2, 5, 10].map((each) => each * size).find((step) => span / step <= most);
}

function plot([points, budget]) {
  if (!points.length) return [];
  const first = points[0][0];
  const span = Math.max(points.at(-1)[0] - first, 1);
  const top = 1.05 * Math.max(1, budget, ...points.flatMap(([, tokens, whole]) => [tokens, whole]));
  const at = (call, tokens) => `${(100 * (call - first)) / span},${100 - (100 * tokens) / top}`;
  const line = (column) => points.map((point) => at(point[0], point[column])).join(" ");
  const dots = (some) => some.map(([call, tokens]) => `M${at(call, tokens)}h0`).join("");
  const svg = shape("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" });
  svg.append(
    shape("polygon", { class: "band in-view", points: `${at(first, 0)} ${line(1)} ${at(points.at(-1)[0], 0)}` }),
    shape("polyline", { class: "budget", points: budget ? `${at(first, budget)} ${at(first + span, budget)}` : "" }),
    shape("polyline", { class: "whole", points: line(2) }),
    shape("polyline", { class: "in-view", points: line(1) }),
    shape("path", { class: "dots in-view", d: dots(points.slice(-1)) }),
    shape("path", { class: "dots cut", d: dots(points.filter((point) => point[3])) }),
    shape("path", { class: "dots warn", d: dots(points.filter((point) => point[4])) }),
  );
  const ticks = [];
  for (let tokens = 0; tokens <= top; tokens += roundStep(top, 5)) {
    ticks.push(tick("y", "bottom", tokens / top, compact.format(tokens).toLowerCase()));
  }
  for (const [call] of points.filter(([call]) => call % roundStep(span, 8) === 0)) {
    ticks.push(tick("x", "left", (call - first) / span, call));
  }
  return [...ticks, svg];
}

function figure([name, value, remark, tone]) {
  return make("div", "", make("dt", "", name), make("dd", "", make("strong", "", value), make("span", tone, remark)));
}

function drawCut({ cuts, cut }) {
  menu("cuts", cuts, cut?.id ?? "");
  byId("cut").hidden = !cut;
  byId("no-cut").hidden = Boolean(cut);
  fill("left-heading", cut?.heading);
  fill("ledger-heading", cut?.title);
  fill("ledger", cut?.ledger);
  list("left", cut?.left ?? []);
}

function drawConversation(shown) {
  for (const part of document.querySelectorAll("[data-shown]")) part.hidden = false;
  document.body.classList.toggle("unsteerable", !shown.steerable);
  fill("cut-now", shown.wants_a_cut ? "Cuts on the next call" : "Cut now");
  byId("cut-now").ariaDisabled = shown.wants_a_cut;
  fill("failure", shown.failure);
  fill("note", shown.note);
  fill("figures", shown.figures, (all) => all.map(figure));
  fill("plot", [shown.points, shown.budget], plot);
  drawCut(shown);
  for (const id of LISTS) list(id, shown[id]);
}

function clear() {
  for (const id of [...LISTS, "left"]) byId(id).replaceChildren();
  for (const id of ["failure", "note", "ledger"]) fill(id, "");
}

function draw() {
  const { shown, conversations } = state;
  const isAwaited = !shown && chosen.run && chosen.run !== state.run;
  const isEmpty = !conversations.length && !isAwaited;
  if (isEmpty) {
    remember({});
    byId("pin-text").value = "";
  }
  if (!shown || shown.in_use === chosenCut) chosenCut = "";
  // Until a conversation that matters has called, the page shows whatever has, such as a client's request for a title.
  if (shown && (shown.matters || chosen.run)) stay();
  fill("verdict", state.verdict);
  fill("assumptions", state.assumptions);
  fill("warnings", state.warnings, (lines) => lines.map((line) => make("li", "", line)));
  byId("empty").hidden = Boolean(conversations.length || (isAwaited && byId("rows").firstChild));
  byId("chooser").hidden = isEmpty;
  const absent = shown ? [] : [{ id: "", name: isAwaited ? "Waiting for its next call" : "Gone" }];
  menu("conversations", [...absent, ...conversations], shown?.id ?? "");
  if (shown) return drawConversation(shown);
  if (!isAwaited) {
    clear();
    for (const part of document.querySelectorAll("[data-shown]")) part.hidden = true;
  }
  fill("note", isAwaited ? NOT_BACK : GONE);
}

function remember(choice) {
  if (choice.run !== chosen.run || choice.conversation !== chosen.conversation) fill("trouble", connection);
  chosen = choice;
  sessionStorage.chosen = JSON.stringify(chosen);
}

function stay() {
  remember({ run: state.run, conversation: state.shown.id });
}

// Whatever the user does with a conversation chooses it.
function settled() {
  if (!chosen.run) stay();
  return chosen.conversation;
}

function choose(conversation) {
  const field = byId("pin-text");
  drafts.set(chosen.conversation, field.value);
  field.value = drafts.get(conversation) ?? "";
  remember({ run: state.run, conversation });
  clear();
  chooseCut("");
}

function chooseCut(id) {
  chosenCut = id;
  has = "";
  byId("left").replaceChildren();
  refresh();
}

function request(route, query, options) {
  return fetch(`${location.pathname}/${route}?${new URLSearchParams({ token, ...query })}`, options).catch(() => null);
}

async function complaint(reply) {
  return reply ? (await reply.json()).error.message : AWAY;
}

async function order(what) {
  const body = JSON.stringify({ conversation: settled(), ...what });
  const reply = await request("order", {}, { method: "POST", body });
  fill("trouble", reply?.ok ? "" : await complaint(reply));
  refresh();
  return reply?.ok;
}

// The token of the run that now answers, from the key that an earlier one gave this tab. `routes.py` says why.
async function renew(run) {
  if (!(sessionStorage.reconnectionKey && run && crypto.subtle)) return false;
  const bytes = (text) => new TextEncoder().encode(text);
  const hmac = { name: "HMAC", hash: "SHA-256" };
  const key = await crypto.subtle.importKey("raw", bytes(sessionStorage.reconnectionKey), hmac, false, ["sign"]);
  const digest = new Uint8Array(await crypto.subtle.sign(hmac, key, bytes(run)), 0, 16);
  const before = token;
  token = [...digest].map((byte) => byte.toString(16).padStart(2, "0")).join("");
  history.replaceState(null, "", `?token=${token}`);
  return token !== before;
}

async function refresh() {
  const turn = ++asked;
  const isReading = state?.shown && state.shown.id === chosen.conversation && isInUse(byId("cut"));
  const cut = chosenCut || (isReading && state.shown.cut?.id) || "";
  const reply = await request("state", { ...chosen, cut, has });
  const news = reply?.status === 200 && (await reply.json().catch(() => null));
  if (turn !== asked) return; // The choice may have changed since.
  if (reply?.status === 401 && (await renew(reply.headers.get("Foveal-Run")))) return;
  const trouble = reply?.ok ? "" : reply?.status === 401 ? EXPIRED : AWAY;
  if (trouble !== connection) fill("trouble", (connection = trouble));
  if (!news) return;
  state = news;
  has = state.version;
  sessionStorage.reconnectionKey = state.key;
  draw();
}

async function poll() {
  await refresh().finally(() => setTimeout(poll, connection ? 3 * POLL : POLL));
}

fill("addresses", `ANTHROPIC_BASE_URL=${location.origin}\nOPENAI_BASE_URL=${location.origin}/v1`);
byId("conversations").onchange = (event) => event.target.value && choose(event.target.value);
byId("cuts").onchange = (event) => chooseCut(event.target.value);
byId("cut-now").onclick = () => order({ cut: true });
byId("pin-text").onfocus = settled;
byId("pin").onclick = async () => {
  const field = byId("pin-text");
  const pin = field.value;
  if (pin.trim() && (await order({ pin })) && field.value === pin) field.value = "";
};
poll();
