// The stacked window and the call inspector. Text from the log only ever becomes text nodes.
const data = JSON.parse(document.getElementById("data").textContent);
const $ = (id) => document.getElementById(id);
const BUCKETS = Object.keys(data.names);
const PAGE = 40;
const SHADES = 3;
const CUTS = { compaction: "Cut: the history was compacted before this call.", cleared: "Cut: part of the history was cleared." };
const IS_OVERVIEW = Boolean($("logs"));

const whole = new Intl.NumberFormat("en").format;
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const compact = (number) => short(number).replace("K", "k");
const percent = (share) =>
  share > 0 && share <= 0.005 ? "<1%" : share >= 0.995 && share < 1 ? ">99%" : `${Math.round(100 * share)}%`;
const money = (dollars) => `$${dollars >= 0.1 ? dollars.toFixed(2) : dollars.toPrecision(2)}`;

let log = null; // The one that is open.
let calls = []; // Those of the agent on the chart.
let position = 0;
let shaded = []; // The tools whose results have a shade of their own.

function element(tag, className, style, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  Object.assign(made.style, style);
  made.append(...children);
  return made;
}

const span = (className, ...children) => element("span", className, {}, ...children);
const swatch = (colour) => element("i", "swatch", { background: `var(--${colour})` });
const shade = (tool) => `results-${shaded.includes(tool) ? shaded.indexOf(tool) : "other"}`;
const resultsOf = (call, tool) => (Object.hasOwn(call.results_by_tool, tool) ? call.results_by_tool[tool] : 0);
const otherResults = (call) => shaded.reduce((rest, tool) => rest - resultsOf(call, tool), call.buckets.results ?? 0);
const numbered = (number) => log.calls.find((call) => call.number === number);
const across = (at) => `${(100 * at) / calls.length}%`;

function fill(id, children) {
  const fragment = document.createDocumentFragment();
  for (const child of children) fragment.append(child);
  $(id).replaceChildren(fragment);
}

function roundStep(range, most) {
  const power = 10 ** Math.floor(Math.log10(Math.max(1, range / most)));
  return power * [1, 2, 5, 10].find((factor) => power * factor * most >= range);
}

function drawChart() {
  const peak = calls.reduce((most, call) => Math.max(most, call.input_tokens), 1);
  const limit = calls.at(-1).window;
  const showsLimit = limit >= peak && limit < 1.7 * peak;
  const top = showsLimit ? limit : 1.06 * peak;
  const down = (tokens) => `${100 - (100 * tokens) / top}%`;

  const axes = [];
  for (let tokens = 0; tokens <= top; tokens += roundStep(top, 5)) {
    axes.push(element("span", "y", { top: down(tokens) }, span("", compact(tokens))));
  }
  const step = roundStep(calls.length, innerWidth < 600 ? 4 : 10);
  for (let at = 0; at < calls.length; at++) {
    if (!at || (at + 1) % step === 0) axes.push(element("span", "x", { left: across(at + 0.5) }, whole(calls[at].number)));
  }
  fill("axes", axes);

  const marks = showsLimit ? [element("span", "limit", { top: "0" }, "The model's window")] : [];
  const found = new Set(log.found);
  calls.forEach((call, at) => {
    if (call.cut) marks.push(element("i", "cut", { left: across(at) }));
    if (call.cache_break) marks.push(element("i", "break", { left: across(at + 0.5), top: down(call.input_tokens) }));
    if (found.has(call.number)) marks.push(element("i", "found", { left: across(at), width: across(1) }));
  });
  fill("marks", marks);

  shaded = largestTools();
  const present = BUCKETS.flatMap(layersOf).filter((layer) => calls.some(layer.size));
  drawAreas(present, top);
  const key = (mark, name) => element("li", "", {}, mark, name);
  const marked = Object.entries({ cut: "Cut", break: "Cache break", found: "Text in view" });
  fill("legend", [
    ...present.map(({ colour, name }) => key(swatch(colour), colour === "results-0" ? `Results: ${name}` : name)),
    ...marked.filter(([kind]) => $("marks").querySelector(`.${kind}`)).map(([kind, name]) => key(span(`swatch ${kind}`), name)),
  ]);
}

function largestTools() {
  const totals = new Map();
  for (const call of calls) {
    for (const [tool, tokens] of Object.entries(call.results_by_tool)) totals.set(tool, (totals.get(tool) ?? 0) + tokens);
  }
  return [...totals.keys()].sort((a, b) => totals.get(b) - totals.get(a)).slice(0, SHADES);
}

function layersOf(bucket) {
  if (bucket !== "results") return [{ name: data.names[bucket], colour: bucket, size: (call) => call.buckets[bucket] ?? 0 }];
  const own = shaded.map((tool) => ({ name: tool, colour: shade(tool), size: (call) => resultsOf(call, tool) }));
  return [...own, { name: "other tools", colour: "results-other", size: otherResults }];
}

function drawAreas(layers, top) {
  // Each layer runs down to the axis and the taller go behind, so no seam shows between them.
  const heights = calls.map(() => 0);
  const paths = layers.map(({ colour, size }) => {
    const steps = calls.map((call, at) => `V${(1000 - (1000 * (heights[at] += size(call))) / top).toFixed(1)}h1`);
    const path = document.createElementNS($("areas").namespaceURI, "path");
    path.setAttribute("d", `M0,1000${steps.join("")}V1000z`);
    path.style.fill = `var(--${colour})`;
    return path;
  });
  $("areas").setAttribute("viewBox", `0 0 ${calls.length} 1000`);
  fill("areas", paths.reverse());
}

function showCall(number) {
  const call = numbered(number) ?? numbered(log.start);
  if (!calls.includes(call)) {
    calls = log.calls.filter((each) => each.agent === call.agent);
    $("agent").value = call.agent;
    drawChart();
  }
  select(calls.indexOf(call));
}

function select(at) {
  position = Math.max(0, Math.min(calls.length - 1, at));
  const call = calls[position];
  $("cursor").style.left = across(position + 0.5);
  $("call").textContent = `Call ${whole(call.number)}`;
  $("largest").hidden = call.number !== log.start;
  Object.assign($("chart"), {
    ariaValueMin: calls[0].number,
    ariaValueMax: calls.at(-1).number,
    ariaValueNow: call.number,
    ariaValueText: `Call ${call.number}, ${whole(call.input_tokens)} tokens`,
  });
  const about = call.estimated ? "≈" : "";
  const facts = [
    call.model,
    "dollars" in call && about + money(call.dollars) + (call.too_low ? "+" : ""),
    !call.estimated && `${percent(call.cache_read_tokens / (call.input_tokens || 1))} from cache`,
    `${about}${whole(call.output_tokens)} out`,
  ];
  $("facts").textContent = facts.filter(Boolean).join(" · ");
  const cut = call.cut === "cleared" && call.curation?.reason ? `Cut by Foveal: ${call.curation.reason}.` : CUTS[call.cut];
  $("events").textContent = [cut, call.cache_break && `Cache break: ${call.cache_break}.`].filter(Boolean).join(" ");
  fill("buckets", bucketRows(call));
  showCuration(call.curation);
  $("listing").hidden = !log.histories[call.history].length;
  $("cleared").hidden = $("listing").hidden || !call.cleared_tokens;
  $("cleared").textContent = `About ${compact(call.cleared_tokens)} tokens of this list had been cleared and were not sent. The log does not say which.`;
  listItems(PAGE);
  $("contents").scrollTop = 0;
}

function showCuration(done) {
  $("curated").hidden = !done;
  if (!done) return;
  $("doing").textContent = done.observed ? "What Foveal would have done" : "What Foveal did";
  const lines = {
    "In view": done.tokens && `≈${whole(done.tokens)} of ≈${whole(done.original_tokens)} tokens, for a budget of ${whole(done.budget)}`,
    Cut: done.reason,
    "Shortened parts": done.shaped && whole(done.shaped),
    "Brought back": done.brought_back && `≈${whole(done.brought_back)} tokens`,
    "Recalls in the reply": done.recalls && whole(done.recalls),
    "Hidden round": done.hidden && "It gave the model the results of Foveal's own tools",
  };
  const row = ([label, text]) => element("tr", "", {}, element("th", "", {}, label), element("td", "soft", {}, text));
  fill("curation", Object.entries(lines).filter(([, text]) => text).map(row));
}

function* bucketRows(call) {
  const row = (className, name, figure, share = "") =>
    element("tr", className, {}, element("th", "words", {}, ...name), element("td", "", {}, figure), element("td", "soft", {}, share));
  const part = (className, name, tokens) =>
    row(className, name, (call.buckets_exact ? "" : "≈") + whole(tokens), percent(tokens / call.input_tokens));
  for (const bucket of BUCKETS.filter((each) => call.buckets[each]).reverse()) {
    yield part("", [swatch(bucket), data.names[bucket]], call.buckets[bucket]);
    if (bucket !== "results") continue;
    for (const { name, colour, size } of layersOf(bucket)) {
      if (size(call)) yield part("part", [swatch(colour), name], size(call));
    }
  }
  const about = call.estimated && !call.buckets_exact ? "≈" : "";
  yield row("total", [call.estimated ? "Input" : "Input, as reported"], about + whole(call.input_tokens));
  if (call.window) yield row("soft", [`Free, of ${compact(call.window)}`], about + whole(call.free_tokens));
}

function listItems(count) {
  const { history, number } = calls[position];
  const kind = $("kind").value;
  const items = log.histories[history].filter(
    ([bucket, , , first, last]) => first <= number && number <= last && (!kind || bucket === kind),
  );
  if ($("order").value === "largest") items.sort((a, b) => b[2] - a[2]);
  if ($("order").value === "newest") items.reverse();
  fill("items", items.slice(0, count).map(itemRow));
  $("more").hidden = items.length <= count;
  $("more").textContent = `Show more of the ${whole(items.length)}`;
}

function itemRow([bucket, tool, tokens, , , since, subject, textIndex]) {
  const text = data.texts[textIndex];
  const head = [swatch(bucket === "results" ? shade(tool) : bucket), span("label", tool || data.names[bucket].split(",")[0]), element("code", "", {}, subject || text.slice(0, 160))];
  const row = element("details", "", {}, element("summary", "", {}, ...head, span("size", `≈${whole(tokens)}`)));
  const open = () => {
    row.append(element("p", "note", {}, `${data.names[bucket]}, ${calls[position].cleared_tokens ? "first sent on" : "in view since"} call ${whole(since)}`));
    if (text) row.append(element("pre", "", {}, text));
  };
  row.addEventListener("toggle", open, { once: true });
  return row;
}

function pointedAt(event) {
  const { left, width } = $("chart").getBoundingClientRect();
  return Math.max(0, Math.min(calls.length - 1, Math.floor(((event.clientX - left) / width) * calls.length)));
}

$("chart").addEventListener("pointerdown", (event) => select(pointedAt(event)));
$("chart").addEventListener("pointerleave", () => ($("hover").hidden = true));
$("chart").addEventListener("pointermove", (event) => {
  const at = pointedAt(event);
  Object.assign($("hover"), { hidden: false, textContent: `Call ${whole(calls[at].number)} · ${compact(calls[at].input_tokens)}` });
  Object.assign($("hover").style, { left: across(at + 0.5), translate: `-${across(at + 0.5)}` });
  if (event.buttons && at !== position) select(at);
});
$("chart").addEventListener("keydown", (event) => {
  const leap = Math.ceil(calls.length / 10);
  const moves = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, PageDown: -leap, PageUp: leap, Home: -Infinity, End: Infinity };
  if (!(event.key in moves) || event.altKey || event.metaKey) return;
  event.preventDefault();
  select(position + moves[event.key]);
});
$("earlier").addEventListener("click", () => select(position - 1));
$("later").addEventListener("click", () => select(position + 1));
for (const id of ["kind", "order"]) $(id).addEventListener("change", () => listItems(PAGE));
$("more").addEventListener("click", () => {
  const shown = $("items").children.length;
  listItems(2 * shown);
  $("items").children[shown].firstChild.focus();
});
$("agent").addEventListener("change", () => showCall(log.calls.findLast((call) => call.agent === $("agent").value).number));

// The address names what is shown, as #call-20 or #log-3-call-20, so that a reload or a link comes back to it.
function follow() {
  const [, index, number] = location.hash.match(/^#(?:log-(\d+)-?)?(?:call-(\d+))?$/) ?? [];
  const wanted = data.logs[IS_OVERVIEW ? index - 1 : 0];
  if (!wanted) return;
  if (wanted !== log) openLog(wanted);
  showCall(Number(number));
  if (!index && !number) return;
  $("window").scrollIntoView();
  $("chart").focus({ preventScroll: true });
}

function openLog(wanted) {
  log = wanted;
  $("window").hidden = false;
  for (const title of document.querySelectorAll(".opened")) title.hidden = data.logs[title.dataset.log - 1] !== log;
  const agents = new Set([numbered(log.start).agent, ...log.calls.map((call) => call.agent)]);
  fill("agent", [...agents].map((agent) => new Option(agent ? `Sub-agent ${agent}` : "Main agent", agent)));
  $("agent").hidden = agents.size < 2;
}

function remember() {
  const place = `#${IS_OVERVIEW ? `log-${data.logs.indexOf(log) + 1}-` : ""}call-${calls[position].number}`;
  if (place !== location.hash) history.replaceState(null, "", place);
}

// Only when a gesture ends: browsers limit how often the address may change.
for (const [id, event] of [["chart", "pointerup"], ["chart", "keyup"], ["earlier", "click"], ["later", "click"], ["agent", "change"]]) {
  $(id).addEventListener(event, ({ key }) => key === "Tab" || remember());
}
addEventListener("hashchange", follow);
// A link to the address that is already shown changes nothing, and should still scroll there.
addEventListener("click", (event) => event.target.closest("a")?.hash === location.hash && follow());
follow();
