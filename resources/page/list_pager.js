// The page's side of pager.py: tells the new rows of a list from those already read, and scrolls it.

const MAX_ROW_WAIT_MS = 25000; // below the timeout of one command
const MAX_ROW_TIMER_MS = 5000;
const SILENT_CLICK_WAIT_MS = 1000; // for rows that arrive without a timer or request, as over a WebSocket
const ROW_POLL_MS = 25;
let requestsBeforePaging = new Set();

let isPagingClickMissing = false;

// The browser can send a click to the wrong frame just after a scroll, and the page can move under the pointer.
addListener(window, "pointerdown", (event) => event.isTrusted && clickGuard?.isHit !== false && (isPagingClickMissing = false), true);

/** @param {ListRequest} [request] */
function startPaging(request) {
  isPagingClickMissing = Boolean(request?.press);
  requestsBeforePaging = new Set(dueTimes.keys());
  startTracking();
}

/** Whether a request or timer that paging started may still deliver rows. @param {number} startTime */
function isPagingPending(startTime) {
  return document.readyState === "loading" || [...actionTimers.keys()].some((key) =>
    !requestsBeforePaging.has(key) && actionTimers.get(key) < startTime + MAX_ROW_TIMER_MS) ||
    [...dueTimes.keys()].some((key) => dueTimes.get(key) === 0 && !requestsBeforePaging.has(key));
}

/** @param {PageList} list @param {boolean} isHorizontal */
function findListScroller(list, isHorizontal = false) {
  const scroller = [...walkAncestors(getComposedParent(list.rows[0] ?? list.root))].find((ancestor) => {
    const style = getComputedStyle(ancestor);
    if (ancestor === document.body && getComputedStyle(document.documentElement).overflow === "visible") return false;
    return isHorizontal ? /auto|scroll/.test(style.overflowX) && ancestor.scrollWidth > ancestor.clientWidth + 2
      // A virtual list with a scroll bar of its own hides its overflow.
      : /auto|scroll|hidden/.test(style.overflowY) &&
        ancestor.scrollHeight > ancestor.clientHeight * (style.overflowY === "hidden" ? 1.2 : 1) + 2;
  });
  return scroller ?? document.scrollingElement ?? document.documentElement;
}

/** @param {Element} scroller */
const getScrollerTop = (scroller) => (scroller === document.scrollingElement ? 0 : scroller.getBoundingClientRect().top);
/** Returns the position of `row` in the scrolled content. @param {Element} row @param {Element} scroller */
const getRowOffset = (row, scroller) => getLayoutRect(row).top - getScrollerTop(scroller) + scroller.scrollTop;
/** @param {Element} row */
const getRowContent = (row) => (getShadowRoot(row) || !row.textContent.trim() ? getCellText(row) : row.textContent);

/** @param {Element[]} rows */
function hashRows(rows) {
  const text = rows.map(getRowContent).join("\n");
  let hash = 0;
  for (let index = 0; index < text.length; index++) hash = (hash * 31 + text.charCodeAt(index)) | 0;
  return hash;
}

/** Returns the list with its rows in visual order, because a virtual list may reuse its elements in any order.
 * @param {ListIdentity} identity */
function openList(identity) {
  const list = findListAgain(identity);
  if (list?.rows.length > 1 && getComputedStyle(list.rows.at(-1)).position === "absolute") {
    const tops = new Map(list.rows.map((row) => [row, Math.round(getLayoutRect(row).top)]));
    list.rows.sort((a, b) => tops.get(a) - tops.get(b));
  }
  return list;
}

/** Returns the number of rows up to the last one with data. @param {PageList} list */
const countDataRows = (list) => list.rows.findLastIndex((row) => !isBannerRow(list, row) &&
  (list.isGrid ? getRowContent(row).trim() : getFieldKeys(row).length)) + 1;

/** @param {PageList} list @param {boolean} isGrowing @returns {ListCursor} */
function createCursor(list, isGrowing) {
  const count = countDataRows(list);
  if (!count) return null;
  const lastRow = list.rows[count - 1];
  return { count, document: documentId, id: getElementId(lastRow), first: getRowContent(list.rows[0]), last: getRowContent(lastRow),
    offset: getRowOffset(lastRow, findListScroller(list)), height: getLayoutRect(lastRow).height,
    hash: isGrowing ? null : hashRows(list.rows.slice(0, count)) };
}

/** Returns the index of the first row after `cursor`, once the list has scrolled. Rows are told apart by their position,
 * so that identical ones are kept. @param {PageList} list @param {ListCursor} cursor */
function findRowAfterScroll(list, cursor) {
  const scroller = findListScroller(list);
  const { rows } = list;
  const indexAtOffset = rows.findLastIndex((row) => getRowOffset(row, scroller) < cursor.offset + cursor.height / 2);
  /** @param {Element} row */
  const isLastRead = (row) => getRowContent(row) === cursor.last;
  /** @param {Element} row */
  const isSameElement = (row) => cursor.document === documentId && idsByElement.get(row) === cursor.id;
  const isAtOffset = indexAtOffset >= 0 && getRowOffset(rows[indexAtOffset], scroller) > cursor.offset - cursor.height / 2;
  // Cards that share a line have one offset.
  if (rows[cursor.count - 1] && isSameElement(rows[cursor.count - 1]) && isLastRead(rows[cursor.count - 1]) &&
    Math.abs(getRowOffset(rows[cursor.count - 1], scroller) - cursor.offset) < 1) return cursor.count;
  if (isAtOffset && isLastRead(rows[indexAtOffset])) return indexAtOffset + 1;
  // The offsets have shifted, because the list has measured its rows or removed those above.
  const twins = rows.filter(isLastRead);
  /** @param {Element} row */
  const getDistance = (row) => Math.abs(getRowOffset(row, scroller) - cursor.offset);
  const lastRead = twins.find(isSameElement) ?? twins.sort((a, b) => getDistance(a) - getDistance(b))[0];
  return (lastRead ? rows.indexOf(lastRead) : indexAtOffset) + 1;
}

/** Returns the index of the first new row after a click: 0 if the rows were replaced. @param {PageList} list
 * @param {ListCursor} cursor */
function findRowAfterClick(list, cursor) {
  const count = countDataRows(list);
  const { rows } = list;
  const lastIndex = cursor.document === documentId ? rows.indexOf(elementsById.get(cursor.id)?.deref()) : -1;
  if (count >= cursor.count) {
    const [hasSameFirst, hasSameLast] = [getRowContent(rows[0]) === cursor.first, getRowContent(rows[cursor.count - 1]) === cursor.last];
    if (count > cursor.count && ((hasSameFirst && hasSameLast) || lastIndex === cursor.count - 1)) return cursor.count;
    if (count === cursor.count && (cursor.hash === null ? hasSameFirst || hasSameLast : hashRows(rows.slice(0, count)) === cursor.hash))
      return count;
  }
  const hasSlid = lastIndex >= 0 && lastIndex < cursor.count - 1 && getRowContent(rows[lastIndex]) === cursor.last;
  return hasSlid ? lastIndex + 1 : 0;
}

/** Adds the columns that a grid renders only when it is scrolled sideways. @param {ListIdentity} identity
 * @param {PageList} list @param {RowBatch} batch */
async function addVirtualColumns(identity, list, batch) {
  const columnCount = Number(list.root.getAttribute("aria-colcount"));
  const records = new Map(batch.records.map((record) => [record.key, record]));
  if (!batch.records.length || batch.records[0].cells.size >= columnCount || typeof batch.records[0].key !== "string") return;
  const scroller = findListScroller(list, true);
  const initialLeft = scroller.scrollLeft;
  for (let left = 0; left < scroller.scrollWidth && scroller.scrollWidth > scroller.clientWidth + 2; left += scroller.clientWidth * 0.9) {
    startTracking();
    scroller.scrollTo({ left, behavior: "instant" });
    await waitForIdle();
    const part = readListRows(openList(identity) ?? list, 0);
    part.columns.forEach((column, index) => batch.columns[index]?.name || (batch.columns[index] = column));
    for (const { key, cells } of part.records) cells.forEach((value, columnKey) => records.get(key)?.cells.set(columnKey, value));
  }
  startTracking();
  scroller.scrollTo({ left: initialLeft, behavior: "instant" });
  await waitForIdle();
}

/** Whether `record` may be a skeleton that the page fills in later. @param {RowRecord} record @param {RowBatch} batch */
const isSkeletonRow = (record, batch) => record.element.matches("[aria-busy=true]") ||
  (batch.columns.length > 1 && new Set([...record.cells.values()].map((value) => value.text).filter(Boolean)).size < 2);

/** Waits for the rows after `cursor`, and returns them. Without a cursor, returns all rows. Returns null if there is no list.
 * @param {ListRequest} request */
async function readList({ list: identity, cursor, movement }) {
  const startTime = getActiveTime();
  if (document.readyState === "loading") await yieldToPage((resolve) => addListener(document, "DOMContentLoaded", () => resolve()));
  // A new document that has a full page of rows and nothing pending needs no further frame.
  let isSettled = !(cursor && cursor.document !== documentId && !tracker?.pending.size);
  if (isSettled) await waitForIdle();
  for (;;) {
    const list = openList(identity);
    const startIndex = list && cursor ? (movement === "scroll" ? findRowAfterScroll : findRowAfterClick)(list, cursor) : 0;
    const batch = list ? readListRows(list, startIndex) : { columns: [], records: [] };
    const isComplete = batch.records.length > 0 && !batch.records.some((record) => isSkeletonRow(record, batch));
    const elapsed = getActiveTime() - startTime;
    if (!isSettled && !(isComplete && list.rows.length >= cursor.count)) {
      await waitForIdle();
      isSettled = true;
      continue;
    }
    const isPending = isPagingPending(startTime);
    const isWaiting = !isComplete && (isPending || (movement === "click" && !batch.records.length && elapsed < SILENT_CLICK_WAIT_MS));
    if (isWaiting && elapsed < MAX_ROW_WAIT_MS) {
      startTracking();
      await yieldToPage((resolve) => setUntrackedTimeout(resolve, ROW_POLL_MS));
      await waitForIdle();
      continue;
    }
    if (!list) return null;
    const isGrowing = startIndex > 0 && (batch.records.length > 0 || cursor.hash === null);
    const state = { identity: list.root === elementsById.get(identity.id)?.deref() && identity.document === documentId ? identity
      : { ...identity, id: getElementId(list.root), document: documentId }, isReplaced: !startIndex, isLoading: isWaiting,
    isClickMissing: isPagingClickMissing,
    title: normalizeSpace(document.querySelector("h1, h2")?.textContent), path: location.pathname,
    hasRowsAbove: !startIndex && list.rows.length > 0 && hasRowsAbove(list),
    cursor: batch.records.length || !cursor ? createCursor(list, isGrowing) : cursor };
    await addVirtualColumns(identity, list, batch);
    return { ...state, columns: batch.columns, rows: batch.records.map(({ element, cells }) => ({ id: getElementId(element),
      cells: batch.columns.map(({ key }) => {
        const value = cells.get(key);
        return value?.url || value?.isControl ? [value.text, value.url ?? "", Boolean(value.isControl)] : value?.text ?? null;
      }) })) };
  }
}

/** Scrolls the last row to the top of its scroll area, or the list to its start. Returns whether it moved.
 * @param {ListRequest} request */
function scrollListRows({ list: identity, toStart }) {
  const list = openList(identity);
  if (!list?.rows.length) return false;
  const scroller = findListScroller(list);
  const previousTop = scroller.scrollTop;
  const distance = getLayoutRect(list.rows[countDataRows(list) - 1] ?? list.root).top - getScrollerTop(scroller);
  startPaging();
  if (scroller !== document.scrollingElement && !toStart) scroller.scrollIntoView({ block: "nearest", behavior: "instant" });
  const viewportHeight = Math.min(scroller.clientHeight, innerHeight);
  scroller.scrollBy({ top: toStart ? -previousTop : distance > 2 ? distance : viewportHeight * 0.9, behavior: "instant" });
  return Math.abs(scroller.scrollTop - previousTop) >= 1;
}

/** Whether a virtual list is scrolled past its first rows, as when it keeps its position on the next page.
 * @param {PageList} list */
function hasRowsAbove(list) {
  const scroller = findListScroller(list);
  const { top, height } = getLayoutRect(list.rows[0]);
  const contentTop = isWithin(scroller, list.root) ? getScrollerTop(scroller) - scroller.scrollTop : getLayoutRect(list.root).top;
  return scroller.scrollTop > 0 && top - contentTop > height * (list.headerRows.length + 0.5);
}

/** Whether the list reserves space for rows that it has not rendered. @param {PageList} list @param {Element} control */
function hasUnrenderedRows(list, control) {
  const lastRow = list.rows[countDataRows(list) - 1];
  if (!lastRow) return false;
  const { bottom, height } = getLayoutRect(lastRow);
  const scroller = findListScroller(list);
  if (scroller.scrollTop + scroller.clientHeight >= scroller.scrollHeight - 1) return false;
  const contentBottom = isWithin(control, scroller) ? getLayoutRect(isBefore(lastRow, control) ? control : list.root).bottom - 100
    : getScrollerTop(scroller) - scroller.scrollTop + scroller.scrollHeight;
  return contentBottom - bottom > height;
}

/** Returns the enabled control that leads forwards or backwards, and the current page's number. @param {ListRequest} request */
async function findPageControl(request) {
  const list = openList(request.list);
  if (!list) return null;
  const controls = new PageControls(list);
  const [element, evidence] = request.toStart ? controls.findPrevious() : controls.findNext(request);
  if ((!element || isControlDisabled(element)) && tracker) {
    await waitForIdle();
    return findPageControl(request);
  }
  const state = { pageNumber: controls.currentPage ?? null };
  if (!element || isControlDisabled(element)) return state;
  inspectedFingerprints.set(element, getFingerprint(element));
  return { ...state, evidence, target: getTargetInfo(element), url: getLinkUrl(element), hasUnrenderedRows: hasUnrenderedRows(list, element),
    identity: /name|position|guess/.test(evidence) ? controls.identifyControl(element) : null };
}

/** @param {ListRequest} request */
function identifyPageControl(request) {
  const list = openList(request.list);
  return list && new PageControls(list).identifyControl(getElement(request.id, request.document));
}

/** Returns the evidence for the list's total: its ARIA count, and the texts around it. @param {ListRequest} request */
function describeListTotal(request) {
  const list = openList(request.list);
  if (!list) return { declaredCount: 0, headerCount: 0, captions: [], title: "" };
  const declaredCount = list.shape ? Number(list.rows[0]?.getAttribute("aria-setsize")) : Number(list.root.getAttribute("aria-rowcount"));
  // ARIA counts the header rows, but only a grid that numbers them follows that rule reliably.
  const headerCount = new Set(list.headerRows.map((row) => row.getAttribute("aria-rowindex"))).size;
  const isNumberedFromOne = list.rows[0]?.getAttribute("aria-rowindex") === "1";
  return { declaredCount, headerCount: list.shape || isNumberedFromOne ? 0 : headerCount, captions: listCaptions(list),
    title: `${document.title} ${request.list.section}` };
}

/** A link needs no pointer events, so it also works under a cookie notice. @param {ListRequest} request */
function followPageLink(request) {
  startPaging();
  /** @type {any} */ (getElement(request.id, request.document)).click();
}

Object.assign(commands, { startPaging, readList, scrollListRows, findPageControl, identifyPageControl, describeListTotal, followPageLink });
