// Tracks the timers, requests and animations that an action causes, and waits until they finish.
//
// A tracker lasts from an action, or the start of the document, to the next snapshot. Each timer and request
// inherits the cause of the callback that created it. Causes that predate the tracker, such as polling, are
// background activity and are not awaited. An unknown cause is attributed to the action, to avoid a stale snapshot.

const MAX_TIMER_DELAY_MS = 550;
const TRACKING_WINDOW_MS = 650; // timers due this long after an action or a response are awaited
const MAX_DEBOUNCE_MS = 3000;
const IDLE_TIMEOUT_MS = 5000;
const LOAD_TIMEOUT_MS = 1500; // images and advertisements can delay the load event
const SMOOTH_SCROLL_MS = 1000;
const IS_SCRIPTING_DISABLED = matchMedia("(scripting: none)").matches; // timers and listeners never fire in such a frame
/** @type {Cause} */
const BACKGROUND_CAUSE = {};
/** @type {Cause} of a request that the server keeps open until it has news */
const LONG_POLL_CAUSE = {};
const LONG_POLL_URL = /[/_.-]((long[-_]?)?poll(ing)?|comet|sse|stream|socket\.io|sockjs|signalr)([/?]|$)|[?&](watch|wait|timeout)=/i;

const getTime = performance.now.bind(performance);
const setUntrackedTimeout = setTimeout.bind(window);
const clearUntrackedTimeout = clearTimeout.bind(window);
const requestUntrackedFrame = requestAnimationFrame.bind(window);
const enqueueMicrotask = queueMicrotask.bind(window);
const addNativeListener = Function.prototype.call.bind(EventTarget.prototype.addEventListener);

/** @type {Tracker} */
let tracker = null;
/** @type {Cause} */
let activeCause = null;
let causeGeneration = 0;
const backgroundDelays = new Set();
const requestCauses = new WeakMap();
const dueTimes = new Map(); // of every timer and request, including background ones
const actionTimers = new Map(); // the due time of each timeout that an action started
const deferredTimers = new Map(); // the replacement of each timer that expired early because of a pause
/** @type {number} */
let pauseStartTime = null; // set while the user decides on a write request
let pausedDuration = 0;

/** Returns a time that stands still while timers are paused. */
const getActiveTime = () => (pauseStartTime ?? getTime()) - pausedDuration;

/** Calls `callback` at `dueTime` of active time. @param {unknown} key @param {number} dueTime @param {() => unknown} callback */
function runWhenDue(key, dueTime, callback) {
  const remaining = dueTime - getActiveTime();
  deferredTimers.delete(key);
  if (pauseStartTime === null && (!pausedDuration || remaining < 2)) return callback();
  deferredTimers.set(key, setUntrackedTimeout(() => runWhenDue(key, dueTime, callback), Math.max(remaining, 20)));
}

/** Wraps a synchronous entry point, so that it runs with the native iterators (see builtins.js).
 * @param {Function} callback @returns {(...args: any[]) => any} */
function withoutOverrides(callback) {
  return (...args) => {
    const didSuspend = suspendOverrides();
    try {
      return Reflect.apply(callback, undefined, args);
    } finally {
      if (didSuspend) resumeOverrides();
    }
  };
}

/** Waits until `executor` resolves. Commands must wait only through this, so that page code runs with its overrides.
 * @param {(resolve: (value?: unknown) => void) => void} executor */
async function yieldToPage(executor) {
  resumeOverrides();
  await new Promise(executor);
  suspendOverrides();
}

/** @type {(target: EventTarget, type: string, listener: (event: InputEventFields) => unknown, options?: any) => void} */
const addListener = (target, type, listener, options) => addNativeListener(target, type, withoutOverrides(listener), options);

/** @param {any} owner @param {string} name @param {(original: Function, receiver: any, args: any[]) => unknown} wrapper */
function wrapMethod(owner, name, wrapper) {
  owner[name] = new Proxy(owner[name], { __proto__: null, apply: withoutOverrides(wrapper) });
}

function startTracking() {
  tracker ??= { pending: new Map(), animatedTargets: new Set(getAllAnimations().map((animation) => animation.effect?.target)),
    expected: [], isPageLoad: document.readyState === "loading" };
  tracker.skipFrame = false;
  tracker.rootCause = { tracker, deadline: getTime() + TRACKING_WINDOW_MS, paths: [] };
}

/** @returns {Cause} */
function getCurrentCause() {
  const cause = activeCause ?? requestCauses.get(window.event?.target) ?? tracker?.rootCause;
  return tracker && cause.tracker === tracker ? cause : BACKGROUND_CAUSE;
}

/** Sets `activeCause` for the current callback and its promise jobs, and clears it before the next task.
 * @param {Cause} cause */
function activateCause(cause) {
  if (!tracker && !cause.tracker) return;
  activeCause = cause;
  const generation = ++causeGeneration;
  let remainingJobs = 30;
  const clearAfterJobs = () => causeGeneration === generation &&
    (remainingJobs-- ? enqueueMicrotask(clearAfterJobs) : (activeCause = null));
  enqueueMicrotask(clearAfterJobs);
}

/** @param {Cause} cause @param {unknown} key */
function addPending(cause, key, deadline = Infinity) {
  cause.tracker?.pending.set(key, deadline);
}

/** @param {unknown} key */
function removePending(key) {
  dueTimes.delete(key);
  actionTimers.delete(key);
  if (deferredTimers.has(key)) clearUntrackedTimeout(deferredTimers.get(key));
  deferredTimers.delete(key);
  if (tracker?.pending.delete(key)) tracker.hasActivity = true;
}

function markActivity(graceMs = 0) {
  const cause = getCurrentCause();
  if (cause.tracker && getTime() < cause.deadline + graceMs) tracker.hasActivity = true;
}

/** @param {string} startName @param {string} cancelName @param {string} prefix */
function wrapTimer(startName, cancelName, prefix) {
  wrapMethod(window, startName, (original, receiver, [callback, ...rest]) => {
    if (typeof callback !== "function") return original.call(receiver, callback, ...rest);
    const delay = Number(rest[0]) || 0;
    // Frameworks render in a message event, so a background timer restarted there is recognized only by its delay.
    const isBackgroundTimer = !activeCause && window.event?.type === "message" && backgroundDelays.has(delay);
    const cause = isBackgroundTimer ? BACKGROUND_CAUSE : getCurrentCause();
    const dueTime = getActiveTime() + delay;
    const id = original.call(receiver, /** @this {unknown} @param {unknown[]} args */ function (...args) {
      const runCallback = () => {
        if (startName === "setInterval") dueTimes.set(prefix + id, getTime() + delay);
        else removePending(prefix + id);
        // A debounced request can start after its action's snapshot. An interval or a long delay is polling.
        activateCause(cause.tracker === tracker || (startName === "setTimeout" && delay <= MAX_DEBOUNCE_MS)
          ? cause : BACKGROUND_CAUSE);
        return Reflect.apply(callback, this, args);
      };
      if (startName === "setTimeout") return runWhenDue(prefix + id, dueTime, runCallback);
      return startName === "setInterval" && pauseStartTime !== null ? undefined : runCallback();
    }, ...rest);
    if (cause.tracker && startName === "setTimeout") actionTimers.set(prefix + id, dueTime);
    dueTimes.set(prefix + id, getTime() + delay);
    if (cause.tracker && delay <= MAX_TIMER_DELAY_MS && getTime() + delay <= cause.deadline) {
      addPending(cause, prefix + id, startName === "setTimeout" ? Infinity : cause.deadline);
    } else if (delay && !activeCause && backgroundDelays.size < 100) backgroundDelays.add(delay);
    return id;
  });
  wrapMethod(window, cancelName, (original, receiver, args) => (removePending(prefix + args[0]), original.apply(receiver, args)));
}
wrapTimer("setTimeout", "clearTimeout", "timer");
wrapTimer("setInterval", "clearInterval", "timer");
wrapTimer("requestAnimationFrame", "cancelAnimationFrame", "frame");

/** The third request for the same path in one causal chain is classified as background polling.
 * @param {string} method @param {string} url @returns {Cause} */
function createRequestCause(method, url) {
  if (method === "GET" && LONG_POLL_URL.test(url)) return LONG_POLL_CAUSE;
  const cause = getCurrentCause();
  const path = url.split("?")[0];
  if (!cause.tracker || cause.paths.filter((previousPath) => previousPath === path).length > 1) return BACKGROUND_CAUSE;
  return { ...cause, paths: [...cause.paths, path] };
}

/** @param {Cause} cause */
function createResponseCause(cause) {
  return cause.tracker ? { ...cause, deadline: getTime() + TRACKING_WINDOW_MS } : cause;
}

// A message to a socket or worker is pending until the reply or the cause's deadline.
for (const [owner, name] of /** @type {const} */ ([[WebSocket.prototype, "send"], [Worker.prototype, "postMessage"]])) {
  wrapMethod(owner, name, (original, receiver, args) => {
    const cause = getCurrentCause();
    addPending(cause, receiver, cause.deadline);
    if (cause.tracker) addListener(receiver, "message", () => removePending(receiver), { once: true });
    return original.apply(receiver, args);
  });
}
wrapMethod(MessagePort.prototype, "postMessage", (original, receiver, args) => (markActivity(), original.apply(receiver, args)));

addListener(window, "scroll", () => markActivity(SMOOTH_SCROLL_MS), true);
addListener(window, "hashchange", () => {
  markActivity();
  // The first scroll event of a smooth scroll can be several frames away.
  const top = document.querySelector(":target")?.getBoundingClientRect().top ?? 0;
  if ((top < -1 || top > innerHeight) && getComputedStyle(document.documentElement).scrollBehavior === "smooth") {
    addPending(getCurrentCause(), "scroll", getTime() + SMOOTH_SCROLL_MS);
  }
}, true);
addListener(window, "scrollend", () => removePending("scroll"), true);
if (window.navigation) {
  addListener(navigation, "navigate", (event) => event.downloadRequest !== null && tracker?.expected.push("download"));
}
addListener(window, "click", (event) => event.composedPath()[0].type === "file" && tracker?.expected.push("picker"), true);
// The deadline restarts at each input event, because typing is slow and a loaded machine delays clicks.
const INPUT_EVENTS = ["pointermove", "pointerdown", "pointerup", "drop", "wheel", "keydown", "keyup", "beforeinput"];
for (const name of ["DOMContentLoaded", "load", ...INPUT_EVENTS]) {
  addListener(window, name, (event) => tracker && event.isTrusted &&
    (tracker.rootCause.deadline = getTime() + TRACKING_WINDOW_MS), true);
}

const PAINT_ONLY_PROPERTIES = /color|shadow|outline|border|background|fill|stroke|filter|decoration|offset|easing|composite/i;

function getAllAnimations() {
  return [document, ...visitedShadowRoots].flatMap((root) => root.getAnimations());
}

/** @param {Animation & { effect: KeyframeEffect }} animation */
function affectsSnapshot({ effect, playState }) {
  const target = effect?.target;
  if (playState !== "running" || !target || tracker.animatedTargets.has(target)) return false;
  if (!(Number(effect.getComputedTiming().endTime) <= 1200)) return false;
  const isRipple = !target.textContent.trim() && target.parentElement?.closest("button, a, label, [role]");
  return !isRipple && effect.getKeyframes().some((keyframe) =>
    Object.keys(keyframe).some((key) => !PAINT_ONLY_PROPERTIES.test(key)));
}

/** Waits for the next paint, or 50 ms, because a background tab may never paint. */
function waitForFrame() {
  if (IS_SCRIPTING_DISABLED) return document.documentElement?.animate(null, 1).finished;
  return yieldToPage((resolve) => {
    requestUntrackedFrame(() => setUntrackedTimeout(resolve));
    setUntrackedTimeout(resolve, 50);
  });
}

/** Returns the seconds until the next known timer or request completes, at most one day. */
function getSecondsUntilDue() {
  if (document.readyState !== "complete" || document.querySelector("[aria-busy=true]")) return 0;
  let earliestTime = getTime() + 864e5;
  for (const due of dueTimes.values()) earliestTime = Math.min(earliestTime, due);
  return Math.max(earliestTime - getTime(), 0) / 1000;
}

/** Waits until tracked activity ends or IDLE_TIMEOUT_MS elapses, and ends the tracker. Returns the remaining activity. */
async function waitForIdle() {
  const startTime = getTime();
  const activeStartTime = getActiveTime();
  const ownTracker = tracker;
  let loading = false;
  while (ownTracker && tracker === ownTracker) {
    // Observers and scroll events fire with the next frame. Text insertion with no other activity triggers none.
    const skipFrame = ownTracker.skipFrame && !ownTracker.hasActivity && !ownTracker.pending.size;
    ownTracker.hasActivity = ownTracker.skipFrame = false;
    if (!skipFrame) await waitForFrame();
    if (tracker !== ownTracker) break;
    releaseIgnoredReads();
    const time = getTime();
    loading = document.readyState === "loading" || [...ownTracker.pending.values()].some((deadline) => deadline > time);
    const isLoadPending = document.readyState !== "complete" && time - startTime < LOAD_TIMEOUT_MS;
    if (ownTracker.hasActivity || loading) ownTracker.lastBusyTime = time;
    const isAnimating = time < (ownTracker.lastBusyTime ?? startTime) + 1200 && getAllAnimations().some(affectsSnapshot);
    if (!(loading || isLoadPending || ownTracker.hasActivity || isAnimating) || getActiveTime() - activeStartTime > IDLE_TIMEOUT_MS)
      tracker = activeCause = null;
  }
  return { loading, due: getSecondsUntilDue(), expected: ownTracker?.expected ?? [], reads: listUnfinishedReads() };
}
