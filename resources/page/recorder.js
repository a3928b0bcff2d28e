// Reports user input to user_events.py. Inactive unless that module has exposed its binding in this tab.

const DRAG_THRESHOLD_PIXELS = 8;
const EDITING_KEYS = /^([acvxyz]|Arrow.*|Home|End|Backspace|Delete|Control|Meta|Shift|Alt|Tab)$/;
const BROWSER_KEYS = /^([lrtwn+=0-]|Page.*)$/; // the address bar, reloading, tabs and zoom
/** @type {{ element: Element, on: ReturnType<typeof getTargetInfo>, x: number, y: number }} */
let pointerDown = null;
let lastEnterTime = -Infinity;

/** @param {string} name @param {(event: InputEventFields, origin: Element) => unknown} handler */
function onRecordedEvent(name, handler) {
  addListener(window, name, (event) =>
    event.isTrusted && window.__deskhandRecord && handler(event, event.composedPath()[0]), true);
}

/** @param {string} kind @param {any} element @param {object} [details] */
function emitUserEvent(kind, element, details) {
  const on = element.nodeType ? getTargetInfo(element) : element;
  window.__deskhandRecord(stringify({ kind, on, ...details })).catch(() => {});
}

/** @param {Element} element */
const isCheckable = (element) => element.localName === "input" && /^(checkbox|radio)$/.test(element.type);
/** Returns the label that represents `control` if it is a hidden input, or else `control`.
 * @param {Element} control */
const getVisibleControl = (control) => [...(control.labels ?? [])].find((label) => getControl(label) === control) ?? control;

/** @param {Element} element */
function findInteractiveAncestor(element) {
  buildSnapshot({ whole: false }); // fills snapshotRoles with the elements that are clickable only through a listener
  return [...walkAncestors(element)].find((ancestor) =>
    getDeclaredRole(ancestor) || /^(clickable|draggable)$/.test(snapshotRoles.get(ancestor)));
}

/** Whether `element` is recorded from its own click, input or change event, after its value has changed.
 * @param {Element} element */
const emitsValueEvent = (element) => isCheckable(getControl(element)) ||
  getControl(element).matches("select, option, [type=file], [type=range]");

// Describe the element at pointerdown, because a menu may be removed before pointerup.
onRecordedEvent("pointerdown", (event) => {
  const element = findInteractiveAncestor(getElementAt(event.clientX, event.clientY));
  pointerDown = element && !emitsValueEvent(element) && !isDisabled(element) && event.button !== 1
    ? { element, on: getTargetInfo(element), x: event.clientX, y: event.clientY } : null;
});

/** @param {InputEventFields} event */
function recordPointerRelease(event) {
  const [start, dropElement] = [pointerDown, getElementAt(event.clientX, event.clientY)];
  pointerDown = null;
  if (!start) return;
  const [dx, dy] = [event.clientX - start.x, event.clientY - start.y].map(Math.round);
  if (Math.hypot(dx, dy) > DRAG_THRESHOLD_PIXELS && /^(draggable|slider)$/.test(start.on.element.role)) {
    const destination = dropElement && !isWithin(dropElement, start.element) && findInteractiveAncestor(dropElement);
    emitUserEvent("drag", start.on, destination ? { to: getTargetInfo(destination) } : { dx, dy });
  } else if (event.type === "pointerup" && (Math.hypot(dx, dy) <= DRAG_THRESHOLD_PIXELS ||
    isWithin(dropElement, start.element))) {
    emitUserEvent("click", start.on, { how: event.button === 2 ? "right" : "" });
  }
}
onRecordedEvent("pointerup", recordPointerRelease);
onRecordedEvent("drop", recordPointerRelease);

onRecordedEvent("click", (event, origin) => {
  if (isCheckable(origin)) return emitUserEvent("click", getVisibleControl(origin),
    { state: origin.checked ? "checked" : "unchecked" });
  // `detail` is 0 for keyboard activation. Enter in a field also clicks the form's submit button.
  const element = !event.detail && getTime() - lastEnterTime > 100 && findInteractiveAncestor(origin);
  return element && !emitsValueEvent(element) && !isEditable(element) && emitUserEvent("click", element);
});

onRecordedEvent("dblclick", (event) => {
  const element = findInteractiveAncestor(getElementAt(event.clientX, event.clientY));
  if (element && !isEditable(element) && !emitsValueEvent(element)) emitUserEvent("click", element, { how: "double" });
});

onRecordedEvent("input", (event) => {
  const field = getFocusedElement();
  if (!field || !(isEditable(field) || field.type === "range")) return;
  emitUserEvent("type", field, { text: field.value ?? field.innerText.trim(),
    new_line: /^insert(LineBreak|Paragraph)$/.test(event.inputType) });
});

onRecordedEvent("change", (event, origin) => {
  const control = getVisibleControl(origin);
  if (origin.type === "file") emitUserEvent("upload", isVisible(control) ? control : getFocusedElement());
  else if (origin.localName === "select") emitUserEvent("select", origin, { text: getValue(origin, "combobox") });
});

onRecordedEvent("keydown", (event) => {
  const field = getFocusedElement() ?? document.documentElement;
  const hasCommandKey = event.ctrlKey !== event.metaKey && !event.altKey;
  const isListNavigation = /^Arrow(Up|Down)$/.test(event.key) && field.localName === "input" && field.type !== "number" &&
    !emitsValueEvent(field);
  const isFieldEnter = event.key === "Enter" && isEditable(field) && !event.shiftKey;
  const isShortcut = hasCommandKey && !EDITING_KEYS.test(event.key) && !BROWSER_KEYS.test(event.key);
  if (event.isComposing || !(isFieldEnter || isListNavigation || isShortcut || event.key === "Escape")) return;
  if (isFieldEnter) lastEnterTime = getTime();
  const modifiers = [hasCommandKey && "ctrl", event.shiftKey && "shift"].filter(Boolean);
  emitUserEvent("press", field, { text: [...modifiers, event.key].join("+") });
});
