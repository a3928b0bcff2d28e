// The composed tree (through shadow roots and slots), element ids, and the listeners that the page registers.

const POINTER_EVENTS = ["click", "dblclick", "mousedown", "mouseup", "pointerdown", "pointerup", "contextmenu",
  "mouseenter", "mouseover", "dragstart", "drop"];
const KEY_EVENTS = ["keydown", "keypress", "keyup"];
const pointerListenerTargets = new WeakSet();
const keyListenerTargets = new WeakSet();
const shadowRootsByHost = new WeakMap();
const visitedShadowRoots = new Set();
const passwordFields = new WeakSet(); // includes fields whose type the page has since changed to text

wrapMethod(EventTarget.prototype, "addEventListener", (original, receiver, args) => {
  if (POINTER_EVENTS.includes(args[0])) pointerListenerTargets.add(receiver ?? window);
  else if (KEY_EVENTS.includes(args[0])) keyListenerTargets.add(receiver ?? window);
  return original.apply(receiver, args);
});
wrapMethod(Element.prototype, "attachShadow", (original, receiver, args) => {
  const root = original.apply(receiver, args);
  shadowRootsByHost.set(receiver, root);
  return root;
});

/** @param {Element} element */
const getShadowRoot = (element) => element.shadowRoot ?? shadowRootsByHost.get(element);
/** @param {Element} node @returns {Element} */
const getComposedParent = (node) => node.assignedSlot ?? node.parentElement ?? node.parentNode?.host ?? null;

/** @param {Element} node */
function* walkAncestors(node) {
  for (; node; node = getComposedParent(node)) yield node;
}

/** @param {Element} node @param {Element} container */
function isWithin(node, container) {
  for (const ancestor of walkAncestors(node)) if (ancestor === container) return true;
  return false;
}

/** @param {Element} element @param {(root: ShadowRoot) => Element} selectChild */
function descendShadowRoots(element, selectChild) {
  for (let next; element && (next = getShadowRoot(element) && selectChild(getShadowRoot(element))) && next !== element; ) {
    element = next;
  }
  return element;
}

/** @param {number} x @param {number} y */
const getElementAt = (x, y) => descendShadowRoots(document.elementFromPoint(x, y), (root) => root.elementFromPoint(x, y));
const getFocusedElement = () => descendShadowRoots(document.activeElement, (root) => root.activeElement);

// An id is stable for the element's lifetime and is never reused.
const documentId = Math.random().toString(36).slice(2);
const idsByElement = new WeakMap();
const elementsById = new Map();
const idFinalizer = new FinalizationRegistry((id) => elementsById.delete(id));
let lastElementId = 0;

/** @param {Element} element */
function getElementId(element) {
  if (!idsByElement.has(element)) {
    idsByElement.set(element, ++lastElementId);
    elementsById.set(lastElementId, new WeakRef(element));
    idFinalizer.register(element, lastElementId);
  }
  return idsByElement.get(element);
}

// A snapshot skips subtrees whose rect is outside the viewport. Positioned descendants can still be visible,
// so they are indexed, and only mutated subtrees are scanned again.
const positionedElements = new Set();
/** @type {Set<Node>} */
let dirtyRoots = new Set([document]);
let scannedLayoutKey = "";

const mutationObserver = new MutationObserver(withoutOverrides(recordMutations));
const OBSERVER_OPTIONS = { subtree: true, childList: true, attributes: true, characterData: true, attributeOldValue: true };
mutationObserver.observe(document, OBSERVER_OPTIONS);

/** @param {MutationRecord[]} records */
function recordMutations(records) {
  for (const record of records) {
    if (record.target === highlightOverlay || record.addedNodes[0] === highlightOverlay ||
      record.removedNodes[0] === highlightOverlay) continue;
    if (record.attributeName === "type" && record.oldValue === "password") passwordFields.add(record.target);
    markActivity();
    if (dirtyRoots.has(document)) continue;
    if (record.type === "attributes") dirtyRoots.add(record.target);
    for (const node of record.addedNodes) if (node.nodeType === Node.ELEMENT_NODE) dirtyRoots.add(node);
    if (dirtyRoots.size > 500) dirtyRoots = new Set([document]);
  }
}

/** @param {any} root */
function scanSubtree(root) {
  const descendants = root.querySelectorAll("*");
  for (let index = root.nodeType === Node.ELEMENT_NODE ? -1 : 0; index < descendants.length; index++) {
    const element = index < 0 ? root : descendants[index];
    const position = getComputedStyle(element).position;
    if (position === "fixed" || position === "absolute") positionedElements.add(element);
    else positionedElements.delete(element);
    const shadow = getShadowRoot(element);
    if (shadow) {
      mutationObserver.observe(shadow, OBSERVER_OPTIONS);
      scanSubtree(shadow);
    }
  }
}

function getPositionedElements() {
  const layoutKey = `${document.styleSheets.length} ${innerWidth} ${document.readyState}`;
  if (layoutKey !== scannedLayoutKey) dirtyRoots = new Set([document]);
  scannedLayoutKey = layoutKey;
  for (const root of dirtyRoots) if (root.isConnected && !dirtyRoots.has(root.parentNode)) scanSubtree(root);
  dirtyRoots = new Set();
  for (const element of positionedElements) if (!element.isConnected || element === highlightOverlay)
    positionedElements.delete(element);
  return positionedElements;
}
