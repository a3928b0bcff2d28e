// The page's side of write_guard.py: WebSocket messages, timeouts during a question, and validation messages.

const MAX_SOCKET_MESSAGE_LENGTH = 4000;
const MAX_AUTOSAVE_DELAY_MS = 5000;
const ERROR_SELECTOR = `.error, .errors, .errorlist, .error-message, .invalid-feedback, .field-error, .alert-danger,
  .flash-error, .negative.message, #errorExplanation, #error_explanation`;

let isTaskInControl = false;
const backgroundMessages = new Set();
/** @type {Map<XMLHttpRequest, number>} the timeout of each request in flight */
const requestTimeouts = new Map();
const confirmSocketMessage = confirm.bind(window);

// Planning any input inspects its target first.
wrapMethod(commands, "inspectTarget", (original, receiver, args) => {
  isTaskInControl = true;
  return original.apply(receiver, args);
});

function pauseTimers() {
  pauseStartTime ??= getTime();
  for (const request of requestTimeouts.keys()) request.timeout = 0;
}

function resumeTimers() {
  const duration = getTime() - (pauseStartTime ?? getTime());
  pausedDuration += duration;
  pauseStartTime = null;
  // An XMLHttpRequest measures its timeout from the time when it was sent.
  for (const [request, timeout] of requestTimeouts) requestTimeouts.set(request, (request.timeout = timeout + duration));
}

wrapMethod(XMLHttpRequest.prototype, "send", (original, receiver, args) => {
  if (receiver.timeout) {
    requestTimeouts.set(receiver, receiver.timeout);
    addListener(receiver, "loadend", () => requestTimeouts.delete(receiver), { once: true });
  }
  return original.apply(receiver, args);
});

wrapMethod(AbortSignal, "timeout", (original, receiver, args) => {
  const controller = new AbortController();
  const dueTime = getActiveTime() + Number(args[0]);
  const signal = original.apply(receiver, args);
  addListener(signal, "abort", () => runWhenDue(controller, dueTime, () => controller.abort(signal.reason)));
  return controller.signal;
});

// The browser cannot pause a WebSocket message, so it waits on `confirm`, the only synchronous channel to Python.
wrapMethod(WebSocket.prototype, "send", (original, receiver, args) => {
  const [data] = args;
  const isBinary = data instanceof ArrayBuffer || ArrayBuffer.isView(data);
  const text = (isBinary ? new TextDecoder().decode(data) : String(data)).slice(0, MAX_SOCKET_MESSAGE_LENGTH);
  const signature = text.replace(/\d+/g, "");
  if (!isTaskInControl && backgroundMessages.size < 100) backgroundMessages.add(signature);
  if (isTaskInControl && receiver.readyState === WebSocket.OPEN && !backgroundMessages.has(signature)) {
    pauseTimers();
    const isAllowed = confirmSocketMessage(`deskhand:socket ${receiver.url} ${text}`);
    resumeTimers();
    if (!isAllowed) return undefined;
  }
  return original.apply(receiver, args);
});

async function waitForUserInput() {
  await yieldToPage((resolve) => {
    for (const name of ["pointerdown", "keydown"]) addListener(window, name, (event) => event.isTrusted && resolve(), true);
  });
  isTaskInControl = false;
}

/** Waits for the timers that actions have started, such as an autosave's, and for their requests. */
async function waitForAutosave() {
  const deadline = getActiveTime() + MAX_AUTOSAVE_DELAY_MS;
  // A request can follow its timer indirectly, such as after the exit transition of an undo notification.
  for (let graceEndTime = 0; ;) {
    const hasTimer = [...actionTimers.values()].some((dueTime) => dueTime <= deadline) && getActiveTime() < deadline;
    if (hasTimer) graceEndTime = getTime() + TRACKING_WINDOW_MS;
    else if (getTime() >= graceEndTime) return;
    await yieldToPage((resolve) => setUntrackedTimeout(resolve, 25));
  }
}

/** Returns the visible error messages. `alerts` adds live regions, which also announce success.
 * @param {{ alerts?: boolean }} request */
function getValidationMessages({ alerts }) {
  const described = [...document.querySelectorAll("[aria-invalid=true]")].flatMap((field) =>
    `${field.getAttribute("aria-errormessage") ?? field.getAttribute("aria-describedby")}`.split(" ")
      .map((id) => document.getElementById(id)));
  const marked = [...document.querySelectorAll(alerts ? `${ERROR_SELECTOR}, [role=alert]` : ERROR_SELECTOR)]
    .filter((element) => !element.querySelector("input, select, textarea"));
  return [...described, ...marked].filter((element) => element && isVisible(element)).slice(0, 10).map(getVisibleText);
}

Object.assign(commands, { pauseTimers, resumeTimers, waitForUserInput, waitForAutosave, getValidationMessages });
