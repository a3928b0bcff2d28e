// Finds the lists of a document: tables, ARIA grids, and containers of similar elements ("cards").

const GRID_SELECTOR = "table:not([role=presentation], [role=none]), [role=table], [role=grid], [role=treegrid]";
const GRID_ROW_SELECTOR = "tr, [role=row]";
const GRID_CELL_SELECTOR = "td, th, [role=cell], [role=gridcell], [role=columnheader], [role=rowheader]";
const SITE_CHROME_SELECTOR = `nav, aside, body > header, body > footer, [role=navigation], [role=banner],
  [role=contentinfo], [role=complementary], [role=menu], [role=menubar], [role=tablist], [role=toolbar]`;
const MAX_SAMPLED_CARDS = 8;
const MAX_LIST_CANDIDATES = 30;

/** @param {any} element @returns {Element[]} */
function getComposedChildren(element) {
  const slotted = element.localName === "slot" ? element.assignedElements({ flatten: true }) : [];
  if (slotted.length) return slotted;
  const children = [];
  for (let child = (getShadowRoot(element) ?? element).firstElementChild; child; child = child.nextElementSibling) children.push(child);
  return children;
}

/** Returns the outermost descendants of `root` for which `isMatch` is true. It returns null to skip a subtree.
 * @param {Element} root @param {(element: Element) => boolean | null} isMatch @param {Element[]} matches */
function collectOutermost(root, isMatch, matches = []) {
  for (const child of getComposedChildren(root)) {
    const result = isMatch(child);
    if (result) matches.push(child);
    else if (result !== null) collectOutermost(child, isMatch, matches);
  }
  return matches;
}

/** @param {Element} element @returns {boolean} */
const isRendered = (element) => isVisible(element) || (getComputedStyle(element).display === "contents" &&
  isRendered(getComposedParent(element)));
/** @param {Element} element */
const getLayoutRect = (element) => (isVisible(element) ? element.getBoundingClientRect() : getContentRect(element));
/** @param {Element} element */
const getTagAndClass = (element) => `${element.localName}.${(element.classList[0] ?? "").replace(/\d+/g, "")}`;
/** Identifies the position of `element` in the page's template, so that the next page has the same path.
 * @param {Element} element */
const getTemplatePath = (element) => [...walkAncestors(element)].slice(0, 4)
  .map((ancestor, index) => (index ? ancestor.localName : getTagAndClass(ancestor))).join("<");
/** @param {Element} row */
const getRowCells = (row) => {
  const cells = collectOutermost(row, (child) => child.matches(GRID_CELL_SELECTOR));
  return (cells.length ? cells : getComposedChildren(row)).filter(isRendered);
};

/** @param {Element} row @param {boolean} isFirst */
function isHeaderRow(row, isFirst) {
  if (row.parentElement?.localName === "thead") return true;
  const cells = getRowCells(row);
  const isHeaderCell = (/** @type {Element} */ cell) => cell.matches("th:not([scope^=row], [role=rowheader]), [role=columnheader]");
  if (cells.length === 1 && !isFirst) return false; // the title of the first group
  return cells.some(isHeaderCell) && cells.every((cell) => isHeaderCell(cell) || !getCellText(cell));
}

/** Whether `row` looks like a header although its markup does not say so. @param {Element} row @param {Element} nextRow */
function isStyledAsHeader(row, nextRow) {
  /** @param {Element} element */
  const isBold = (element) => Number(getComputedStyle(element.querySelector("b, strong") ?? element).fontWeight) >= 600;
  /** @param {Element} element */
  const hasHeaderClass = (element) => /head/i.test(element.getAttribute("class") ?? "");
  if (!nextRow || getRowCells(row).length < 2) return false;
  if (hasHeaderClass(row) && !hasHeaderClass(nextRow)) return true;
  // An unread message is bold too, but it has a date, and other messages may be bold as well.
  return getRowCells(row).every(isBold) && !/\d/.test(row.textContent) && !getComposedChildren(getComposedParent(nextRow)).slice(0, 20)
    .some((other) => other !== row && getRowCells(other).length > 1 && getRowCells(other).every(isBold));
}

/** @param {Element} root */
const getGridRows = (root) => collectOutermost(root, (child) => (child.localName === "tfoot" ? null : child.matches(GRID_ROW_SELECTOR)));

/** A grid with a fixed header keeps it in a table of its own, just before the body.
 * @param {Element} root @param {Element} firstRow */
function findDetachedHeader(root, firstRow) {
  for (const ancestor of [...walkAncestors(root)].slice(1, 4)) {
    const tables = collectOutermost(ancestor, (child) => child === root || child.localName === "table");
    const previousTable = tables[tables.indexOf(root) - 1];
    const rows = previousTable ? getGridRows(previousTable).filter(isRendered) : [];
    if (rows.length && rows.every((row) => isHeaderRow(row, true)) &&
      Math.abs(getLayoutRect(rows[0]).left - getLayoutRect(firstRow).left) < 20) return rows;
  }
  return [];
}

/** @param {Element} root @returns {PageList} */
function createGridList(root) {
  let rows = getGridRows(root).filter(isRendered);
  let headerCount = 0;
  while (headerCount < rows.length && isHeaderRow(rows[headerCount], !headerCount)) headerCount++;
  if (!headerCount && rows.length && isStyledAsHeader(rows[0], rows[1])) headerCount = 1;
  let headerRows = rows.slice(0, headerCount);
  rows = rows.slice(headerCount);
  if (rows.length && !headerRows.some((row) => getCellText(row))) headerRows = findDetachedHeader(root, rows[0]);
  return { root, rows, headerRows, isGrid: true };
}

/** Returns the element above `row` whose children are aligned with its children, as in a table built of divs.
 * @param {Element} row @param {Element} nextRow */
function findAlignedHeader(row, nextRow) {
  /** @param {Element} element */
  const getEdges = (element) => getRowCells(element).map((cell) => getLayoutRect(cell).left);
  const edges = getEdges(row);
  if (edges.length < 2 || edges.some((edge, index) => index && Math.abs(edge - edges[index - 1]) < 4)) return null;
  if (isStyledAsHeader(row, nextRow)) return row;
  return [...walkAncestors(row)].slice(0, 6).map((ancestor) => ancestor.previousElementSibling).find((sibling) => {
    const siblingEdges = sibling && isRendered(sibling) ? getEdges(sibling) : [];
    return siblingEdges.length === edges.length && siblingEdges.every((edge, index) => Math.abs(edge - edges[index]) < 20);
  });
}

/** Returns the values that more than half of `groups` contain. @param {string[][]} groups */
function findMajorityValues(groups) {
  const counts = new Map();
  for (const group of groups) for (const value of new Set(group)) counts.set(value, (counts.get(value) ?? 0) + 1);
  return [...counts.keys()].filter((value) => counts.get(value) > groups.length / 2);
}

/** @param {Element} card */
const getFieldKeys = (card) => readCardFields(card).map((field) => field.key);

/** Returns what most of `elements` have in common, or null if they are not alike.
 * @param {Element[]} elements @param {number} depth @returns {CardShape} */
function inferCardShape(elements, depth) {
  const tags = elements.slice(0, 50).map((element) => element.localName);
  /** @param {string} tag */
  const countTag = (tag) => tags.filter((other) => other === tag).length;
  const [tag] = [...new Set(tags)].sort((a, b) => countTag(b) - countTag(a));
  const samples = elements.filter((element) => element.localName === tag).slice(0, MAX_SAMPLED_CARDS);
  const fieldGroups = samples.filter((sample) => !sample.querySelector("th, [role=columnheader]")).map(getFieldKeys)
    .filter((keys) => keys.length);
  if (fieldGroups.length < Math.min(elements.length, 2)) return null;
  const keys = findMajorityValues(fieldGroups);
  const sharedCount = fieldGroups.flat().filter((key) => keys.includes(key)).length;
  if (sharedCount <= fieldGroups.flat().length / 2) return null;
  return { tag, className: findMajorityValues(samples.map((sample) => [...sample.classList]))[0] ?? "", keys, depth };
}

/** @param {Element} root @param {CardShape} shape @returns {PageList} */
function createCardList(root, shape) {
  /** @param {Element} element */
  const isCard = (element) => {
    if (element.localName !== shape.tag || !isRendered(element)) return false;
    if (shape.tag === "li" || element.classList.contains(shape.className)) return true;
    const keys = getFieldKeys(element);
    return (!shape.className || shape.keys.length > 1) && shape.keys.filter((key) => keys.includes(key)).length > shape.keys.length / 2;
  };
  const children = getComposedChildren(root);
  const cards = (shape.depth > 1 ? children.flatMap(getComposedChildren) : children).filter(isCard);
  const header = cards.length ? findAlignedHeader(cards[0], cards[1]) : null;
  return { root, shape, rows: cards.filter((card) => card !== header), headerRows: header ? [header] : [], isGrid: Boolean(header) };
}

/** @param {Element} root @param {number} minCount */
function detectCardList(root, minCount) {
  const children = getComposedChildren(root).filter((child) => !NON_RENDERED_TAGS.has(child.localName));
  if (children.length < minCount || /^(tr|tbody|thead|table|select|svg|p|dl)$/.test(root.localName)) return null;
  // A grid layout wraps each few cards in a row element.
  const grandchildren = children.slice(0, MAX_SAMPLED_CARDS).flatMap(getComposedChildren);
  const isWrapped = children.length > 1 && grandchildren.length > children.slice(0, MAX_SAMPLED_CARDS).length &&
    grandchildren[0].classList.length > 0 && new Set(grandchildren.map(getTagAndClass)).size === 1;
  const innerShape = isWrapped && inferCardShape(grandchildren, 2);
  const shape = innerShape && innerShape.keys.length > 1 ? innerShape : inferCardShape(children, 1);
  const list = shape && createCardList(root, shape);
  return list && list.rows.length >= minCount ? list : null;
}

/** Rates how likely `list` is the page's main content. @param {PageList} list */
function scoreList({ root, rows, headerRows, shape, isGrid }) {
  const columnCount = isGrid ? Math.max(0, ...[...headerRows, ...rows.slice(0, 3)].map((row) => getRowCells(row).length))
    : shape.keys.length;
  const rect = getLayoutRect(root);
  if (rect.width <= 1 || !columnCount) return 0;
  let score = (rows.length + 0.5) * Math.min(columnCount, 8) * (headerRows.length ? 4 : 1) * (columnCount > 1 ? 1 : 0.2);
  if (!rows.length && !headerRows.length) score = 0;
  if (root.closest(SITE_CHROME_SELECTOR) || rows[0]?.querySelector("label") && !isGrid) score *= 0.05;
  return root.closest(":modal, [aria-modal=true]") ? score * 100 : score;
}

/** Returns the lists of the document, with the most likely one first. @param {Element} anchor @param {number} minCardCount */
function rankLists(anchor, minCardCount) {
  /** @type {PageList[]} */
  let lists = [];
  collectOutermost(document.documentElement, (element) => {
    if (NON_RENDERED_TAGS.has(element.localName) || !isRendered(element)) return null;
    const list = element.matches(GRID_SELECTOR) ? createGridList(element) : detectCardList(element, minCardCount);
    if (list && (list.score = scoreList(list))) lists.push(list);
    // The rows of a long list are its data, unless `anchor` is in a table nested in one of them.
    const isData = list && (list.headerRows.length || list.rows.length > 50 || list.shape?.depth > 1);
    return isData && !(anchor && isWithin(anchor, element) && element.querySelector(GRID_SELECTOR)) ? null : false;
  });
  const ancestors = anchor ? [...walkAncestors(anchor)] : [];
  for (const ancestor of ancestors) {
    const nearbyLists = lists.filter((list) => isWithin(list.root, ancestor));
    // A card can contain a small list, such as its tags.
    const outerList = lists.find((list) => !list.isGrid && list.shape.keys.length > 1 && list.rows.length > 2 &&
      list.root !== ancestor && isWithin(ancestor, list.root));
    if (!nearbyLists.some((list) => list.isGrid || !outerList && (list.shape.keys.length > 1 || list.rows.length > 2 &&
      !list.root.closest(SITE_CHROME_SELECTOR) && !lists.some((other) => other.isGrid && isWithin(list.root, other.root))))) continue;
    const ownList = nearbyLists.find((list) => list.root === ancestor && list.rows.length);
    lists = ownList ? [ownList] : nearbyLists;
    break;
  }
  return lists.sort((a, b) => b.score - a.score).slice(0, MAX_LIST_CANDIDATES);
}

/** Returns the nearest title of `list`, without numbers, which are usually counts. @param {PageList} list */
function getListSection({ root }) {
  const heading = root.querySelector(":scope > caption") ?? [...walkAncestors(root)].map((ancestor) => {
    for (let sibling = ancestor.previousElementSibling; sibling; sibling = sibling.previousElementSibling) {
      const match = sibling.matches(HEADING_SELECTOR) ? sibling : [...sibling.querySelectorAll(HEADING_SELECTOR)].at(-1);
      if (match) return match;
    }
    return null;
  }).find(Boolean);
  return truncateText(normalizeSpace((getAriaLabel(root) || heading?.textContent || "").replace(/[\d()]+/g, " ")), 100);
}

/** Returns what identifies `list` in another document, or after the page has rendered it again.
 * @param {PageList} list @returns {ListIdentity} */
const identifyList = (list) => ({ id: getElementId(list.root), document: documentId, path: getTemplatePath(list.root),
  shape: list.shape, section: getListSection(list), headings: list.shape ? "" : readHeadings(list).join("|") });

/** @param {ListIdentity} identity @returns {PageList} */
function findListAgain({ id, document: expectedDocumentId, path, shape, section, headings }) {
  /** @param {Element} root */
  const createList = (root) => (shape ? createCardList(root, shape) : createGridList(root));
  const knownRoot = expectedDocumentId === documentId && elementsById.get(id)?.deref();
  if (knownRoot && knownRoot.isConnected && isRendered(knownRoot)) return createList(knownRoot);
  /** @type {PageList[]} */
  const lists = [];
  if (document.documentElement) collectOutermost(document.documentElement, (element) => {
    const isCandidate = shape || !headings ? path.startsWith(`${element.localName}.`) && getTemplatePath(element) === path
      : element.matches(GRID_SELECTOR);
    const list = isCandidate && isRendered(element) && createList(element);
    if (!list || (shape ? !list.rows.length : readHeadings(list).join("|") !== headings)) return false;
    return lists.push(list) > 0;
  });
  const sameSection = lists.length > 1 ? lists.filter((list) => getListSection(list) === section) : lists;
  return sameSection.sort((a, b) => b.rows.length - a.rows.length)[0] ?? null;
}

/** @param {ListRequest} request */
async function findLists({ id, document: expectedDocumentId, minCardCount }) {
  await waitForIdle();
  const anchor = id ? getElement(id, expectedDocumentId) : null;
  if (!document.documentElement) return { lists: [], frames: [], document: documentId };
  const frames = collectOutermost(anchor ?? document.documentElement, (element) => /^i?frame$/.test(element.localName));
  if (anchor && /^i?frame$/.test(anchor.localName)) return { lists: [], frames: [id], document: documentId };
  const lists = withPaintCache(null, () => rankLists(anchor, minCardCount).map((list) => ({ score: list.score,
    identity: identifyList(list), columns: list.isGrid ? readHeadings(list).filter(Boolean) : listCommonFieldNames(list) })));
  return { lists, document: documentId, frames: frames.filter((frame) => !isVisuallyHidden(frame)).map(getElementId) };
}

Object.assign(commands, { findLists });
