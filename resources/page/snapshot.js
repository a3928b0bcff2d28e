// Builds the snapshot: the content in or near the viewport, in reading order, as text lines and element lines.

const VIEWPORT_MARGIN_RATIO = 0.2; // of the viewport height, included above and below it
const MAX_NAME_LENGTH = 200; // longer content follows the element as text lines
const NON_RENDERED_TAGS = new Set(["script", "style", "template", "noscript", "head", "datalist", "defs", "title", "desc"]);
const MAX_ICON_NAME_LENGTH = 24;
const CELL_SELECTOR = "td, [role=cell], [role=gridcell]";
const LEAF_TAGS = new Set([...FIELD_TAGS, "canvas", "video", "audio", "object"]);
const INFINITE_RECT = { left: -Infinity, top: -Infinity, right: Infinity, bottom: Infinity };
const snapshotRoles = new WeakMap(); // of every element that a snapshot has included
const snapshotNames = new WeakMap();
/** @type {Element[]} */
let scrollAreas = [];
// These tables are read with computed keys, which would find a page's additions to Object.prototype.
for (const table of [INPUT_ROLES, INPUT_FORMATS]) Object.setPrototypeOf(table, null);

/** @param {Rect} a @param {Rect} b */
const overlaps = (a, b) => a.bottom > b.top && a.top < b.bottom && a.right > b.left && a.left < b.right;
/** @param {Rect} a @param {Rect} b */
const encloses = (a, b) => a.top <= b.top && a.bottom >= b.bottom && a.left <= b.left && a.right >= b.right;
/** @param {Rect} a @param {Rect} b */
const intersect = (a, b) => ({ left: Math.max(a.left, b.left), top: Math.max(a.top, b.top),
  right: Math.min(a.right, b.right), bottom: Math.min(a.bottom, b.bottom) });
const getViewportRect = () => ({ left: 0, top: 0, right: innerWidth, bottom: innerHeight });
/** @param {Line[]} lines */
const joinLineText = (lines) => normalizeSpace(lines.map((line) =>
  (typeof line === "string" ? line : line.text ?? "")).join(" "));
/** @param {Line} line */
const isElementLine = (line) => typeof line !== "string";

/** @param {Element} element @param {CSSStyleDeclaration} style */
function isScrollable(element, style) {
  return (/auto|scroll/.test(style.overflowY) && element.scrollHeight > element.clientHeight + 2) ||
    (/auto|scroll/.test(style.overflowX) && element.scrollWidth > element.clientWidth + 2);
}

/** Returns the rect of the contents of `node`, for text, wrappers of floats and `display: contents`.
 * @param {Element} element */
function getContentRect(element) {
  const range = document.createRange();
  range.selectNodeContents(element);
  return range.getBoundingClientRect();
}

/** Returns how far `element` can scroll in each direction, in multiples of its client size.
 * @param {Element} element */
function getScrollExtent(element) {
  const scrollOffsetX = Math.abs(element.scrollLeft);
  const height = element === document.scrollingElement ? innerHeight : element.clientHeight;
  const hidden = { above: element.scrollTop / height, below: (element.scrollHeight - element.scrollTop) / height - 1,
    sideways: Math.max(scrollOffsetX, element.scrollWidth - scrollOffsetX - element.clientWidth) / element.clientWidth };
  return Object.fromEntries(Object.entries(hidden).map(([side, amount]) => [side, amount > 0.02 ? amount : 0]));
}

class LineBuffer {
  /** @type {Line[]} */
  lines = [];
  pendingText = "";

  breakLine() {
    const text = this.pendingText.replace(/[ \t]+/g, " ").trim();
    this.pendingText = "";
    // Omit a label that repeats the name of the adjacent field.
    if (text && this.lines.at(-1)?.label !== text) this.lines.push(text);
  }

  /** @param {...Line} lines */
  add(...lines) {
    this.breakLine();
    for (const line of lines) {
      if (line.label && line.label === this.lines.at(-1)) this.lines.pop();
      this.lines.push(line);
    }
  }

  finish() {
    this.breakLine();
    return this.lines;
  }
}

class SnapshotWalker {
  range = document.createRange();
  requiredElements = new Set();
  /** @type {[Element, DOMRect][]} */
  overlays = [];
  canvasArea = 0; // in square pixels

  /** `visibleRect` is the region of this frame that is visible in its parent.
   * @param {boolean} isFullPage @param {Rect} visibleRect */
  constructor(isFullPage, visibleRect) {
    this.isFullPage = isFullPage;
    const margin = innerHeight * VIEWPORT_MARGIN_RATIO;
    const page = { ...INFINITE_RECT, top: -scrollY, left: document.dir === "rtl" ? -Infinity : -scrollX };
    this.captureRect = isFullPage ? page : intersect(intersect(page, visibleRect ?? INFINITE_RECT),
      { left: 0, right: innerWidth, top: -margin, bottom: innerHeight + margin });
    for (const element of getPositionedElements()) {
      const rect = element.getBoundingClientRect();
      if (!overlaps(rect, this.captureRect)) continue;
      this.overlays.push([element, rect]);
      for (const ancestor of walkAncestors(element)) this.requiredElements.add(ancestor);
    }
  }

  /** @param {Element} element @param {Scope} scope @param {LineBuffer} buffer */
  visitChildren(element, scope, buffer) {
    const shadow = getShadowRoot(element);
    if (shadow) visitedShadowRoots.add(shadow);
    const slotted = element.localName === "slot" ? element.assignedNodes() : [];
    /** @param {any} node */
    const visit = (node) => {
      if (node.nodeType === Node.ELEMENT_NODE) this.visitElement(node, scope, buffer);
      else if (node.nodeType === Node.TEXT_NODE && scope.isTextVisible) this.visitText(node, scope, buffer);
    };
    if (slotted.length) slotted.forEach(visit);
    else for (let node = (shadow ?? element).firstChild; node; node = node.nextSibling) visit(node);
  }

  /** @param {Text} node @param {Scope} scope @param {LineBuffer} buffer */
  visitText(node, scope, buffer) {
    let text = node.data;
    const isBlank = !/\S/.test(text);
    if (!scope.isInsideClip && !isBlank) {
      this.range.selectNodeContents(node);
      const rect = this.range.getBoundingClientRect();
      if (!overlaps(rect, scope.clip)) return;
      if (text.length > 400 && !encloses(scope.clip, rect)) text = this.getVisibleSubstring(node, scope.clip);
    }
    if (!isBlank && isTextCamouflaged(node, scope.style)) text = " ";
    if (!scope.preservesNewlines) buffer.pendingText += text.replace(/\s+/g, " ");
    else text.split("\n").forEach((line, index) => (index && buffer.breakLine(), (buffer.pendingText += line)));
  }

  /** @param {Text} node @param {Rect} clip */
  getVisibleSubstring(node, clip) {
    /** @param {number} y */
    const findOffsetBelow = (y) => {
      let [low, high] = [0, node.length];
      while (low < high) {
        const middle = (low + high) >> 1;
        this.range.setStart(node, middle);
        this.range.setEnd(node, Math.min(middle + 8, node.length));
        if (this.range.getBoundingClientRect().top > y) high = middle;
        else low = middle + 1;
      }
      return low;
    };
    return node.data.slice(findOffsetBelow(clip.top - 20), findOffsetBelow(clip.bottom));
  }

  /** @param {Element} element @param {Scope} parentScope @param {LineBuffer} buffer */
  visitElement(element, parentScope, buffer) {
    let rect = element.getBoundingClientRect();
    const hasSize = rect.width > 0 && rect.height > 0;
    if (hasSize && !overlaps(rect, parentScope.clip) && !this.requiredElements.has(element)) {
      // Content can overflow an element that is outside the clip rect.
      const overflow = rect.top < parentScope.clip.bottom && rect.top + element.scrollHeight > parentScope.clip.top &&
        rect.left < parentScope.clip.right && rect.left + element.scrollWidth > parentScope.clip.left;
      if (!overflow) return;
    }
    const tag = element.localName;
    if (NON_RENDERED_TAGS.has(tag) || element === highlightOverlay) return;
    const style = getComputedStyle(element);
    const { display, position } = style;
    if (display !== "contents" && !element.checkVisibility()) return;
    if (!hasSize && (tag === "a" || display === "contents") && getDeclaredRole(element)) rect = getContentRect(element);
    if (tag === "br") return buffer.breakLine();
    // A transparent native input over a styled replica is the actual click target.
    const isPicker = tag === "select" || (tag === "input" && (!isEditable(element) || element.role === "combobox"));
    if (style.opacity === "0" && !isPicker) return;
    if (isIconLabel(element, rect, style)) return void (buffer.pendingText += ` ${normalizeSpace(element.textContent)} `);
    if (style.clip.startsWith("rect(0px, 0px, 0px") || /^inset\((50|100)%/.test(style.clipPath)) return;

    const clip = position === "fixed" ? intersect(this.captureRect, getViewportRect())
      : position === "absolute" ? parentScope.positionedClip : parentScope.clip;
    const isShown = style.visibility === "visible" && rect.width > 1 && rect.height > 1 && overlaps(rect, clip);
    const scope = this.createScope(element, style, rect, clip, parentScope);
    const isBlock = !/^(inline|contents|ruby)/.test(display);
    const hasSpacing = !isBlock && parseFloat(style.marginLeft) + parseFloat(style.marginRight) +
      parseFloat(style.paddingLeft) > 2;
    const addSeparator = () => (isBlock ? buffer.breakLine() : (buffer.pendingText += hasSpacing ? " " : ""));
    addSeparator();

    const pdfUrl = isShown && getPdfUrl(element);
    if (pdfUrl) return buffer.add(...describePdf(element, pdfUrl, rect));
    if (tag === "iframe" || tag === "frame") {
      if (isShown) buffer.add(this.describeFrame(element, rect, clip));
      return;
    }
    if (isShown && scope.isScrollable) this.addScrollArea(element, buffer);
    const role = getDeclaredRole(element) ?? this.inferRole(element, style, rect, parentScope, scope);
    if (role && isShown) this.visitInteractive(element, role, rect, scope, buffer);
    else if (tag === "img") buffer.pendingText += isShown && element.alt ? ` (image: ${element.alt}) ` : "";
    else if (isShown && getCellIconName(element)) buffer.pendingText += ` (image: ${getCellIconName(element)}) `;
    else if (tag === "progress" || tag === "meter") buffer.pendingText += isShown ? ` (${element.value} of ${element.max}) ` : "";
    else if (!LEAF_TAGS.has(tag)) this.visitContent(element, scope, buffer);
    addSeparator();
  }

  /** Returns the state that the children of `element` inherit: clip rects and text rendering.
   * @param {Element} element @param {CSSStyleDeclaration} style @param {DOMRect} rect @param {Rect} clip
   * @param {Scope} parentScope */
  createScope(element, style, rect, clip, parentScope) {
    const isRootScroller = element === document.documentElement ||
      (element === document.body && getComputedStyle(document.documentElement).overflow === "visible");
    /** @type {Scope} */
    const scope = { clip, style, cursor: style.cursor, interactiveRole: parentScope.interactiveRole, isDelegated: false };
    if (!isRootScroller && style.overflow !== "visible" && !/^(inline|contents)$/.test(style.display)) {
      scope.isScrollable = !FIELD_TAGS.has(element.localName) && isScrollable(element, style);
      const margin = scope.isScrollable ? Math.min(rect.height, innerHeight * VIEWPORT_MARGIN_RATIO) : -1;
      const [x, y] = [style.overflowX === "visible" ? Infinity : -1, style.overflowY === "visible" ? Infinity : margin];
      const inner = { left: rect.left - x, right: rect.right + x, top: rect.top - y, bottom: rect.bottom + y };
      scope.clip = !(scope.isScrollable && this.isFullPage) ? intersect(clip, inner) : overlaps(rect, clip) ? INFINITE_RECT
        : clip;
      if (scope.clip.right <= scope.clip.left || scope.clip.bottom <= scope.clip.top) scope.clip = EMPTY_RECT;
    }
    const isContainingBlock = style.position !== "static" || style.transform !== "none";
    scope.positionedClip = isContainingBlock ? scope.clip : parentScope.positionedClip;
    scope.isInsideClip = rect.width > 1 && encloses(scope.clip, rect) && style.textIndent === "0px";
    scope.preservesNewlines = /^(preserve|break)/.test(style.whiteSpaceCollapse);
    const isCollapsed = style.contentVisibility === "hidden" || (element.localName === "details" && !element.open);
    scope.isTextVisible = style.visibility === "visible" && parseFloat(style.fontSize) > 1 && !isCollapsed;
    return scope;
  }

  /** @param {Element} element @param {CSSStyleDeclaration} style @param {Rect} rect @param {Scope} parentScope
   * @param {Scope} scope */
  inferRole(element, style, rect, parentScope, scope) {
    if (element.getAttribute("draggable") === "true") return "draggable";
    const hasInteractiveCursor = INTERACTIVE_CURSORS.test(style.cursor) && style.cursor !== parentScope.cursor &&
      !WIDGET_ROLES.has(parentScope.interactiveRole);
    if (!(hasInteractiveCursor || parentScope.isDelegated || hasPointerListener(element)) ||
      element.localName === "label" && element.control) return null;
    // Listeners in a button's shadow tree belong to the button.
    if (parentScope.interactiveRole === "button" && element.getRootNode() instanceof ShadowRoot) return null;
    // Large elements with listeners are framework roots or backdrops, not controls.
    const visibleRect = intersect(rect, getViewportRect());
    const isLarge = (visibleRect.right - visibleRect.left) * (visibleRect.bottom - visibleRect.top) > innerWidth * innerHeight * 0.5;
    const isListContainer = /^(ul|ol|tbody|table)$/.test(element.localName) ||
      (!hasInteractiveCursor && !parentScope.isDelegated && isList(element));
    scope.isDelegated = isListContainer && !parentScope.interactiveRole;
    if (isListContainer || (!hasInteractiveCursor &&
      (isLarge || element === document.body || element === document.documentElement))) return null;
    return /grab|move|resize/.test(style.cursor) ? "draggable" : "clickable";
  }

  /** @param {Element} element @param {Scope} scope @param {LineBuffer} buffer */
  visitContent(element, scope, buffer) {
    if (element.localName === "tr" || element.getAttribute("role") === "row") return this.visitRow(element, scope, buffer);
    if (scope.isTextVisible && scope.isInsideClip) buffer.pendingText += getPseudoText(element, "::before");
    this.visitChildren(element, scope, buffer);
    if (scope.isTextVisible && scope.isInsideClip) buffer.pendingText += getPseudoText(element, "::after");
  }

  /** @param {Element} element @param {Scope} scope */
  collectLines(element, scope, visit = this.visitContent) {
    const buffer = new LineBuffer();
    visit.call(this, element, scope, buffer);
    return buffer.finish();
  }

  /** @param {Element} element @param {Scope} scope @param {LineBuffer} buffer */
  visitRow(element, scope, buffer) {
    // Disable horizontal clipping, so that columns align when the row is wider than the viewport.
    const rowScope = { ...scope, clip: { ...scope.clip, left: -Infinity, right: Infinity } };
    const cells = [...element.children].filter(isVisible).map((cell) => this.collectLines(cell, rowScope, this.visitElement));
    const isLayoutRow = cells.length < 2 || cells.some((cell) => cell.length > 8 || /^\| /.test(`${cell[0]}`));
    if (isLayoutRow) return cells.forEach((cell) => cell.forEach((line) => buffer.add(line)));
    if (cells.some((cell) => cell.length)) buffer.add(`| ${cells.map((cell) => joinLineText(cell).replaceAll("|", "\\|")).join(" | ")} |`);
    buffer.add(...cells.flat().filter(isElementLine));
  }

  /** @param {Element} element @param {string} role @param {DOMRect} rect @param {Scope} scope @param {LineBuffer} buffer */
  visitInteractive(element, role, rect, scope, buffer) {
    const isLeaf = LEAF_TAGS.has(element.localName) || element.isContentEditable;
    const lines = isLeaf ? [] : this.collectLines(element,
      { ...scope, interactiveRole: role, clip: this.expandClip(rect, scope), isInsideClip: true });
    const text = joinLineText(lines);
    // A tab or menu item often contains a link with the same name.
    if (role !== "clickable" && lines.length === 1 && lines[0].role === "link") lines[0] = lines[0].name;
    const nested = lines.filter(isElementLine);
    const isInferred = role === "clickable";
    // A wrapper's listener handles its nested controls. The wrapper of a combobox also renders its value.
    if (isInferred && nested.length && lines.every(isElementLine)) return lines.forEach((line) => buffer.add(line));
    if (isInferred && lines.length === 2 && nested[0]?.role === "combobox")
      return buffer.add({ ...nested[0], value: nested[0].value || text });
    const fitsInName = !nested.length && lines.length <= 3 && text.length <= MAX_NAME_LENGTH && !/^\| /.test(`${lines[0]}`);
    const line = describeElement(element, role, fitsInName ? text.replace(/^\(image: (.*)\)$/, "$1")
      : truncateText(getLeadingText(lines) || text, 60));
    snapshotRoles.set(element, role);
    snapshotNames.set(element, { name: line.name, nameKey: getNameKey(element), hasNestedElements: nested.length > 0 });
    if (FIELD_TAGS.has(getControl(element).localName)) line.label = line.name;
    line.text = fitsInName ? (isLeaf ? line.value ?? (role === "button" ? line.name : "") : text) : "";
    line.box = [rect.left, rect.top, rect.right, rect.bottom].map(Math.round);
    if (!this.isFullPage && this.isCovered(element, rect)) line.covered = true;
    if (role === "canvas") this.canvasArea += rect.width * rect.height;
    buffer.add(line);
    if (this.isFullPage && line.value?.length === MAX_VALUE_LENGTH)
      buffer.add(...getValue(element, role).split("\n").filter(normalizeSpace));
    if (!fitsInName) lines.forEach((inner) => buffer.add(inner));
    else if (text && !isLeaf && !line.name.includes(text) && !text.startsWith("(image: ")) line.value ??= text;
  }

  /** Expands `clip` to include `rect`, so that the name of a partly visible element does not depend on the scroll position.
   * @param {DOMRect} rect @param {Scope} scope */
  expandClip(rect, { clip }) {
    if (rect.height > innerHeight / 2) return clip;
    return { left: Math.min(clip.left, rect.left), right: Math.max(clip.right, rect.right),
      top: Math.min(clip.top, rect.top), bottom: Math.max(clip.bottom, rect.bottom) };
  }

  /** @param {Element} element @param {Rect} rect */
  isCovered(element, rect) {
    const [x, y] = [(rect.left + rect.right) / 2, (rect.top + rect.bottom) / 2];
    const point = { left: x, right: x, top: y, bottom: y };
    if (!encloses(getViewportRect(), point)) return false;
    const overlaysAtPoint = this.overlays.filter(([overlay, overlayRect]) =>
      encloses(overlayRect, point) && !isWithin(element, overlay));
    const hitElement = overlaysAtPoint.length ? getElementAt(x, y) : null;
    return overlaysAtPoint.some(([overlay]) => isWithin(hitElement, overlay)) && !isWithin(hitElement, element) &&
      !isHitOnElement(element, hitElement);
  }

  /** @param {Element} element @param {LineBuffer} buffer */
  addScrollArea(element, buffer) {
    scrollAreas.push(element);
    if (!snapshotRoles.has(element)) snapshotRoles.set(element, "scrollarea");
    if (getDeclaredRole(element) || this.isFullPage) return;
    snapshotNames.set(element, { name: getAriaLabel(element), nameKey: getNameKey(element) });
    buffer.add({ id: getElementId(element), role: "scrollarea", name: getAriaLabel(element), states: [],
      extent: getScrollExtent(element) });
  }

  /** @param {Element} element @param {Rect} rect @param {Rect} clip @returns {ElementLine} */
  describeFrame(element, rect, clip) {
    const [x, y] = getFrameOrigin(element);
    const visibleRect = { left: clip.left - x, right: clip.right - x, top: clip.top - y, bottom: clip.bottom - y };
    snapshotRoles.set(element, "frame");
    return { id: getElementId(element), role: "frame", name: getAriaLabel(element) || normalizeSpace(element.title), states: [],
      frame: { x, y, part: this.isFullPage ? null : visibleRect }, backdrop: getFrameBackdrop(element) };
  }
}

const EMPTY_RECT = { left: Infinity, top: Infinity, right: -Infinity, bottom: -Infinity };

/** Returns the table cell that contains `element`, if it has no text but that of `element`. @param {Element} element */
function getOwnCell(element) {
  const cell = element.closest(CELL_SELECTOR);
  return cell && cell !== element && normalizeSpace(cell.textContent) === normalizeSpace(element.textContent) ? cell : null;
}

/** Whether `element` is the screen reader text of a cell that shows only an icon. Other hidden text stays out of the
 * snapshot, and the length limit keeps a page from passing instructions this way.
 * @param {Element} element @param {DOMRect} rect @param {CSSStyleDeclaration} style */
function isIconLabel(element, rect, style) {
  if (style.position !== "absolute" || rect.width > 1 || rect.height > 1) return false;
  const cell = getOwnCell(element);
  if (!cell || !isIconName(normalizeSpace(element.textContent)) || element.closest("a, button")) return false;
  return [...cell.querySelectorAll("*")].some((icon) => {
    const iconRect = icon.getBoundingClientRect();
    return iconRect.width > 4 && iconRect.height > 4 && !icon.contains(element);
  });
}

/** Returns the accessible name of an icon that is the only content of its cell, or "". @param {Element} element */
function getCellIconName(element) {
  const isSvg = element.localName === "svg";
  if (!isSvg && !/^(i|span)$/.test(element.localName)) return "";
  const name = normalizeSpace(element.getAttribute("aria-label") || element.getAttribute("title") ||
    (isSvg && element.querySelector("title")?.textContent) || "");
  const hasText = !isSvg && normalizeSpace(element.textContent);
  return isIconName(name) && !hasText && !element.closest("a, button") && getOwnCell(element) ? name : "";
}

/** @param {string} text */
const isIconName = (text) => text.length > 0 && text.length <= MAX_ICON_NAME_LENGTH && text.split(" ").length <= 3;

/** @param {Line[]} lines */
const getLeadingText = (lines) => joinLineText(lines.slice(0, 1)).replace(/^\| (.*?) \|.*/, "$1");

/** Whether the children of `element` are homogeneous, which suggests a delegated listener.
 * @param {Element} element */
function isList(element) {
  const children = element.children;
  const [first] = children;
  return children.length > 2 && [...children].slice(0, 5).every((child) =>
    child.localName === first.localName && child.classList[0] === first.classList[0]);
}

/** @param {Element} element @param {string} pseudo */
function getPseudoText(element, pseudo) {
  const style = getComputedStyle(element, pseudo);
  const text = /^"(.*)"$/.exec(style.content)?.[1];
  return text && /[\p{L}\p{N}]/u.test(text) && style.display !== "none" && style.opacity !== "0" &&
    style.visibility === "visible" && !isPseudoTextCamouflaged(element, style) ? text : "";
}

/** @param {Element} frame */
function getFrameOrigin(frame) {
  const rect = frame.getBoundingClientRect();
  const style = getComputedStyle(frame);
  return [rect.left + frame.clientLeft + parseFloat(style.paddingLeft),
    rect.top + frame.clientTop + parseFloat(style.paddingTop)];
}

/** Returns the selected text if `lines` contain it, or else only its length: a selection can include hidden content.
 * @param {Line[]} lines */
function getSelectedText(lines) {
  const focusedElement = getFocusedElement();
  const text = getSelection()?.isCollapsed === false || focusedElement?.selectionEnd > focusedElement?.selectionStart
    ? normalizeSpace(`${getSelection()}`) : "";
  if (!text || (focusedElement && isPassword(focusedElement))) return "";
  return JSON.stringify(lines).includes(JSON.stringify(text).slice(1, -1)) ? text : `(${text.length} characters)`;
}

/** @param {CommandRequest} request */
function buildSnapshot({ whole, part, backdrop }) {
  const root = document.documentElement;
  visitedShadowRoots.clear();
  scrollAreas = [];
  const walker = new SnapshotWalker(whole, part);
  walker.requiredElements.add(root).add(document.body);
  const lines = root ? withPaintCache(backdrop, () =>
    walker.collectLines(root, { clip: walker.captureRect, positionedClip: walker.captureRect }, walker.visitElement)) : [];
  if (document.contentType === "application/pdf") lines.push("(a PDF file, which cannot be read as text here)");
  return { document: documentId, title: document.title, lines, canvasRatio: walker.canvasArea / (innerWidth * innerHeight),
    selected: getSelectedText(lines), size: [innerWidth, innerHeight], extent: root
      ? getScrollExtent(document.scrollingElement ?? root) : {} };
}

// Text contrast: detects text that is transparent or has the color of its background.

const MIN_CHANNEL_DIFFERENCE = 20; // of 255, between text and its background
const MEDIA_TAGS = new Set(["img", "video", "canvas", "iframe", "object", "embed", "image", "use", "path", "rect", "circle",
  "ellipse", "polygon"]);
const COLOR_PATTERN = /\b(?:rgba?|color|(?:ok)?l(?:ab|ch))\([^)]*\)/g;
/** @type {Color} */
const TRANSPARENT = [0, 0, 0, 0];
const parsedColors = new Map();
/** @type {Map<Element, Paint>} */
let paintCache = null; // set only during a snapshot, in which styles cannot change
/** @type {Map<Element, DOMRect>} */
let rectCache = null;
/** @type {Color} */
let frameBackdrop = null; // the parent document's color behind this frame, or null if unknown

/** @template T @param {Color} backdrop @param {() => T} callback */
function withPaintCache(backdrop, callback) {
  frameBackdrop = backdrop ?? null;
  paintCache = new Map();
  rectCache = new Map();
  try {
    return callback();
  } finally {
    paintCache = rectCache = null;
  }
}

/** Converts a computed CSS color to sRGB. @param {string} text @returns {Color} */
function parseColor(text) {
  if (!parsedColors.has(text)) {
    let channels = text.startsWith("rgb") && text.match(/[\d.]+/g).map(Number);
    if (!channels) {
      const context = new OffscreenCanvas(1, 1).getContext("2d");
      context.fillStyle = text;
      context.fillRect(0, 0, 1, 1);
      const pixel = context.getImageData(0, 0, 1, 1).data;
      channels = [pixel[0], pixel[1], pixel[2], pixel[3] / 255];
    }
    parsedColors.set(text, [channels[0], channels[1], channels[2], channels[3] ?? 1]);
  }
  return parsedColors.get(text);
}

/** Composites `top` over the opaque `bottom`. Null is an unknown color. @param {Color} top @param {Color} bottom
 * @returns {Color} */
function blendColors(top, bottom) {
  if (!top || top[3] === 1) return top;
  if (!bottom || top[3] === 0) return bottom;
  return bottom.map((channel, index) => (index < 3 ? top[index] * top[3] + channel * (1 - top[3]) : 1));
}

/** @param {Color} color @param {Color} background @param {number} opacity */
function hasContrast(color, background, opacity) {
  const difference = background ? Math.max(Math.abs(color[0] - background[0]), Math.abs(color[1] - background[1]),
    Math.abs(color[2] - background[2])) : 255;
  return difference * color[3] * opacity >= MIN_CHANNEL_DIFFERENCE;
}

/** Returns the background's color, or null for an image or a gradient of several colors.
 * @param {CSSStyleDeclaration} style */
function getBackgroundColor(style) {
  const color = parseColor(style.backgroundColor);
  const image = style.backgroundImage;
  if (image === "none") return color;
  const stops = new Set(image.includes("url(") ? [] : image.match(COLOR_PATTERN));
  return stops.size === 1 && color[3] === 0 ? parseColor([...stops][0]) : null;
}

/** @param {Element} element */
function usesDarkScheme(element) {
  const computedScheme = getComputedStyle(element).colorScheme;
  const scheme = computedScheme === "normal"
    ? document.querySelector("meta[name=color-scheme]")?.getAttribute("content") ?? "" : computedScheme;
  return scheme.includes("dark") && (!scheme.includes("light") || matchMedia("(prefers-color-scheme: dark)").matches);
}

/** Returns the color behind the root element, or null if unknown. @returns {Color} */
function getCanvasColor() {
  const isDark = usesDarkScheme(document.documentElement);
  if (window.top !== window) return isDark ? null : frameBackdrop;
  return isDark ? [18, 18, 18, 1] : [255, 255, 255, 1];
}

/** Returns the background and opacity that `element` and its ancestors produce, ignoring geometry.
 * @param {Element} element @param {CSSStyleDeclaration} [style] @returns {Paint} */
function getPaint(element, style) {
  let paint = paintCache?.get(element);
  if (paint) return paint;
  const parent = element && getPaint(getComposedParent(element));
  if (parent) {
    style ??= getComputedStyle(element);
    paint = { background: blendColors(getBackgroundColor(style), parent.background),
      opacity: parent.opacity * Number(style.opacity) };
  } else paint = { background: getCanvasColor(), opacity: 1 };
  paintCache?.set(element, paint);
  return paint;
}

/** @param {Element} element */
function getCachedRect(element) {
  const rect = rectCache?.get(element) ?? element.getBoundingClientRect();
  rectCache?.set(element, rect);
  return rect;
}

/** Returns every color that may be painted behind the center of `rect`, which is content of `element`.
 * @param {Element} element @param {Rect} rect */
function listBackdropColors(element, rect) {
  const [x, y] = [(rect.left + rect.right) / 2, (rect.top + rect.bottom) / 2];
  const point = { left: x, right: x, top: y, bottom: y };
  const background = getPaint(element).background;
  const colors = [background];
  const ancestors = new Set(walkAncestors(element));
  /** @param {Element} host */
  const addPseudoElements = (host) => {
    for (const pseudo of ["::before", "::after"]) {
      const style = getComputedStyle(host, pseudo);
      if (style.content !== "none" && /absolute|fixed/.test(style.position))
        colors.push(style.content.includes("url(") ? null : blendColors(getBackgroundColor(style), background));
    }
  };
  /** @param {Element} layer */
  const addLayer = (layer) => {
    if (ancestors.has(layer)) return;
    const layerRect = getCachedRect(layer);
    const isAtPoint = encloses(layerRect, point);
    if (!isAtPoint && layerRect.width && layerRect.height) return;
    if (isAtPoint && isVisible(layer)) {
      colors.push(MEDIA_TAGS.has(layer.localName) ? null : blendColors(getBackgroundColor(getComputedStyle(layer)), background));
      addPseudoElements(layer);
    }
    if (isAtPoint || isVisible(layer) || getComputedStyle(layer).display === "contents") addChildren(layer);
  };
  /** @param {Element} parent */
  const addChildren = (parent) => {
    for (let child = (getShadowRoot(parent) ?? parent).firstElementChild; child; child = child.nextElementSibling) addLayer(child);
  };
  let container = null; // the nearest ancestor whose opaque background covers the point
  for (const ancestor of ancestors) {
    const style = getComputedStyle(ancestor);
    const isAtPoint = ancestor === document.body || !getComposedParent(ancestor) || encloses(getCachedRect(ancestor), point);
    const isOpaque = parseColor(style.backgroundColor)[3] === 1;
    if (!isAtPoint) colors.push(getPaint(getComposedParent(ancestor)).background);
    if (style.mixBlendMode !== "normal" || style.backdropFilter !== "none" || style.boxShadow.includes("inset") ||
      (style.filter !== "none" && !isOpaque)) colors.push(null);
    addPseudoElements(ancestor);
    addChildren(ancestor);
    if (isAtPoint && isOpaque) {
      container = ancestor;
      break;
    }
  }
  for (const layer of positionedElements)
    if (encloses(getCachedRect(layer), point) && (!container || isWithin(layer, container))) addLayer(layer);
  return colors;
}

/** Whether text in `style` cannot be distinguished from what is behind it. `getRect` is called only for a candidate.
 * @param {Element} element @param {CSSStyleDeclaration} style @param {Paint} paint @param {() => Rect} getRect */
function isCamouflaged(element, style, paint, getRect) {
  const isSvgText = element.namespaceURI === "http://www.w3.org/2000/svg";
  const fill = isSvgText ? style.fill : style.webkitTextFillColor;
  if (fill.startsWith("url(")) return false;
  const colors = [fill === "none" ? TRANSPARENT : parseColor(fill)];
  if (hasContrast(colors[0], paint.background, paint.opacity)) return false;

  const stroke = isSvgText ? style.stroke : parseFloat(style.webkitTextStrokeWidth) ? style.webkitTextStrokeColor : "";
  colors.push(...(`${stroke} ${style.textShadow}`.match(COLOR_PATTERN) ?? []).map(parseColor));
  for (const ancestor of walkAncestors(element)) {
    const ancestorStyle = getComputedStyle(ancestor);
    if (!ancestorStyle.backgroundClip.includes("text")) continue;
    const clippedColor = getBackgroundColor(ancestorStyle);
    if (hasContrast(clippedColor ?? [0, 0, 0, 1], clippedColor && getPaint(getComposedParent(ancestor)).background, paint.opacity))
      return false;
  }
  if (!colors.some((color) => hasContrast(color, null, paint.opacity))) return true;
  return ![paint.background, ...listBackdropColors(element, getRect())].some((background) =>
    colors.some((color) => hasContrast(color, background, paint.opacity)));
}

/** @param {any} node @param {CSSStyleDeclaration} [parentStyle] */
function isTextCamouflaged(node, parentStyle) {
  const parent = getComposedParent(node);
  const style = parentStyle ?? getComputedStyle(parent);
  return isCamouflaged(parent, style, getPaint(parent, style), () => getContentRect(node));
}

/** @param {Element} element @param {CSSStyleDeclaration} pseudoStyle */
function isPseudoTextCamouflaged(element, pseudoStyle) {
  const paint = getPaint(element);
  return isCamouflaged(element, pseudoStyle, { background: blendColors(getBackgroundColor(pseudoStyle), paint.background),
    opacity: paint.opacity * Number(pseudoStyle.opacity) }, () => getCachedRect(element));
}

/** Returns the color behind a transparent document in `frame`, or null if it is unknown or not uniform.
 * @param {Element} frame */
function getFrameBackdrop(frame) {
  const colors = listBackdropColors(frame, getCachedRect(frame));
  return !usesDarkScheme(frame) && colors.every((color) => color && !hasContrast(color, colors[0], 1)) ? colors[0] : null;
}
