// Commands that Python calls, and the checks before an action. The browser sends the input itself, as trusted events.

class ElementNotReadyError extends Error {}

const MAX_HIGHLIGHT_MS = 600000;
const HIGHLIGHT_AFTER_SNAPSHOT_MS = 1200;
const highlightOverlay = document.createElement("deskhand-marker");
const scrollSpacer = document.createElement("deskhand-room");
let highlightGeneration = 0;
/** @type {{ element: Element, deadline: number, isHit?: boolean }} */
let clickGuard = null;
let scrollCount = 0; // calls of scrollToHitPoint that scrolled
/** @type {TextEntry} */
let textEntry = null; // the text entry in progress, from selectContent until it is verified

/** @param {number} id @param {string} expectedDocumentId */
function getElement(id, expectedDocumentId) {
  const element = expectedDocumentId === documentId && elementsById.get(id)?.deref();
  if (!element?.isConnected) throw new ElementNotReadyError("is stale: it is no longer on the page");
  return element;
}

/** Outlines `element`, to show the user the target of the next action, until `expireHighlight` removes it.
 * @param {Element} element */
function highlightElement(element) {
  if (!document.body || IS_SCRIPTING_DISABLED) return;
  const rect = element.getBoundingClientRect();
  highlightOverlay.style.cssText = `all:initial;position:fixed;z-index:2147483647;pointer-events:none;border-radius:4px;
    left:${rect.left}px;top:${rect.top}px;width:${rect.width}px;height:${rect.height}px;outline:3px solid #2f6fed`;
  if (!highlightOverlay.isConnected) document.documentElement.append(highlightOverlay);
  expireHighlight(MAX_HIGHLIGHT_MS);
}

/** Removes the outline after `delayMs`, not counting the time for which a question pauses the timers.
 * @param {number} delayMs */
function expireHighlight(delayMs) {
  if (!highlightOverlay.isConnected) return;
  const [generation, dueTime] = [++highlightGeneration, getActiveTime() + delayMs];
  const removeOverlay = () => generation === highlightGeneration && highlightOverlay.remove();
  setUntrackedTimeout(() => runWhenDue(highlightOverlay, dueTime, removeOverlay), delayMs);
}

/** Whether `wrapper` is a small ancestor in which a component library renders a placeholder or value over `field`.
 * @param {Element} field @param {Element} wrapper */
function isFieldWrapper(field, wrapper) {
  return field.localName === "input" && [...walkAncestors(field)].slice(1, 4).includes(wrapper) && wrapper.clientHeight < 80 &&
    wrapper.querySelectorAll("input, select, textarea").length === 1;
}

/** Whether a click on `hitElement` activates `element`, and not another control nested in it.
 * @param {Element} element @param {Element} hitElement */
function isHitOnElement(element, hitElement) {
  for (const ancestor of walkAncestors(hitElement)) {
    if (ancestor === element || (ancestor.localName === "label" && ancestor.control === element)) return true;
    if (isFieldWrapper(element, ancestor)) return true;
    const role = snapshotRoles.get(ancestor) ?? getDeclaredRole(ancestor);
    if (role && role !== "scrollarea" && !(isWithin(ancestor, element) &&
      normalizeSpace(ancestor.textContent) === normalizeSpace(element.textContent) &&
      normalizeSpace(ancestor.textContent))) return false;
  }
  return false;
}

/** @param {Element} element */
function findHitPoint(element) {
  for (const clientRect of [...element.getClientRects(), getContentRect(element)]) {
    const rect = intersect(clientRect, getViewportRect());
    if (rect.right <= rect.left || rect.bottom <= rect.top) continue;
    for (const [xRatio, yRatio] of [[0.5, 0.5], [0.15, 0.5], [0.85, 0.5], [0.5, 0.15], [0.5, 0.85], [0.04, 0.04], [0.96, 0.96]]) {
      /** @type {Point} */
      const point = [rect.left + (rect.right - rect.left) * xRatio, rect.top + (rect.bottom - rect.top) * yRatio];
      if (isHitOnElement(element, getElementAt(...point))) return point;
    }
  }
  return null;
}

/** @param {number} x @param {number} y */
function createCoveredError(x, y) {
  const overlay = getElementAt(x, y);
  const text = truncateText(normalizeSpace(overlay?.innerText), 60);
  return new ElementNotReadyError(`is covered by ${text ? JSON.stringify(text) : "something else"}`);
}

/** Extends the document so that `element` can scroll out from under a fixed footer. Returns false if there is none.
 * @param {Element} element */
function scrollPastFixedFooter(element) {
  const rect = element.getBoundingClientRect();
  const overlay = getElementAt((rect.left + rect.right) / 2, (rect.top + rect.bottom) / 2);
  const footer = [...walkAncestors(overlay)].find((ancestor) => getComputedStyle(ancestor).position === "fixed");
  if (!footer || footer.getBoundingClientRect().top < innerHeight * 0.6) return false;
  scrollSpacer.style.cssText = `all:initial;position:absolute;width:1px;height:${innerHeight}px;top:${rect.bottom + scrollY}px`;
  document.documentElement.append(scrollSpacer);
  element.scrollIntoView({ block: "center", inline: "nearest", behavior: "instant" });
  return true;
}

/** @param {Element} element */
function scrollToHitPoint(element) {
  const renderedElement = getComputedStyle(element).display === "contents" ? element.firstElementChild ?? element.parentElement
    : element;
  if (!isVisible(renderedElement)) throw new ElementNotReadyError("is hidden now");
  let point = encloses(getViewportRect(), element.getBoundingClientRect()) && findHitPoint(element);
  if (point) return point;
  renderedElement.scrollIntoView({ block: "center", inline: "nearest", behavior: "instant" });
  scrollCount++;
  markActivity();
  if ((point = findHitPoint(element))) return point;
  if (scrollPastFixedFooter(renderedElement) && (point = findHitPoint(element))) return point;
  const rect = element.getBoundingClientRect();
  throw createCoveredError((rect.left + rect.right) / 2, (rect.top + rect.bottom) / 2);
}

// The layout can shift after getClickPoint. Pointer events that would hit another element are cancelled.
for (const name of ["pointerdown", "mousedown", "pointerup", "mouseup", "click", "dblclick", "contextmenu", "auxclick"]) {
  addListener(window, name, (event) => {
    if (!clickGuard || !event.isTrusted || getTime() > clickGuard.deadline) return;
    if (name === "pointerdown") clickGuard.isHit ??= isHitOnElement(clickGuard.element,
      getElementAt(event.clientX, event.clientY));
    if (clickGuard.isHit !== false) return;
    event.preventDefault();
    event.stopImmediatePropagation();
  }, true);
}

const BUTTON_SELECTOR = "button, input[type=submit], input[type=image], input[type=button], [role=button]";
const MESSAGE_BOX_SELECTOR = "textarea, [contenteditable]:not([contenteditable=false])";
/** @param {Element} field */
const isCardField = (field) => /cc-(number|csc)|card.?n(o|um)|\bcv[cv]\b/i.test(`${field.autocomplete} ${field.name} ${field.id}`);
/** @param {Element} element */
const isTerminal = (element) => /(^|[\s_-])(xterm|terminal)($|[\s_-])/i.test(`${element.id} ${element.getAttribute("class")}`);
/** @param {Element} element */
const getVisibleText = (element) => normalizeSpace(element.innerText ?? element.textContent);
/** @param {Element} element */
const getElementName = (element) => describeElement(element, getDeclaredRole(element) ?? "clickable",
  getVisibleText(element)).name;

/** Returns the form of `element`, or else the nearest ancestor that contains both a field and a button.
 * @param {Element} element */
function findFormContainer(element) {
  const form = element.form ?? element.closest("form");
  const ancestors = [...walkAncestors(element)].slice(1, 6).filter((ancestor) => ancestor !== document.documentElement);
  return form ?? ancestors.find((ancestor) => ancestor.querySelector(BUTTON_SELECTOR) &&
    ancestor.querySelector(`input, ${MESSAGE_BOX_SELECTOR}`));
}

/** Returns the fields of Python's `Target`, which the risk rules classify. @param {Element} element */
function getTargetInfo(element) {
  const role = getDeclaredRole(element) ?? snapshotRoles.get(element) ?? "area";
  const container = findFormContainer(element);
  const form = container instanceof HTMLFormElement ? container : null;
  /** @param {string} selector */
  const queryContainer = (selector) => (container ? [...container.querySelectorAll(selector)] : []);
  const submitter = form && [...document.querySelectorAll("button, input[type=submit], input[type=image]"),
    ...queryContainer(BUTTON_SELECTOR)]
    .find((button) => button.form === form && /submit|image/.test(button.type));
  const fieldInForm = element.localName === "input" && role !== "button" && submitter;
  const enterButtons = fieldInForm ? [submitter] : isEditable(element)
    ? queryContainer(BUTTON_SELECTOR).filter(isVisible).slice(0, 12) : [];
  const dialog = element.closest("dialog, [role=dialog], [role=alertdialog]");
  return {
    element: getElementLine(element, role),
    document: documentId,
    text: role === "area" || snapshotNames.get(element)?.hasNestedElements ? ""
      : truncateText(getVisibleText(element), MAX_NAME_LENGTH),
    editable: isEditable(element),
    terminal: [...walkAncestors(element)].slice(0, 6).some(isTerminal) || [...element.children].some(isTerminal),
    password: isPassword(element),
    navigates: role === "link" && /^https?:/.test(element.href) && element.getAttribute("href") !== "#",
    submits: Boolean(form) && (/submit|image/.test(element.type) || element.localName === "input" && role !== "button"),
    posts: (element.getAttribute("formmethod") ?? form?.getAttribute("method"))?.toLowerCase() === "post",
    enter_buttons: enterButtons.map(getElementName),
    card_field: isCardField(element),
    card: queryContainer("input").some((input) => input.value && isCardField(input)),
    login: queryContainer("input").some(isPassword),
    search: Boolean(element.closest("[role=search], search")) || queryContainer("input[type=search]").length > 0,
    message_box: queryContainer(MESSAGE_BOX_SELECTOR).some(isVisible),
    drafted: queryContainer(MESSAGE_BOX_SELECTOR).some((field) =>
      isVisible(field) && normalizeSpace(field.value ?? field.innerText)),
    around: getElementContext(element),
    dialog: dialog ? truncateText(getVisibleText(dialog), 300) : "",
  };
}

/** The name and row text of `element`. A change means that the page has reused the node for other content.
 * @param {Element} element */
const getFingerprint = (element) => `${getNameKey(element)}\n${getRowPrefix(element)}`;
const inspectedFingerprints = new WeakMap();

/** @param {CommandRequest} request */
function inspectTarget({ id, document: expectedDocumentId, point }) {
  let element = id ? getElement(id, expectedDocumentId) : point ? getElementAt(...point)
    : getFocusedElement() ?? document.documentElement;
  if (!element) throw new ElementNotReadyError("is outside the window");
  if (!id && /^i?frame$/.test(element.localName)) {
    const framePoint = point && transformPoint(getFrameMatrix(element).inverse(), point);
    return { frame: getElementId(element), document: documentId, point: framePoint };
  }
  if (point) element = [...walkAncestors(element)].find((ancestor) => snapshotRoles.has(ancestor) || getDeclaredRole(ancestor)) ??
    element;
  inspectedFingerprints.set(element, getFingerprint(element));
  if (id) highlightElement(element);
  return getTargetInfo(element);
}

/** Describes `element`, with its name from the last snapshot unless its name key has changed.
 * @param {Element} element @param {string} role */
function getElementLine(element, role) {
  const previous = snapshotNames.get(element);
  if (previous?.nameKey === getNameKey(element)) return { ...describeElement(element, role, ""), name: previous.name };
  return describeElement(element, role, role === "area" ? "" : truncateText(getVisibleText(element), MAX_NAME_LENGTH));
}

/** @param {CommandRequest} request */
function getActionableElement({ id, document: expectedDocumentId }) {
  const element = getElement(id, expectedDocumentId);
  if (isDisabled(element)) throw new ElementNotReadyError("is disabled");
  if (inspectedFingerprints.get(element) !== getFingerprint(element))
    throw new ElementNotReadyError("has changed since you chose it");
  return element;
}

/** @param {CommandRequest} request */
async function getClickPoint(request) {
  const [element, initialScrollCount] = [getActionableElement(request), scrollCount];
  startTracking();
  let point = request.exact ? null : scrollToHitPoint(element);
  // The scroll event fires one frame later, and could close a menu that the click has opened.
  if (scrollCount !== initialScrollCount) {
    await waitForIdle();
    startTracking();
    point = scrollToHitPoint(getActionableElement(request));
  }
  highlightElement(element);
  clickGuard = request.press ? { element, deadline: getTime() + 2000 } : null;
  return point;
}

/** Key events go to the focused element, so with `request.strict` that must still be the inspected one.
 * @param {CommandRequest} request */
function prepareKeys(request) {
  const element = getElement(request.id, request.document);
  const error = finishTyping(); // Enter must not submit a value other than the one that was typed
  if (error) throw new ElementNotReadyError(`was not sent the key. ${error}`);
  startTracking();
  if (request.strict && !hasFocus(element)) throw new ElementNotReadyError("has lost the focus");
}

/** @param {DOMMatrix} matrix @param {Point} point @returns {Point} */
function transformPoint(matrix, [x, y]) {
  const point = matrix.transformPoint({ x, y });
  return [point.x, point.y];
}

/** The 2D rotation, scale and skew that CSS applies to `element` itself. @param {Element} element */
function getLinearTransform(element) {
  const { rotate, scale, transform } = getComputedStyle(element);
  const functions = [];
  if (/^\S+deg$/.test(rotate)) functions.push(`rotate(${rotate})`);
  if (scale !== "none") functions.push(`scale(${scale.split(" ").slice(0, 2).join(",")})`);
  if (transform !== "none") functions.push(transform);
  const { a, b, c, d } = new DOMMatrix(functions.join(" "));
  return new DOMMatrix([a, b, c, d, 0, 0]);
}

/** The affine matrix from the viewport coordinates of the document in `frame` to those of this document.
 * @param {Element} frame */
function getFrameMatrix(frame) {
  const linear = new DOMMatrix();
  for (const ancestor of walkAncestors(frame)) {
    linear.preMultiplySelf(getLinearTransform(ancestor));
    if (ancestor.matches(":modal, :popover-open")) break; // the top layer ignores the transforms of its ancestors
  }
  // The bounding box supplies the translation, and any scale that is not a transform: zoom, or an SVG viewBox.
  const [rect, style] = [frame.getBoundingClientRect(), getComputedStyle(frame)];
  const [width, height] = [frame.offsetWidth, frame.offsetHeight];
  const scaleX = rect.width / (Math.abs(linear.a) * width + Math.abs(linear.c) * height);
  const scaleY = rect.height / (Math.abs(linear.b) * width + Math.abs(linear.d) * height);
  return new DOMMatrix([scaleX || 1, 0, 0, scaleY || 1, rect.left + rect.width / 2, rect.top + rect.height / 2])
    .multiply(linear)
    .translate(frame.clientLeft + parseFloat(style.paddingLeft) - width / 2,
      frame.clientTop + parseFloat(style.paddingTop) - height / 2);
}

/** Converts a frame line's offset and visible part, which assume a pure translation, with the frame's matrix.
 * @param {ElementLine} line */
function applyFrameMatrix(line) {
  const { x, y, part } = line.frame;
  const matrix = getFrameMatrix(getElement(line.id, documentId));
  line.frame = { matrix: [matrix.a, matrix.b, matrix.c, matrix.d, matrix.e, matrix.f], part };
  if (!part) return;
  const inverse = matrix.inverse();
  /** @param {number} coordinate */
  const clamp = (coordinate) => Math.max(-1e7, Math.min(coordinate, 1e7)); // Infinity times 0 is NaN
  /** @param {number} left @param {number} top */
  const getCorner = (left, top) => inverse.transformPoint({ x: clamp(left + x), y: clamp(top + y) });
  const { left, top, right, bottom } = new DOMQuad(getCorner(part.left, part.top), getCorner(part.right, part.top),
    getCorner(part.right, part.bottom), getCorner(part.left, part.bottom)).getBounds();
  line.frame.part = { left, top, right, bottom };
}

/** Converts `point` from the viewport of the child frame `id` to this one, and scrolls it into view.
 * @param {CommandRequest} request */
async function mapPointFromFrame({ id, document: expectedDocumentId, point, press }) {
  const frame = getElement(id, expectedDocumentId);
  startTracking();
  const getParentPoint = () => transformPoint(getFrameMatrix(frame), point);
  const scrolled = getElementAt(...getParentPoint()) !== frame;
  if (scrolled) {
    frame.scrollIntoView({ block: "nearest", inline: "nearest", behavior: "instant" });
    if (getElementAt(...getParentPoint()) !== frame)
      window.scrollBy({ top: getParentPoint()[1] - innerHeight / 2, behavior: "instant" });
    if (getElementAt(...getParentPoint()) !== frame) throw createCoveredError(...getParentPoint());
  }
  // The browser routes input to another process's frame by what was last painted.
  await waitForFrame();
  if (scrolled) await waitForFrame();
  clickGuard = press ? { element: frame, deadline: getTime() + 2000 } : null;
  return getParentPoint();
}

/** @param {Element} element @param {string} value */
function setInputValue(element, value) {
  Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, "value").set.call(element, value);
}

/** @param {Element} element */
function dispatchChangeEvents(element) {
  for (const name of ["input", "change"]) element.dispatchEvent(new Event(name, { bubbles: true, composed: true }));
}

/** Code editors and terminals render their own text, and receive key events through a hidden field.
 * @param {Element} element */
function getHiddenFields(element) {
  const candidates = [...(element.parentElement ?? element).querySelectorAll("textarea, input")];
  return candidates.filter((field) => isEditable(field) && isVisible(field) && !snapshotRoles.has(field));
}

/** A child frame keeps its activeElement, by default its body, while the keyboard focus is in another frame. */
const isFrameFocused = () => window === top || document.hasFocus();
/** @param {Element} element */
const hasFocus = (element) => isFrameFocused() && (isWithin(getFocusedElement() ?? document.documentElement, element) ||
  (!isEditable(element) && getHiddenFields(element).includes(getFocusedElement())));

/** Returns the input method for `request.text`. Date and color inputs have locale-dependent keys, so they are set directly.
 * @param {CommandRequest} request */
function prepareTyping(request) {
  const element = getActionableElement(request);
  startTracking();
  if (element.readOnly) throw new ElementNotReadyError("is read-only; clicking it may open a picker");
  if (element.localName === "input" && (INPUT_FORMATS[element.type] || element.type === "range")) {
    scrollToHitPoint(element);
    const [previousValue, expected] = [element.value, request.text.trim()];
    setInputValue(element, expected);
    const isAccepted = element.type === "range" ? Number(element.value) === Number(expected || NaN) : element.value || !expected;
    if (!isAccepted) {
      setInputValue(element, previousValue);
      throw new ElementNotReadyError(`does not take that; it needs ${INPUT_FORMATS[element.type] ?? "a number within its range and steps"}`);
    }
    element.focus();
    dispatchChangeEvents(element);
    return "done";
  }
  if (getDeclaredRole(element) === "slider") return scrollToHitPoint(element), element.focus(), "arrows";
  if (!isEditable(element)) {
    if (request.secret || !getHiddenFields(element).length) throw new ElementNotReadyError("is not a text field");
    return "click";
  }
  if (element.localName === "input" && /[\r\n]/.test(request.text)) throw new ElementNotReadyError("holds only one line");
  if (request.secret) {
    passwordFields.add(element);
    element.style.setProperty("-webkit-text-security", "disc");
  }
  if (!hasFocus(element)) {
    if (!isFrameFocused() || [...walkAncestors(element), document, window].some(hasPointerListener)) return "click";
    // Without pointer listeners, focus() is equivalent to a click and saves one frame.
    scrollToHitPoint(element);
    highlightElement(element);
    element.focus({ preventScroll: true });
  }
  return selectContent(request);
}

const SHORT_TIMER_MS = 120;
const KEY_GUARD_TIMEOUT_MS = 2000; // a cancelled task never calls finishTyping, and leaves its tab to the user

/** Input masks move the caret from a timer or an animation frame, after a focus event or a key. */
async function waitForShortTimers() {
  const deadline = getTime() + SHORT_TIMER_MS;
  /** @param {unknown} key */
  const isShortTimer = (key) => typeof key === "string" && dueTimes.get(key) < deadline;
  while (tracker && [...tracker.pending.keys()].some(isShortTimer) && getTime() < deadline + SHORT_TIMER_MS) {
    await yieldToPage((resolve) => setUntrackedTimeout(resolve, 1));
  }
}

/** Selects the field's content. Returns the input method: "keys" if the page has key listeners, "text" or "editor".
 * @param {CommandRequest} request */
async function selectContent(request) {
  await waitForShortTimers();
  const element = getElement(request.id, request.document);
  if (!hasFocus(element)) throw new ElementNotReadyError("did not take the focus");
  startTracking();
  if (!isEditable(element)) return "editor";
  if (FIELD_TAGS.has(element.localName)) element.select();
  else {
    getSelection().selectAllChildren(element === document.documentElement ? document.body : element);
    await waitForFrame(); // a rich text editor copies the selection to its model on selectionchange
  }
  const initialValue = request.retry && textEntry ? textEntry.initialValue : getFieldText(element);
  textEntry = { fields: [element], text: request.text, initialValue, focusLost: false, lastKeyAt: getTime() };
  /** @param {Partial<GlobalEventHandlers>} target */
  const hasKeyListener = (target) => keyListenerTargets.has(target) || target.onkeydown || target.onkeyup || target.onkeypress;
  if (element.maxLength === 1 || [...walkAncestors(element), document, window].some(hasKeyListener)) return "keys";
  tracker.skipFrame = element.localName === "input";
  return "text";
}

/** @param {Element} field */
const getFieldText = (field) => (FIELD_TAGS.has(field.localName) ? field.value : field.innerText);
/** @param {Element} field */
const isAtMaxLength = (field) => field.maxLength > 0 && field.value.length >= field.maxLength;

/** Whether `next` is the following segment of one value, as in a one-time code or a split phone number.
 * @param {Element} field @param {Element} next */
function isNextSegment(field, next) {
  if (field.localName !== "input" || next.localName !== "input") return false;
  /** @param {Element} input */
  const isSegment = (input) => (input.maxLength > 0 && input.maxLength <= 8) || input.offsetWidth < 80;
  const follows = field.compareDocumentPosition(next) & Node.DOCUMENT_POSITION_FOLLOWING;
  return Boolean(follows && field.value) && isSegment(field) && isSegment(next);
}

// If the page moves the focus during text entry, the remaining keys are cancelled instead of reaching another element.
for (const name of ["keydown", "keypress", "beforeinput"]) {
  addListener(window, name, (event) => {
    if (!textEntry || !event.isTrusted || getTime() > textEntry.lastKeyAt + KEY_GUARD_TIMEOUT_MS) return;
    textEntry.lastKeyAt = getTime();
    const [field, target] = [textEntry.fields.at(-1), getFocusedElement()];
    if (!textEntry.focusLost) {
      if (isWithin(target, field)) return;
      if (!field.isConnected && isEditable(target) && getNameKey(target) === getNameKey(field))
        return void (textEntry.fields = [target]);
      if (isNextSegment(field, target)) return void textEntry.fields.push(target);
    }
    textEntry.focusLost = true;
    event.preventDefault();
    event.stopImmediatePropagation();
  }, true);
}

const MASK_SEPARATORS = /[\s\p{M}\p{Cf}\p{Sc}\p{Pd}().,/:+_%]/gu;
const RICH_TEXT_MARKUP = /^\s*\d+[.)]\s|[^\p{L}\p{N}]/gmu; // editors convert Markdown, list numbers and quotes
const SIGNED_OR_DECIMAL = /^(-\d+|-?\d+[.,]\d\d?)$/;
/** @param {string} text */
const parseAmount = (text) => parseFloat(text.replace(/[^\d.,-]|[.,](?=\d{3})/g, "").replace(",", "."));

/** Whether `value` has every significant character of `text`, in order. A mask may add literals and change case.
 * @param {string} value @param {string} text @param {RegExp} ignored */
function containsText(value, text, ignored) {
  if (SIGNED_OR_DECIMAL.test(text) && ignored === MASK_SEPARATORS && !/\d[/:-]\d/.test(value)) {
    return parseAmount(value) === parseAmount(text);
  }
  /** @param {string} source */
  const normalize = (source) => [...source.normalize("NFKD").toUpperCase().replace(ignored, "")];
  const expected = normalize(text);
  let matchCount = 0;
  for (const character of normalize(value)) {
    if (character === expected[matchCount] || /[•●*]/.test(character)) matchCount++;
  }
  return matchCount >= expected.length;
}

/** A tag input moves each completed token out of the field, into a chip before it.
 * @param {Element} field @param {string} text */
function containsTokens(field, text) {
  const tokens = text.split(/[,;\s]+/);
  const wrapper = [...walkAncestors(field)].slice(1, 4).findLast((ancestor) => ancestor.querySelectorAll("input").length === 1);
  return tokens.length > 1 && Boolean(wrapper) && field.value.trim() === tokens.pop() &&
    tokens.every((token) => wrapper.innerText.includes(token));
}

/** @param {TextEntry} entry */
function isTextEntered({ fields, text, initialValue }) {
  const [field] = fields;
  // The page has accepted the value and moved on, as after the last digit of a one-time code.
  if (!field.isConnected || !isVisible(field)) return true;
  const value = fields.map(getFieldText).join("");
  if (normalizeSpace(value) === normalizeSpace(text)) return true;
  if (!normalizeSpace(text)) return value !== initialValue || !/[\p{L}\p{N}]/u.test(value) || /_/.test(value);
  if (value === initialValue && !(/[\p{L}\p{N}]/u.test(text) && /[\p{L}\p{N}]/u.test(value))) return containsTokens(field, text);
  if (field.isContentEditable) return containsText(value, text, RICH_TEXT_MARKUP);
  return containsText(value, text, MASK_SEPARATORS) || containsTokens(field, text);
}

/** Whether the field took the keys but holds other text, as when they arrive faster than a mask moves the caret. */
async function needsRetyping() {
  if (!textEntry || isTextEntered(textEntry)) return false;
  await waitForShortTimers();
  const [field] = textEntry.fields;
  const value = getFieldText(field);
  return !textEntry.focusLost && hasFocus(field) && Boolean(value) && value !== textEntry.initialValue &&
    !isTextEntered(textEntry);
}

/** Ends the text entry. Returns its error message, or "" if there is none. */
function finishTyping() {
  const entry = textEntry;
  textEntry = null;
  if (entry?.focusLost) return "The page moved the focus out of the field, so the rest of the text was not typed.";
  if (!entry || isTextEntered(entry)) return "";
  const [field] = entry.fields;
  const value = entry.fields.map(getFieldText).join("");
  if (value === entry.initialValue) return "The page did not let the text in. It may offer another way to set this field.";
  /** @param {string} text */
  const quote = (text) => JSON.stringify(truncateText(text, 200));
  const mismatch = isPassword(field) || isCardField(field) ? "The field's value differs from the typed text."
    : `The field should hold ${quote(entry.text)}, but holds ${quote(value)}.`;
  return isAtMaxLength(field) ? `${mismatch} Its maxlength is ${field.maxLength}.` : mismatch;
}

/** @param {CommandRequest} request */
async function getSliderValue(request) {
  const readValue = () => Number(getElement(request.id, request.document).getAttribute("aria-valuenow"));
  if (readValue() === request.before) await waitForFrame();
  return readValue();
}

/** Toggles or selects option `request.index` of a <select>, whose popup receives no input events. Without it, returns the labels.
 * @param {CommandRequest} request */
function selectOption(request) {
  const element = getActionableElement(request);
  if (element.localName !== "select") return null;
  scrollToHitPoint(element);
  const options = [...element.options].filter((option) => !option.hidden);
  if (request.index === undefined) return options.map((option) => [option.label, option.value]);
  const option = options[request.index];
  if (!option || option.matches(":disabled")) throw new ElementNotReadyError("has that option disabled");
  startTracking();
  highlightElement(element);
  element.focus();
  option.selected = element.multiple ? !option.selected : true;
  dispatchChangeEvents(element);
  return [];
}

/** Returns the ids of the snapshot elements in the popup that a combobox references with aria-controls or aria-owns.
 * @param {CommandRequest} request */
function getPopupIds(request) {
  const combobox = getElement(request.id, request.document);
  const popupId = (combobox.getAttribute("aria-controls") ?? combobox.getAttribute("aria-owns"))?.split(" ")[0];
  let popup = popupId && combobox.getRootNode().getElementById(popupId);
  // A virtual list may reference an empty listbox for screen readers, as a sibling of the rendered options.
  if (popup && isVisible(popup) && isVisuallyHidden(popup)) popup = popup.parentElement;
  if (!popup || isWithin(combobox, popup)) return [];
  return [...popup.querySelectorAll("*")].filter((element) => snapshotRoles.has(element)).map(getElementId);
}

/** Scrolls the list that contains an option to its start, or down by one page. Returns whether it moved.
 * @param {CommandRequest} request */
async function scrollList({ id, document: expectedDocumentId, comboboxId, toStart }) {
  const combobox = elementsById.get(comboboxId)?.deref();
  const list = [...walkAncestors(getElement(id, expectedDocumentId))].slice(1).find((ancestor) =>
    ancestor.scrollHeight > ancestor.clientHeight + 2 && /auto|scroll|hidden/.test(getComputedStyle(ancestor).overflowY));
  if (!list || isWithin(combobox, list)) return false;
  startTracking();
  const previousTop = list.scrollTop;
  list.scrollBy({ top: toStart ? -previousTop : list.clientHeight, behavior: "instant" });
  const moved = Math.abs(list.scrollTop - previousTop) >= 1;
  if (moved) await waitForFrame(); // the scroll event, from which a virtual list renders its rows
  return moved;
}

/** @param {CommandRequest} request */
function blurElement(request) {
  startTracking();
  getElement(request.id, request.document).blur();
}

/** Scrolls and returns null. If nothing is scrollable, returns [x, y, distance] for a wheel event, which maps handle.
 * @param {CommandRequest} request */
function scrollView({ id, document: expectedDocumentId, direction }) {
  const page = document.scrollingElement ?? document.documentElement;
  const vertical = !/left|right/.test(direction);
  /** @param {Element} scroller */
  const canScroll = (scroller) => (scroller === page || scrollAreas.includes(scroller) || scroller.localName === "textarea") &&
    (vertical ? scroller.scrollHeight > scroller.clientHeight + 2 : scroller.scrollWidth > scroller.clientWidth + 2);
  /** @param {Element} scroller */
  const getClientArea = (scroller) => scroller.clientWidth * scroller.clientHeight;
  /** @param {Element} scroller */
  const isLarge = (scroller) => getClientArea(scroller) > innerWidth * innerHeight * 0.4;
  const scroller = (id ? [...walkAncestors(getElement(id, expectedDocumentId))].filter((ancestor) => ancestor !== page)
    : [...[...walkAncestors(getElementAt(innerWidth / 2, innerHeight / 2))].filter(isLarge), page,
      ...scrollAreas.sort((a, b) => getClientArea(b) - getClientArea(a))]).find(canScroll);
  startTracking();
  if (!scroller) return id ? [...scrollToHitPoint(getElement(id, expectedDocumentId)), 200]
    : [innerWidth / 2, innerHeight / 2, innerHeight / 2];
  const sign = /up|left|top/.test(direction) ? -1 : 1;
  const amount = /top|bottom/.test(direction) ? scroller.scrollHeight
    : 0.9 * Math.min(vertical ? innerHeight : innerWidth, vertical ? scroller.clientHeight : scroller.clientWidth);
  scroller.scrollBy({ [vertical ? "top" : "left"]: sign * amount, behavior: "instant" });
  return null;
}

/** @param {CommandRequest & { ignoredUrl?: string }} request */
async function takeSnapshot(request) {
  ignoredUrlPattern = request.ignoredUrl ? new RegExp(request.ignoredUrl) : null;
  const missed = clickGuard?.isHit === false;
  clickGuard = null;
  scrollSpacer.remove();
  const activity = await waitForIdle();
  const typingError = finishTyping();
  const state = { ...activity, missed, problem: missed ? "The page moved just before the click, so nothing was clicked." : typingError };
  if (request.waitOnly) return state;
  const snapshot = buildSnapshot(request);
  for (const line of snapshot.lines) if (typeof line !== "string" && line.frame) applyFrameMatrix(line);
  return { ...state, ...snapshot };
}

/** @param {CommandRequest} request */
function getElementContexts({ ids, document: expectedDocumentId }) {
  const elements = ids.map((id) => expectedDocumentId === documentId && elementsById.get(id)?.deref());
  return elements.map((element) => (element?.isConnected ? getElementContext(element) : null));
}

/** Returns the values of the password inputs under `root`, including those in shadow trees.
 * @param {ParentNode} root @returns {string[]} */
function collectPasswords(root) {
  return [...root.querySelectorAll("*")].flatMap((element) => {
    if (element.matches("input[type=password]")) return [element.value];
    return getShadowRoot(element) ? collectPasswords(getShadowRoot(element)) : [];
  });
}

const getPasswordValues = () => collectPasswords(document);
/** @param {CommandRequest} request */
const acceptsMultipleFiles = (request) => {
  const element = getElement(request.id, request.document);
  return (element.control ?? element).multiple;
};

/** @type {Record<string, (request: CommandRequest) => unknown>} */
const commands = { releaseHighlight: () => expireHighlight(HIGHLIGHT_AFTER_SNAPSHOT_MS),
  takeSnapshot, getElementContexts, inspectTarget, getClickPoint,
  mapPointFromFrame, prepareKeys, prepareTyping, selectContent, waitForShortTimers,
  needsRetyping, getSliderValue, selectOption, getPopupIds, scrollList, blurElement, scrollView,
  startTracking, getPasswordValues, acceptsMultipleFiles };
const stringify = JSON.stringify; // the version from builtins.js, which ignores toJSON

Object.defineProperty(window, "__deskhand", {
  value: Object.freeze({
    element: getElement,
    /** @param {string} name @param {CommandRequest} request */
    async run(name, request) {
      suspendOverrides();
      try {
        return stringify({ value: (await commands[name](request)) ?? null });
      } catch (error) {
        if (error instanceof ElementNotReadyError) return stringify({ notReady: error.message });
        throw error;
      } finally {
        resumeOverrides();
      }
    },
  }),
});
if (document.readyState === "loading") startTracking();
