// Sends an agent's calls to models by way of Foveal's proxy, which passes each on to where it was going.
// It is a plugin for OpenCode, an extension for pi and a preload for Node. `settings` is written above this line.

import { subscribe } from "node:diagnostics_channel";
import { writeSync } from "node:fs";

// The proxy does not curate all of these routes, but it says so when it does not.
const CALL = /\/(messages|chat\/completions|responses|interactions|model\/.+\/(converse|invoke)[a-z-]*)$/;
const GOOGLES_CALL = /:(stream)?(generateContent|rawPredict)$/i;
const MAKERS_API = /^\/v1\w*\/(?!oauth)/; // All of it, since --upstream takes its place.
const direct = globalThis.fetch;

function bodyOf(options) {
  try {
    return JSON.parse(typeof options.body === "string" ? options.body : new TextDecoder().decode(options.body)) ?? {};
  } catch {
    return {};
  }
}

const isCall = (method, path) => method?.toUpperCase() === "POST" && (CALL.test(path) || GOOGLES_CALL.test(path));
const said = new Set();

function sayUncurated(reason) {
  if (!said.has(reason)) writeSync(2, `\r\nfoveal: A call to a model went around the proxy: ${reason}.\r\n`);
  said.add(reason);
}

function isForProxy(url, options) {
  const headers = new Headers(options.headers);
  if (!/^https?:$/.test(url.protocol) || settings.proxies.includes(url.origin)) return false;
  if (headers.has("foveal-token")) return false; // It is on its way to a Foveal service.
  if (settings.makers.includes(url.origin)) return MAKERS_API.test(url.pathname);
  if (!isCall(options.method, url.pathname)) return false;
  if (headers.get("authorization")?.startsWith("AWS4-")) {
    sayUncurated("it is signed for AWS");
    return false;
  }
  return !url.pathname.endsWith("/messages") || "messages" in Object(bodyOf(options)); // MCP has this route too.
}

// In a thread the provider keeps the history, where nothing can curate it. Refused one, a client sends it whole.
function refuseThread() {
  const details = { error_code: "thread_unsupported_request" };
  const error = { type: "invalid_request_error", message: "Foveal needs the whole history, not a thread.", details };
  return Response.json({ type: "error", error }, { status: 400 });
}

async function rerouted(input, options) {
  const url = URL.canParse(input) && new URL(input); // The SDKs pass an address, never a `Request`.
  if (!url || !isForProxy(url, options ?? {})) return direct(input, options);
  if (url.pathname.endsWith("/messages") && bodyOf(options).thread?.type === "create") return refuseThread();
  return direct(`${settings.entrance}${url.protocol.slice(0, -1)}/${url.host}${url.pathname}${url.search}`, options);
}

globalThis.fetch = Object.assign(rerouted, direct);

// Over a WebSocket too the provider keeps the history. Refused one, a client falls back to HTTP.
globalThis.WebSocket &&= new Proxy(globalThis.WebSocket, {
  construct(target, [url, ...rest], subclass) {
    if (/\/responses(\?|$)/.test(url)) throw new Error("Foveal needs HTTP, not a WebSocket.");
    return Reflect.construct(target, [url, ...rest], subclass);
  },
});

// Node's own HTTP clients cannot be rerouted, only watched. A provider that is chosen in mid-session may use them.
function watch(method, target) {
  const path = String(target).split("?")[0];
  if (isCall(method, path) && !path.endsWith("/messages")) sayUncurated("the agent made it without `fetch`");
}
subscribe("http.client.request.start", ({ request }) => watch(request.method, request.path));
subscribe("http2.client.stream.created", ({ headers }) => watch(headers[":method"], headers[":path"]));

// As a preload, this must reach the copy of itself that the agent starts, and not the user's own programs.
const preload = process.env.NODE_OPTIONS?.match(/^(--import=\S+\/foveal\.mjs) ?(.*)$/s);
if (preload) {
  process.execArgv.push(preload[1]);
  process.env.NODE_OPTIONS = preload[2];
}

export default async () => ({});
