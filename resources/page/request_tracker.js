// Tracks fetch and XMLHttpRequest calls, and lists those that an action caused and that are pending or have failed.

const MAX_UNFINISHED_READS = 100;
const MAX_ERROR_BODY_LENGTH = 5000;

let readCount = 0;
/** @type {Set<TrackedRead>} */
const unfinishedReads = new Set();
/** @type {WeakMap<Response, TrackedRead>} */
const responseReads = new WeakMap();
/** @type {WeakMap<XMLHttpRequest, { method: string, url: string }>} */
const openedRequests = new WeakMap();
/** @type {WeakMap<TrackedRead, unknown>} the key under which the tracker waits for each */
const pendingKeys = new WeakMap();
/** @type {RegExp} of the reads that a routine knows to stay open */
let ignoredUrlPattern = null;

function releaseIgnoredReads() {
  for (const read of ignoredUrlPattern ? unfinishedReads : []) {
    if (ignoredUrlPattern.test(read.url)) removePending(pendingKeys.get(read));
  }
}

const getEntriesByType = performance.getEntriesByType.bind(performance);

/** The document itself counts if it is a server's error page. @returns {TrackedRead[]} */
function listUnfinishedReads() {
  const status = /** @type {PerformanceNavigationTiming} */ (getEntriesByType("navigation")[0])?.responseStatus;
  const page = { id: documentId, method: "GET", url: location.href, isPageLoad: true, status, message: "", redirectUrl: "" };
  return status >= 500 ? [page, ...unfinishedReads] : [...unfinishedReads];
}

/** Returns null for a request that no action caused, or that repeats a successful one.
 * @param {string} method @param {string} url @param {Cause} cause
 * @returns {TrackedRead} */
function beginRead(method, url, cause) {
  const parentCause = activeCause ?? requestCauses.get(window.event?.target);
  const isLate = parentCause?.tracker && parentCause.tracker !== tracker && !parentCause.tracker.isPageLoad;
  const isPolling = cause === LONG_POLL_CAUSE || (method === "GET" && parentCause?.paths?.includes(url.split("?")[0]) &&
    [...unfinishedReads].every((read) => !read.status));
  if (isPolling || !(cause.tracker || isLate)) return null;
  const absoluteUrl = URL.parse(url, document.baseURI)?.href;
  if (!absoluteUrl?.startsWith("http")) return null;
  /** @type {TrackedRead} */
  const read = { id: `${documentId} ${++readCount}`, method, url: absoluteUrl, isPageLoad: Boolean(cause.tracker?.isPageLoad),
    status: null, message: "", redirectUrl: "" };
  unfinishedReads.add(read);
  if (unfinishedReads.size > MAX_UNFINISHED_READS) unfinishedReads.delete([...unfinishedReads][0]);
  return read;
}

/** `status` is 0 for a network error. A success supersedes the earlier failures of its endpoint, as a retry does.
 * @param {TrackedRead} read @param {number} status @param {string} finalUrl */
function finishRead(read, status, finalUrl = "") {
  if (!read) return;
  read.status = status;
  const path = read.url.split(/[?#]/)[0];
  if (finalUrl && finalUrl.split(/[?#]/)[0] !== path) read.redirectUrl = finalUrl;
  if (!status || status >= 400 || read.redirectUrl) return;
  for (const other of unfinishedReads) {
    if (other.status !== null && other.url.split(/[?#]/)[0] === path) unfinishedReads.delete(other);
  }
}

/** Marks `read` as failed if its JSON body has an error and no data. @param {TrackedRead} read @param {any} body */
function checkResponseBody(read, body) {
  if (!read) return;
  try {
    const payload = typeof body === "string" && body.length < MAX_ERROR_BODY_LENGTH ? JSON.parse(body) : body;
    const error = payload["errors"]?.[0] ?? (payload["error"] || payload["success"] === false);
    if (!error || payload["id"] || Object.values(payload["data"] ?? {}).some(Boolean)) return;
    read.message = String(error["message"] ?? payload["message"] ?? (typeof error === "string" ? error : "an error"));
    unfinishedReads.add(read);
  } catch { /* the body is not JSON */ }
}

/** @param {Promise<any>} promise @param {Cause} cause */
function trackPromise(promise, cause) {
  addPending(cause, promise);
  if (cause !== LONG_POLL_CAUSE) dueTimes.set(promise, 0);
  return promise.finally(() => (removePending(promise), activateCause(createResponseCause(cause))));
}

/** Passes the value of `promise` to `onValue` before the page receives it, or records why `read` ended without one.
 * @param {Promise<any>} promise @param {TrackedRead} read @param {(value: any) => void} onValue */
function observeRead(promise, read, onValue) {
  if (!read) return promise;
  pendingKeys.set(read, promise);
  promise.then(withoutOverrides(onValue), withoutOverrides((/** @type {Error} */ error) =>
    (error?.name === "AbortError" ? unfinishedReads.delete(read) : finishRead(read, 0))));
  return promise;
}

wrapMethod(window, "fetch", (original, receiver, args) => {
  const isBeacon = args[1]?.keepalive || args[1]?.mode === "no-cors";
  const url = String(args[0]?.url ?? args[0]);
  const method = String(args[1]?.method ?? args[0]?.method ?? "GET").toUpperCase();
  const cause = isBeacon ? BACKGROUND_CAUSE : createRequestCause(method, url);
  const read = isBeacon ? null : beginRead(method, url, cause);
  return trackPromise(observeRead(original.apply(receiver, args), read, (response) => {
    const isEventStream = method === "GET" && response.headers.get("content-type")?.startsWith("text/event-stream");
    if (isEventStream) cause.tracker = null; // the page reads it in the background
    responseReads.set(response, read);
    finishRead(read, response.type === "opaqueredirect" ? 200 : response.status, response.url);
  }), cause);
});

for (const name of ["json", "text", "blob", "arrayBuffer"]) {
  wrapMethod(Response.prototype, name, (original, receiver, args) => {
    const promise = original.apply(receiver, args);
    const read = responseReads.get(receiver);
    if (read && receiver.ok) { // a slow body is part of the request
      read.status = null;
      unfinishedReads.add(read);
      promise.then(withoutOverrides((/** @type {unknown} */ body) =>
        (finishRead(read, receiver.status), checkResponseBody(read, body))),
        withoutOverrides((/** @type {Error} */ error) => finishRead(read, error?.name === "TypeError" ? 0 : receiver.status)));
    }
    return trackPromise(promise, getCurrentCause());
  });
}

wrapMethod(ReadableStreamDefaultReader.prototype, "read", (original, receiver) => {
  const cause = getCurrentCause();
  return trackPromise(original.call(receiver), cause.tracker ? cause : LONG_POLL_CAUSE);
});

wrapMethod(XMLHttpRequest.prototype, "open", (original, receiver, args) => {
  openedRequests.set(receiver, { method: String(args[0]).toUpperCase(), url: String(args[1]) });
  return original.apply(receiver, args);
});

wrapMethod(XMLHttpRequest.prototype, "send", (original, receiver, args) => {
  const opened = openedRequests.get(receiver) ?? { method: "", url: "" };
  const cause = createRequestCause(opened.method, opened.url);
  const read = beginRead(opened.method, opened.url, cause);
  requestCauses.set(receiver, cause);
  if (read) pendingKeys.set(read, receiver);
  addListener(receiver, "readystatechange", () => {
    requestCauses.set(receiver, createResponseCause(cause));
    if (receiver.readyState === XMLHttpRequest.HEADERS_RECEIVED && opened.method === "GET" &&
      receiver.getResponseHeader("content-type")?.startsWith("text/event-stream")) {
      removePending(receiver);
      unfinishedReads.delete(read);
    }
  }, true);
  addListener(receiver, "abort", () => unfinishedReads.delete(read), { once: true });
  addListener(receiver, "loadend", () => {
    removePending(receiver);
    finishRead(read, receiver.status, receiver.responseURL);
    if (receiver.status === 200) checkResponseBody(read, receiver.response);
  }, { once: true });
  const sent = original.apply(receiver, args);
  if (receiver.readyState !== XMLHttpRequest.DONE && cause !== LONG_POLL_CAUSE) {
    addPending(cause, receiver);
    dueTimes.set(receiver, 0);
  }
  return sent;
});
