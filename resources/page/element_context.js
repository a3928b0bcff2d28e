// The text around an element, by ancestor level, for locator matching. Ancestors that add no text are skipped,
// so wrapper elements do not affect the result. The limits below bound the cost on large pages.

const MAX_ANCESTOR_LEVELS = 6;
const MAX_FRAGMENTS_PER_SIDE = 24;
const MAX_NODES_PER_SIDE = 400;
const MAX_FRAGMENT_LENGTH = 100;
const HEADING_SELECTOR = "h1, h2, h3, h4, h5, h6, [role=heading], legend, caption";
const SECTION_SELECTOR = "section, form, fieldset, dialog, table, nav, aside, ul, ol, [role]";
const FORMATTING_TAGS = new Set(["b", "i", "em", "strong", "mark", "u"]);
/** @type {Record<string, string>} */
const LANDMARKS = { form: "form", search: "form", dialog: "dialog", alertdialog: "dialog", nav: "nav",
  navigation: "nav", aside: "aside", complementary: "aside", header: "header", banner: "header",
  footer: "footer", contentinfo: "footer" };

/** @param {Element} element */
const isField = (element) => FIELD_TAGS.has(getControl(element).localName) || element.isContentEditable;
/** @param {Element} element */
const getAccessibleName = (element) => getAriaLabel(element) ||
  normalizeSpace(isField(element) ? getFieldName(getControl(element)) : element.innerText);
/** @param {Element} heading */
const isPageTitle = (heading) => heading.localName === "h1" || document.title.includes(normalizeSpace(heading.textContent));

/** Appends [text, role, node] to `fragments` for the content of `node`. The role of plain text is "".
 * @param {any} node @param {boolean} isBackward @param {Fragments} fragments @returns {unknown} */
function collectText(node, isBackward, fragments) {
  if (fragments.length >= MAX_FRAGMENTS_PER_SIDE || fragments.remainingNodes-- <= 0) return;
  /** @param {string} text */
  const addFragment = (text, role = "") => (role || /[\p{L}\p{N}]/u.test(text)) &&
    fragments.push([truncateText(normalizeSpace(text), MAX_FRAGMENT_LENGTH), role, node]);
  if (node.nodeType === Node.TEXT_NODE) return addFragment(node.data);
  if (node.nodeType !== Node.ELEMENT_NODE || NON_RENDERED_TAGS.has(node.localName)) return;
  if (!isVisible(node) && getComputedStyle(node).display !== "contents") return;
  const role = getDeclaredRole(node);
  if (role) return addFragment(getAccessibleName(node) || (isField(node) ? "" : getIconName(node)), role);
  if (node.localName === "label" && node.control)
    return node.contains(node.control) && collectText(node.control, isBackward, fragments);
  const contentRoot = getShadowRoot(node) ?? node;
  const isPlainText = contentRoot.childElementCount < 5 &&
    [...contentRoot.children].every((child) => FORMATTING_TAGS.has(child.localName) && !child.firstElementChild);
  if (isPlainText) return addFragment(contentRoot.textContent, node.matches(HEADING_SELECTOR) && isPageTitle(node) ? "title"
    : "");
  collectSiblingText(isBackward ? contentRoot.lastChild : contentRoot.firstChild, isBackward, fragments);
}

/** @param {Node} node @param {boolean} isBackward @param {Fragments} fragments
 * @param {(node: Node) => unknown} [shouldSkip] */
function collectSiblingText(node, isBackward, fragments, shouldSkip) {
  for (; node && fragments.remainingNodes > 0 && fragments.length < MAX_FRAGMENTS_PER_SIDE; node = isBackward
    ? node.previousSibling : node.nextSibling) {
    if (!shouldSkip?.(node)) collectText(node, isBackward, fragments);
  }
  return fragments;
}

/** Returns `node` if it is a heading, or a descendant heading that has all of its text, or null.
 * @param {Element} node */
function findHeading(node) {
  if (node.matches(HEADING_SELECTOR)) return node;
  const inner = node.childElementCount < 5 && node.querySelector(HEADING_SELECTOR);
  return inner && normalizeSpace(inner.textContent) === normalizeSpace(node.textContent) ? inner : null;
}

/** Yields the section titles above `element`, innermost first. Excludes the page title, which often varies by content.
 * @param {Element} element */
function* walkSectionTitles(element) {
  let hasInnerTitle = false;
  for (const ancestor of walkAncestors(element)) {
    if (ancestor !== element && ancestor.matches(SECTION_SELECTOR) && getAriaLabel(ancestor)) {
      yield getAriaLabel(ancestor);
      hasInnerTitle = true;
    }
    if (ancestor.matches(ROW_SELECTOR)) continue;
    for (let sibling = ancestor, remaining = 300; remaining-- && (sibling = sibling.previousElementSibling); ) {
      const heading = findHeading(sibling);
      if (!heading || !isVisible(heading) || !normalizeSpace(heading.textContent)) continue;
      // the heading of a sibling card
      if (hasInnerTitle && heading !== sibling && sibling.querySelector("a, button, input")) continue;
      if (isPageTitle(heading)) return;
      yield normalizeSpace(heading.textContent);
      hasInnerTitle = true;
      break;
    }
  }
}

/** @param {Element} element */
function getLandmark(element) {
  for (const ancestor of walkAncestors(getComposedParent(element))) {
    const kind = [ancestor.getAttribute("role"), ancestor.localName].find((name) => Object.hasOwn(LANDMARKS, name));
    if (kind) return LANDMARKS[kind];
  }
  return "";
}

/** Returns the column header of the table cell that contains `node`, or "". @param {any} node */
function getColumnHeader(node) {
  const cell = (node.closest ? node : node.parentElement)?.closest("td, th");
  const headerRow = cell?.closest("table")?.rows[0];
  const headerCell = headerRow?.cells.length === cell?.parentElement.cells?.length && headerRow?.cells[cell.cellIndex];
  return headerCell && headerCell.localName === "th" && headerRow !== cell.parentElement
    ? truncateText(normalizeSpace(headerCell.textContent), MAX_FRAGMENT_LENGTH) : "";
}

/** @param {Element} element */
function getElementContext(element) {
  const row = element.closest(ROW_SELECTOR);
  const rect = element.getBoundingClientRect();
  /** @param {any} node */
  const isOnSameLine = (node) => {
    const nodeRect = node.nodeType === Node.TEXT_NODE ? getContentRect(node) : node.getBoundingClientRect();
    return nodeRect.top < rect.bottom - 2 && nodeRect.bottom > rect.top + 2;
  };
  const levels = [];
  /** @type {[string, number, boolean]} */
  let [label, rowLevel, insideRow] = [null, null, Boolean(row)];
  for (const ancestor of walkAncestors(element)) {
    if (ancestor === row) [rowLevel, insideRow] = [levels.length, false];
    if (ancestor === document.body || levels.length >= MAX_ANCESTOR_LEVELS) break;
    if (getComposedParent(ancestor)?.localName === "label" && getComposedParent(ancestor).control === element) continue;
    /** @param {any} node */
    const hasNestedRow = (node) => insideRow && node.querySelector?.(ROW_SELECTOR); // excludes the child rows of a tree item
    /** @param {Node} first @param {boolean} isBackward */
    const collectSide = (first, isBackward) =>
      collectSiblingText(first, isBackward, Object.assign([], { remainingNodes: MAX_NODES_PER_SIDE }), hasNestedRow);
    const preceding = collectSide(ancestor.previousSibling, true);
    const fragments = [...preceding.toReversed(), ...collectSide(ancestor.nextSibling, false)];
    if (preceding.length) label ??= preceding[0][1] ? "" : preceding[0][0];
    if (fragments.length) levels.push({ at: preceding.length,
      pieces: fragments.map(([text, role, node]) =>
      [text, role, !levels.length && isOnSameLine(node), insideRow ? getColumnHeader(node) : ""]) });
  }
  const [section = "", within = ""] = walkSectionTitles(element);
  const named = Boolean(getAccessibleName(element)) || !isField(element);
  const control = isField(element) ? getControl(element) : null;
  return { own: truncateText(getAccessibleName(element) || (named ? getIconName(element) : ""), MAX_FRAGMENT_LENGTH), named,
    label: label ?? "",
    field_name: truncateText(control?.getAttribute("name") ?? "", MAX_FRAGMENT_LENGTH),
    is_placeholder: Boolean(control) && getAccessibleName(element) === control.getAttribute("placeholder"),
    is_one_time_code: control?.getAttribute("autocomplete") === "one-time-code",
    area: getLandmark(element), section: truncateText(section, MAX_FRAGMENT_LENGTH),
      within: truncateText(within, MAX_FRAGMENT_LENGTH), rings: levels, in_row: rowLevel };
}
