// Reads the headings and cells of a list that list_finder.js has found.

const MAX_CARD_FIELDS = 60;
const MAX_CELL_SPAN = 1000;
const SORT_INDICATORS = /[▲▼△▽▴▾↑↓↕⇅⬆⬇]/g;
const CELL_BUTTON_SELECTOR = "button, [role=button], input[type=button], input[type=submit]";
const ICON_LABEL_SELECTOR = "[aria-label], [title], [alt], svg:has(title)";
// Class names of layout and utility frameworks, which say nothing about a field's meaning.
const PRESENTATIONAL_CLASS = new RegExp("\\d|:|^(css|sc|jsx|mui|tw|gt|text|font|bg|col|flex|grid|fw|d|is|has)(-|[A-Z]|$)|" +
  "^(ui|row|cell|item|card|small|muted|bold|truncate|block|inline)$", "i");
const FIELD_CLASS_WORD = /(?:^|[\s_-])(title|name|price|date|status|author|description|label|tag|badge)(?=$|\s)/;

/** Appends the text that `node` shows to `parts.shown`, and the text of its buttons or for screen readers to the other parts.
 * @param {any} node @param {CSSStyleDeclaration} style of its parent @param {CellParts} parts
 * @param {"shown" | "buttons" | "hidden"} part @returns {void} */
function collectCellText(node, style, parts, part) {
  if (node.nodeType === Node.TEXT_NODE) {
    const text = node.data;
    if (!/\S/.test(text) || (part !== "hidden" && isTextCamouflaged(node, style))) parts[part] += " ";
    else if (!/\s\s|[\t\n]/.test(text)) parts[part] += text;
    else parts[part] += /^(preserve|break)/.test(style.whiteSpaceCollapse) ? text.replaceAll(" ", "\xa0") : text.replace(/[ \t\r\n]+/g, " ");
    return;
  }
  const tag = node.localName;
  if (node.nodeType !== Node.ELEMENT_NODE || NON_RENDERED_TAGS.has(tag)) return;
  if (tag === "br") return void (parts[part] += "\n");
  if (!isRendered(node) || (parts.skipsFields && FIELD_TAGS.has(tag))) return;
  if (node.matches("input[type=checkbox], input[type=radio], [role=checkbox], [role=switch]")) {
    parts.state ||= node.checked || node.getAttribute("aria-checked") === "true" ? "yes" : "no";
    return;
  }
  if (FIELD_TAGS.has(tag)) return void (parts[part] += ` ${getValue(node, getDeclaredRole(node)) ?? ""} `);
  if (tag === "progress" || tag === "meter") return void (parts.state ||= String(node.value));
  const ownStyle = getComputedStyle(node);
  const { display } = ownStyle;
  if (part === "shown" && node.matches(CELL_BUTTON_SELECTOR)) part = "buttons";
  const isClipped = ownStyle.position === "absolute" && isVisuallyHidden(node);
  if (isClipped || ownStyle.opacity === "0" || ownStyle.fontSize === "0px" || /icon|symbols/i.test(ownStyle.fontFamily.split(",")[0]))
    part = "hidden";
  const isInline = /^(inline|contents|ruby)/.test(display);
  const separator = isInline ? (parseFloat(ownStyle.marginLeft) + parseFloat(ownStyle.marginRight) > 2 ? " " : "")
    : /flex/.test(style.display) && style.flexDirection === "row" || display === "table-cell" ? " " : "\n";
  parts[part] += separator;
  for (const child of getComposedNodes(node)) collectCellText(child, ownStyle, parts, part);
  parts[part] += separator;
}

/** @param {any} element @returns {Node[]} */
function getComposedNodes(element) {
  const slotted = element.localName === "slot" ? element.assignedNodes({ flatten: true }) : [];
  return slotted.length ? slotted : [...(getShadowRoot(element) ?? element).childNodes];
}

/** @param {string} text */
const tidyCellText = (text) => (/\s/.test(text)
  ? text.replace(/ *\n[ \n]*/g, "\n").replace(/ {2,}/g, " ").replaceAll("\xa0", " ").trim() : text);

/** Returns the name of the icons in a cell without text. @param {Element} cell */
function describeCellIcons(cell) {
  const labelled = collectOutermost(cell, (child) => (isRendered(child) ? child.matches(ICON_LABEL_SELECTOR) : null));
  const labels = labelled.map((icon) => icon.getAttribute("aria-label") || icon.getAttribute("alt") || icon.getAttribute("title") ||
    icon.querySelector("title")?.textContent).filter(Boolean);
  return normalizeSpace(labels.join(", ") || cell.getAttribute("aria-label") || cell.getAttribute("title"));
}

/** Returns the name of an icon that only a style sheet draws. @param {Element} cell */
function describeUnlabelledIcon(cell) {
  const icon = collectOutermost(cell, (child) => (isRendered(child) ? child.matches("img, svg, i, [class*=icon]") ||
    (child.matches("[class]:empty") && !isVisuallyHidden(child) && child.offsetWidth <= 32) : null))[0];
  const symbol = /^"([\p{L}\p{N}\p{S}]+)"$/u.exec(getComputedStyle(icon ?? cell, "::before").content)?.[1];
  return symbol ?? (icon ? getIconName(icon) : "");
}

/** Returns the text of `cell` or, if it shows none or only a symbol, its state or the name of its icon.
 * @param {Element} cell @param {Node[]} nodes the part of its content to read @returns {CellValue} */
function readCell(cell, nodes = getComposedNodes(cell), skipsFields = false) {
  const style = getComputedStyle(cell);
  const parts = { shown: "", buttons: "", hidden: "", state: "", skipsFields };
  for (const node of nodes) collectCellText(node, style, parts, "shown");
  const text = tidyCellText(parts.shown);
  if (text && !cell.firstElementChild && !getShadowRoot(cell)) return { text };
  /** @param {Element} child */
  const isRead = (child) => isRendered(child) && (child.parentElement !== cell || nodes.includes(child));
  const link = collectOutermost(cell, (child) => (isRead(child) ? Boolean(getLinkUrl(child)) : null))[0];
  const url = link ? getLinkUrl(link) : "";
  if (/[\p{L}\p{N}]/u.test(text)) return { text, url };
  if (skipsFields) return { text: tidyCellText(parts.buttons) };
  if (text) return { url, text: describeCellIcons(cell) || tidyCellText(parts.hidden) || text };
  const isControl = !url && (parts.state === "no" || Boolean(cell.querySelector(CELL_BUTTON_SELECTOR)));
  return { url, isControl, text: parts.state || tidyCellText(parts.buttons) || describeCellIcons(cell) ||
    tidyCellText(parts.hidden) || describeUnlabelledIcon(cell) };
}

/** @param {Element} cell */
const getCellText = (cell) => readCell(cell).text;

/** Returns the URL that `element` leads to, or "" unless it is a link to another page. @param {Element} element */
function getLinkUrl(element) {
  const isLink = element.localName === "a" && /^(https?|mailto|tel):/.test(element.href);
  return isLink && !/^#?$/.test(element.getAttribute("href")) ? element.href : "";
}

/** Returns a function that maps each successive row to its cells by column index. A merged cell fills all its positions. */
function createRowLayout() {
  /** @type {{ cell: Element, remainingRows: number }[]} */
  const spans = [];
  return (/** @type {Element} */ row) => {
    const cells = spans.map((span) => (span && span.remainingRows-- > 0 ? span.cell : undefined));
    let columnIndex = 0;
    for (const cell of getRowCells(row)) {
      /** @param {string} name */
      const getNumber = (name) => Math.min(parseInt(cell.getAttribute(name) ?? cell.getAttribute(`aria-${name}`)) || 0, MAX_CELL_SPAN);
      const hasAttributes = cell.hasAttributes();
      if (hasAttributes && getNumber("colindex")) columnIndex = getNumber("colindex") - 1;
      else while (cells[columnIndex]) columnIndex++;
      const [columnSpan, rowSpan] = hasAttributes ? [getNumber("colspan"), getNumber("rowspan")] : [1, 1];
      for (const end = columnIndex + Math.max(columnSpan, 1); columnIndex < end; columnIndex++) {
        cells[columnIndex] = cell;
        if (rowSpan > 1) spans[columnIndex] = { cell, remainingRows: rowSpan - 1 };
      }
    }
    while (cells.length && !cells.at(-1)) cells.pop();
    return [...cells];
  };
}

/** Returns the heading of each column. Those of several header rows are joined, as in "2026 / Q1". @param {PageList} list */
function readHeadings({ headerRows }) {
  const layouts = headerRows.map(createRowLayout());
  const width = Math.max(0, ...layouts.map((cells) => cells.length));
  // A title spans all columns, and a filter or a "select all" box is a field.
  const headerLayouts = layouts.filter((cells) => layouts.length === 1 || width === 1 || new Set(cells).size > 1 || cells.length < width);
  /** @param {Element} cell */
  const readHeading = (cell) => {
    const { text } = readCell(cell, getComposedNodes(cell), Boolean(cell.querySelector("input, select, [role=checkbox]")));
    // A heading's cell can also hold the range of rows, which differs on each page.
    return normalizeSpace(text.replace(SORT_INDICATORS, "").replace(/\s\d+\s?[-–]\s?\d+ \p{L}+ \d.*/su, ""));
  };
  return Array.from({ length: width }, (_, index) =>
    [...new Set(headerLayouts.map((cells) => cells[index] && readHeading(cells[index])))].filter(Boolean).join(" / "));
}

/** Whether `row` has one cell across a grid of several columns: a group's title, a row's details or a status message.
 * @param {PageList} list @param {Element} row */
function isBannerRow(list, row) {
  if (!list.isGrid) return false;
  const cells = getRowCells(row);
  if (cells.length !== 1) return !cells.length;
  return parseInt(cells[0].getAttribute("colspan") ?? cells[0].getAttribute("aria-colspan")) > 1;
}

/** Reads the rows of a grid from `startIndex`. @param {PageList} list @param {number} startIndex @returns {RowBatch} */
function readGridRows(list, startIndex) {
  const headings = readHeadings(list);
  const layOutRow = createRowLayout();
  /** @type {Map<unknown, RowRecord>} */
  const records = new Map(); // by row index if there is one, because pinned columns are separate row elements
  /** @param {Element} row */
  const isTitle = (row) => isBannerRow(list, row) && /\p{L}/u.test(row.textContent);
  const isGrouped = list.rows.length > 0 && isTitle(list.rows[0]);
  const groupRow = isGrouped && list.rows.slice(0, startIndex).findLast(isTitle);
  let group = groupRow ? getCellText(groupRow) : "";
  /** @type {RowRecord} */
  let record = null;
  let hasDetails = false;
  for (const row of list.rows.slice(startIndex)) {
    const cells = layOutRow(row);
    if (!cells.length || (cells.length > 1 && cells.every((cell) => cell === cells[0]))) {
      if (!isTitle(row)) continue;
      if (isGrouped) group = getCellText(row);
      else if (record && (hasDetails ||= row !== list.rows.at(-1))) record.cells.set("details", { text: getCellText(row) });
      continue;
    }
    const values = cells.map((cell) => cell && readCell(cell));
    const repeatsHeader = headings.some(Boolean) && headings.every((heading, index) => !heading || heading === values[index]?.text);
    if (repeatsHeader || !values.some((value) => value?.text)) continue;
    const key = row.getAttribute("aria-rowindex") ?? row;
    records.set(key, (record = records.get(key) ?? { key, element: row, cells: new Map() }));
    values.forEach((value, index) => value && record.cells.set(String(index), value));
    if (group) record.cells.set("group", { text: group });
  }
  const width = [...records.values()].reduce((count, { cells }) =>
    Math.max(count, ...[...cells.keys()].map((key) => Number(key) + 1 || 0)), headings.length);
  const columns = Array.from({ length: width }, (_, index) => ({ key: String(index), name: headings[index] ?? "" }));
  const extraColumns = [{ key: "group", name: "Group" }, { key: "details", name: "Details" }];
  return { columns: [...columns, ...extraColumns.filter(({ key }) => (key === "group" ? isGrouped : hasDetails))],
    records: [...records.values()] };
}

/** Derives a column name from the markup of a card's field. @param {Element} element @param {Element} card */
function nameCardField(element, card) {
  const ancestors = [...walkAncestors(element)];
  for (const ancestor of ancestors.slice(0, Math.min(ancestors.indexOf(card), 2))) {
    const classNames = [...ancestor.classList].filter((name) => !PRESENTATIONAL_CLASS.test(name));
    const isDescriptive = ancestor.classList.length <= 2 && !/-.*-.*-/.test(classNames[0]) &&
      (ancestor === element || ancestor.childElementCount === 1 || element.localName === "li");
    const word = ["data-label", "itemprop", "data-field"].map((name) => ancestor.getAttribute(name)).find(Boolean) ??
      (isDescriptive ? classNames[0]?.replace(/^.*__|^card-|--.*$/g, "") : FIELD_CLASS_WORD.exec(classNames.join(" "))?.[1]);
    if (word) return normalizeSpace(word[0].toUpperCase() + word.slice(1).replace(/[-_]/g, " "));
    if (ancestor.matches(HEADING_SELECTOR)) return "Title";
  }
  return element.matches("time, [datetime], [date]") ? "Date" : element.localName === "img" ? "Image" : "";
}

/** Returns the pieces of text in `card`. A field's key is its label, or else its path from the card.
 * @param {Element} card @returns {CardField[]} */
function readCardFields(card) {
  /** @type {CardField[]} */
  const fields = [];
  let label = "";
  /** @param {Element} element @param {string} path @param {string} slot @param {string} linkUrl */
  const visit = (element, path, slot, linkUrl) => {
    if (fields.length >= MAX_CARD_FIELDS || NON_RENDERED_TAGS.has(element.localName) || !isRendered(element)) return;
    if (element !== card && element.matches(CELL_BUTTON_SELECTOR) && !element.querySelector("div, p")) return;
    let nodes = getComposedNodes(element);
    const children = getComposedChildren(element);
    const hasOwnText = nodes.some((node) => node.nodeType === Node.TEXT_NODE && /[\p{L}\p{N}]/u.test(node.data));
    const url = getLinkUrl(element) || linkUrl;
    /** @param {Element} child */
    const isBlock = (child) => !/^inline/.test(getComputedStyle(child).display) && child.localName !== "br";
    const isLeaf = !children.length || element.localName === "svg" || element.localName === "select";
    const parts = isLeaf ? [] : hasOwnText ? children.filter((child) => isBlock(child) || (element === card && child.classList.length))
      : children;
    if (isLeaf || hasOwnText) {
      if (hasOwnText && children.length && /[:：]\s*$/.test(children[0].textContent)) {
        label = normalizeSpace(children[0].textContent);
        nodes = nodes.filter((node) => node !== children[0]);
      }
      const isWidget = isLeaf && element.matches("input, select, textarea, img, svg, progress, meter");
      const value = readCell(element, isWidget ? [element] : nodes.filter((/** @type {any} */ node) => !parts.includes(node)));
      if (isWidget) value.text ||= normalizeSpace(element.alt ?? element.querySelector("title")?.textContent);
      if (value.text && (element.localName === "dt" || /^[^\d]{1,40}[:：]$/.test(value.text))) label = value.text;
      else if (/[\p{L}\p{N}\p{So}]/u.test(value.text) || label) {
        const name = label.replace(/\s*[:：]$/, "");
        fields.push({ key: name || path, slot: name ? "" : slot, name: name || (value.isControl ? "" : nameCardField(element, card)), text: value.text,
          isControl: value.isControl, url: value.url || (fields.some((field) => field.url === url) ? "" : url),
          isRepeatable: Boolean(name) || element.classList.length > 0 || element.matches("li, li > *, a") });
        label = "";
      }
    }
    parts.forEach((child, index) => visit(child, `${path}>${getTagAndClass(child)}`, `${slot}>${child.localName}${index}`, url));
  };
  visit(card, "", "card", "");
  return fields;
}

/** @param {PageList} list @param {number} startIndex @returns {RowBatch} */
function readCardRows(list, startIndex) {
  const columns = new Map();
  const records = list.rows.slice(startIndex).map((card) => {
    const cells = new Map();
    for (const field of readCardFields(card)) {
      let occurrence = 0;
      while (cells.has(`${field.key}#${occurrence}`)) occurrence++;
      const key = `${field.key}#${occurrence}`;
      cells.set(key, field);
      if (!columns.has(key)) columns.set(key, { key, name: field.name, slot: field.slot, series: field.isRepeatable ? field.key : "" });
    }
    return { key: card, element: card, cells };
  });
  return { columns: [...columns.values()], records: records.filter((record) => record.cells.size) };
}

/** Returns the names of the fields that most cards have. @param {PageList} list */
const listCommonFieldNames = (list) => findMajorityValues(list.rows.slice(0, MAX_SAMPLED_CARDS).map((card) =>
  readCardFields(card).map((field) => field.name).filter(Boolean)));

/** @param {PageList} list @param {number} startIndex */
const readListRows = (list, startIndex) => withPaintCache(null, () => (list.isGrid ? readGridRows : readCardRows)(list, startIndex));
