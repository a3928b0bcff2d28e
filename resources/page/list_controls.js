// Finds the control that leads to more rows of a list, and the texts that may state its total.
//
// Structure comes first: rel=next, the current page's successor, a URL with the next page number, and a pair of
// controls whose first is disabled. Words and arrows identify the rest.

const NEXT_PAGE_WORDS = new RegExp("^((go to )?(the )?next( page| results| entries| set)?|older( posts| entries)?|weiter|vor|" +
  "nächste( seite)?|(page )?suivante?|(página )?siguiente|próxim[ao]( página)?|seguinte|(pagina )?successiv[ao]|avanti|" +
  "volgende( pagina)?|nästa( sida)?|neste|næste|seuraava|następn[ay]( strona)?|dalej|další|következő|următoarea|sonraki|" +
  "далее|впер[её]д|следующая( страница)?|далі|наступна|επόμεν[ηο]|التالي|הבא|بعدی|अगला|ถัดไป|tiếp|berikutnya|selanjutnya|" +
  "次|次へ|次のページへ?|下一?[页頁]|다음( 페이지)?)$");
const PREVIOUS_PAGE_WORDS = new RegExp("^((go to )?(the )?(prev(ious)?|first)( page)?|newer( posts| entries)?|zurück|" +
  "vorherige( seite)?|(page )?précédente?|(página )?anterior|precedente|vorige|föregående|poprzedni[a]?|önceki|назад|" +
  "предыдущая|السابق|前|前へ|前のページへ?|上一?[页頁]|이전)$");
const LOAD_MORE_WORDS = new RegExp("^((load|show|view|see|fetch) (more|older|next)( \\p{L}+)?|more( results| items| rows)?|" +
  "(mehr|weitere)( \\p{L}+)? (laden|anzeigen)|mehr|(voir|afficher|charger) (plus|davantage|la suite)( de \\p{L}+)?|" +
  "(cargar|ver|mostrar|carregar) (más|mais)( \\p{L}+)?|(carica|mostra) (altr[oi]|di più)|meer (laden|tonen)|(laad|toon) meer|" +
  "(visa|ladda|vis|last) (fler|mer|flere)|näytä lisää|(pokaż|załaduj|wczytaj) więcej|(načíst|zobrazit) (další|více)|" +
  "daha fazla( \\p{L}+)?|(показать|загрузить) (ещ[её]|больше)|(عرض|تحميل) المزيد|もっと(見る|読み込む)|さらに(表示|読み込む)|" +
  "(加载|查看|显示|載入|顯示)更多|더 ?보기|(muat|tampilkan) lebih banyak|xem thêm)$", "u");
const PAGE_CONTROL_SELECTOR = "a, button, input[type=button], input[type=submit], [role=button], [role=link]";
const MAX_CAPTION_LENGTH = 160;
const MAX_CAPTIONS = 60;

/** @param {Element} element @param {Element} other */
const countLevelsApart = (element, other) => [...walkAncestors(element)].findIndex((ancestor) => isWithin(other, ancestor));
/** @param {Element} element @param {Element} other */
const isBefore = (element, other) => getLayoutRect(element).top < getLayoutRect(other).top;
/** Returns `element`, and its parent if that only wraps it. @param {Element} element */
const withWrapper = (element) => (element.parentElement?.childElementCount === 1 ? [element, element.parentElement] : [element]);
/** @param {Element} element */
const getMarkupWords = (element) => withWrapper(element).flatMap((wrapper) =>
  ["id", "class", "data-testid", "data-action"].map((name) => wrapper.getAttribute(name))).join(" ")
  .replace(/([a-z])([A-Z])/g, "$1 $2").toLowerCase().replace(/\S+:\S+/g, "").replace(/[^a-z]+/g, " ");
/** @param {Element} element */
const isPageControl = (element) => element.matches(PAGE_CONTROL_SELECTOR) || hasPointerListener(element) ||
  getComputedStyle(element).cursor === "pointer";
/** @param {Element} element */
const isControlDisabled = (element) => isDisabled(element) || !isPageControl(element) || element.hasAttribute("disabled") ||
  /\b(disabled|inactive)\b/.test(getMarkupWords(element)) || getComputedStyle(element).pointerEvents === "none";
/** Returns the words of the name of `element`, without numbers and arrows. @param {Element} element */
const getControlWords = (element) => normalizeSpace(getElementName(element).toLowerCase()
  .replace(/\(.*\)/g, " ").replace(/[^\p{L}\p{M}]+/gu, " "));

/** Parses a whole number in the digits of any script, or returns NaN. @param {string} text */
function parsePageNumber(text) {
  const digits = /^[[(]?(\p{Nd}{1,6})[\])]?$/u.exec(normalizeSpace(text))?.[1];
  if (!digits) return NaN;
  // Each script's digits are ten consecutive code points.
  return [...digits].reduce((number, digit) => {
    let value = 0;
    while (/\p{Nd}/u.test(String.fromCodePoint(digit.codePointAt(0) - value - 1))) value++;
    return number * 10 + (value % 10);
  }, 0);
}

/** Returns the elements outside the rows of `list` that `isMatch` accepts, except those of another list.
 * @param {PageList} list @param {(element: Element) => boolean} isMatch */
function collectAroundList(list, isMatch) {
  const edgeRows = [list.rows[0], list.rows.at(-1)].filter((row) => row && (isBannerRow(list, row) || !list.isGrid && !getFieldKeys(row).length));
  const rows = new Set([...list.headerRows, ...list.rows]);
  for (const row of edgeRows) rows.delete(row);
  const path = getTemplatePath(list.root);
  /** @type {Element[]} */
  const roots = [list.root];
  const elements = collectOutermost(document.documentElement, (element) => {
    if (rows.has(element) || NON_RENDERED_TAGS.has(element.localName) || !isRendered(element)) return null;
    if (element === list.root) return false;
    const isOtherList = element.matches(GRID_SELECTOR) ? getGridRows(element).length > 2
      : Boolean(list.shape?.className) && element.firstElementChild?.classList.contains(list.shape.className) && getTemplatePath(element) === path;
    if (!isOtherList || isWithin(list.root, element) || isWithin(element, list.root)) return isMatch(element);
    if (!list.headerRows.some((row) => isWithin(row, element))) roots.push(element);
    return null;
  });
  if (roots.length === 1) return elements;
  roots.sort((a, b) => (isBefore(a, b) ? -1 : 1));
  return elements.filter((element) => {
    const distance = Math.min(...roots.map((root) => countLevelsApart(element, root)));
    const nearestRoots = roots.filter((root) => countLevelsApart(element, root) === distance);
    return (nearestRoots.findLast((root) => isBefore(root, element)) ?? nearestRoots[0]) === list.root;
  });
}

/** Whether `element` is not a link, or leads to the same path apart from a page number. @param {Element} element */
function staysOnList(element) {
  if (!getLinkUrl(element)) return true;
  /** @param {string} path */
  const getStem = (path) => path.replace(/\.\w+$/, "").replace(/\W*(\b(page|p|seite|index))?\W*\d*\W*$/, "");
  const url = new URL(element.href);
  const [stem, ownStem] = [getStem(url.pathname), getStem(location.pathname)];
  return url.origin === location.origin && (stem === ownStem || (stem.startsWith(`${ownStem}/`) && /\d\W*$/.test(url.pathname)));
}

/** Whether the URL of `element` differs from the page's in one number, which is one page further.
 * @param {Element} element @param {number} rowCount */
function hasNextPageUrl(element, rowCount) {
  const url = getLinkUrl(element) && new URL(element.href);
  if (!url || url.pathname !== location.pathname) return false;
  const ownQuery = new URLSearchParams(location.search);
  const changedNames = [...new Set([...url.searchParams.keys(), ...ownQuery.keys()])].filter((name) =>
    url.searchParams.get(name) !== ownQuery.get(name));
  if (changedNames.length !== 1) return false;
  const [name] = changedNames;
  const [value, ownValue] = [Number(url.searchParams.get(name)), ownQuery.get(name)];
  if (/^(offset|start|skip|from)$/i.test(name)) return value === Number(ownValue) + rowCount;
  return /^(p|pg|paged?|page_?(no|num|number|index)|pagina|seite|sida|strona)$/i.test(name) && value === Number(ownValue ?? 1) + 1;
}

class PageControls {
  /** @param {PageList} list */
  constructor(list) {
    this.list = list;
    /** The controls around the list, and the short texts among them, such as the current page's number. */
    this.elements = collectAroundList(list, (element) => element.matches(PAGE_CONTROL_SELECTOR) ||
      (!element.firstElementChild || hasPointerListener(element) && !element.querySelector(`${PAGE_CONTROL_SELECTOR}, div, li, span + span`)) &&
      !getShadowRoot(element) && !FIELD_TAGS.has(element.localName) && element.textContent.length < 40 &&
      (/\S/.test(element.textContent) || hasPointerListener(element)));
    /** @param {Element} element */
    const getOwnText = (element) => element.value || (element.firstElementChild ? getCellText(element) : element.textContent);
    const numbered = this.elements.filter((element) => /\p{Nd}/u.test(element.value || element.textContent))
      .map((element) => ({ element, number: parsePageNumber(String(getOwnText(element))) })).filter(({ number }) => number >= 1);
    /** The numbers that stand beside the next or the previous number. */
    this.pages = numbered.filter(({ element, number }, index) => [-1, 1].some((step) => {
      const neighbor = numbered[index + step];
      return neighbor?.number === number + step && countLevelsApart(element, neighbor.element) <= 3 &&
        (isPageControl(element) || isPageControl(neighbor.element));
    }));
    this.firstPage = numbered.find(({ element, number }) => number === 1 && this.pages.some((page) =>
      countLevelsApart(element, page.element) <= 3))?.element;
    /** @param {Element} element */
    const isMarked = (element) => withWrapper(element).some((wrapper) => wrapper.matches("[aria-current]:not([aria-current=false])")) ||
      /\b(active|current|selected)\b/.test(getMarkupWords(element));
    this.currentPage = (this.pages.find(({ element }) => isMarked(element)) ??
      this.pages.find(({ element }) => isControlDisabled(element) || getLinkUrl(element) === location.href))?.number;
  }

  /** Returns the matching control that is nearest to the list. @param {(element: Element) => unknown} isMatch */
  findNearest(isMatch) {
    const { root } = this.list;
    return this.elements.filter(isMatch).reverse().sort((a, b) => countLevelsApart(root, a) - countLevelsApart(root, b))[0];
  }

  /** @param {RegExp} words @param {RegExp[]} arrows in order of preference @param {RegExp} markupWords */
  findByName(words, arrows, markupWords) {
    const controls = this.elements.filter((element) => staysOnList(element) && !element.closest("[aria-haspopup], [aria-expanded]") &&
      (isPageControl(element) || this.pages.some((page) => countLevelsApart(element, page.element) <= 2)));
    const names = new Map(controls.map((element) => [element, getControlWords(element)]));
    /** @param {(element: Element) => unknown} isMatch */
    const findControl = (isMatch) => this.findNearest((element) => names.has(element) && isMatch(element));
    return findControl((element) => words.test(names.get(element))) ?? findControl((element) => markupWords.test(getMarkupWords(element)) ||
      !normalizeSpace(element.textContent) && markupWords.test(names.get(element))) ??
      arrows.map((arrow) => findControl((element) => arrow.test(normalizeSpace(element.textContent)))).find(Boolean);
  }

  /** On the first page, a pager's backward controls are disabled, and as many forward controls follow them. */
  findAfterDisabled() {
    const controls = this.elements.filter((element) => element.matches(PAGE_CONTROL_SELECTOR) && !/\d/.test(element.textContent));
    return controls.find((element, index) => {
      const previousControl = controls[index - 1];
      if (!previousControl || !isControlDisabled(previousControl) || isControlDisabled(element) || !staysOnList(element)) return false;
      const group = [...walkAncestors(element)][countLevelsApart(element, previousControl)];
      const members = controls.filter((other) => isWithin(other, group));
      const isPager = !isWithin(this.list.root, group) && (group.closest("nav, [role=navigation]") || /\bpag(er|in)/.test(getMarkupWords(group)) ||
        /\d\D{1,12}\d/.test((isWithin(this.list.root, group.parentElement ?? group) ? group : group.parentElement).textContent));
      return isPager && members.length <= 4 && members.indexOf(element) === members.length / 2;
    });
  }

  /** Returns the only control directly below the list. */
  findLoneButton() {
    const bottom = getLayoutRect(this.list.rows.at(-1) ?? this.list.root).bottom;
    const controls = this.elements.filter((element) => {
      const gap = getLayoutRect(element).top - bottom;
      return gap > -2 && gap < 120 && element.matches(PAGE_CONTROL_SELECTOR) && staysOnList(element);
    });
    return controls.length === 1 && !isControlDisabled(controls[0]) ? controls[0] : null;
  }

  /** @param {ControlIdentity} identity */
  findAgain({ id, document: expectedDocumentId, words, path, reverseIndex }) {
    const knownElement = expectedDocumentId === documentId && elementsById.get(id)?.deref();
    if (knownElement && knownElement.isConnected && isRendered(knownElement) && getControlWords(knownElement) === words) return knownElement;
    return this.listTwins(words, path).at(-1 - reverseIndex);
  }

  /** @param {string} words @param {string} path */
  listTwins(words, path) {
    return this.elements.filter((element) => getTemplatePath(element).replace(/^[^<]*/, "") === path && getControlWords(element) === words &&
      !parsePageNumber(element.textContent) && isPageControl(element));
  }

  /** Returns what finds `element` on the next page, or null for a page number. @param {Element} element
   * @returns {ControlIdentity} */
  identifyControl(element) {
    if (parsePageNumber(element.textContent)) return null;
    const [words, path] = [getControlWords(element), getTemplatePath(element).replace(/^[^<]*/, "")];
    return { id: getElementId(element), document: documentId, words, path,
      reverseIndex: Math.max(this.listTwins(words, path).reverse().indexOf(element), 0) };
  }

  /** @param {number} number */
  findPage(number) {
    return this.pages.find((page) => page.number === number && isPageControl(page.element))?.element;
  }

  /** @param {string} relation */
  findByRelation(relation) {
    const url = document.querySelector(`link[rel~=${relation}]`)?.href;
    return this.findNearest((element) => (element.matches(`[rel~=${relation}]`) || (url && element.href === url)) && staysOnList(element));
  }

  /** Returns the control for the next rows, and the evidence that identified it. The control may be disabled.
   * @param {ListRequest} request @returns {[Element, string]} */
  findNext({ control, pageNumber }) {
    /** @type {[string, () => Element][]} */
    const finders = [
      ["known", () => control && this.findAgain(control)],
      ["relation", () => this.findByRelation("next")],
      ["number", () => this.findPage(this.currentPage + 1)],
      ["name", () => this.findByName(NEXT_PAGE_WORDS, [/^[>›→▶▸►❯〉⟩]$/, /^(»|>>)$/], /\bnext\b(?! (month|year|week|day|step|slide))/)],
      ["url", () => this.findNearest((element) => hasNextPageUrl(element, this.list.rows.length))],
      ["number", () => !this.currentPage && this.findPage(pageNumber + 1)],
      ["name", () => this.findByName(LOAD_MORE_WORDS, [], /\b(load|show) ?more\b/)],
      ["name", () => this.findNearest((element) => getLinkUrl(element).startsWith(`${location.origin}/`) &&
        (element.matches("[rel~=next]") || NEXT_PAGE_WORDS.test(getControlWords(element))))],
      ["position", () => this.findAfterDisabled()],
      ["guess", () => this.findLoneButton()],
    ];
    for (const [evidence, findControl] of finders) {
      const element = findControl();
      if (element) return [element, evidence];
    }
    return [null, ""];
  }

  /** Returns a control that leads towards the first page. @returns {[Element, string]} */
  findPrevious() {
    if (this.currentPage === 1) return [null, ""];
    if (this.currentPage && this.firstPage) return [this.firstPage, "number"];
    const element = this.findByRelation("first") ?? this.findByRelation("prev") ?? this.findPage(this.currentPage - 1) ??
      this.findByName(PREVIOUS_PAGE_WORDS, [/^[<‹←◀◂◄❮〈⟨]$/, /^(«|<<)$/], /\bprev(ious)?\b(?! (month|year|week|day|step|slide))/);
    // A lone "Back" button leaves the list.
    const isInPager = element && (getLinkUrl(element) ? /\d/.test(location.search + location.hash + location.pathname)
      : this.elements.some((other) => other !== element && countLevelsApart(element, other) <= 2 &&
        (parsePageNumber(other.textContent) || NEXT_PAGE_WORDS.test(getControlWords(other)) || /^[>›→»]$/.test(other.textContent.trim()))));
    return isInPager ? [element, "name"] : [null, ""];
  }
}

/** Returns the short texts with a number around `list`, nearest first. @param {PageList} list */
function listCaptions(list) {
  const blocks = collectAroundList(list, (element) => !isWithin(list.root, element) && element.textContent.length <= MAX_CAPTION_LENGTH &&
    !element.querySelector("div, p, li, select, h1, h2, h3") && !element.matches(`select, ${PAGE_CONTROL_SELECTOR}`));
  const mixedBlocks = collectAroundList(list, (element) => !isWithin(list.root, element) && Boolean(element.firstElementChild) &&
    [...element.childNodes].some((node) => /\d/.test(node.data ?? "")));
  const headerCells = list.headerRows.flatMap(getRowCells);
  return [...blocks, ...mixedBlocks, ...headerCells].filter((element) => /\p{Nd}/u.test(element.textContent) && !element.closest("aside, body > header"))
    .sort((a, b) => countLevelsApart(list.root, a) - countLevelsApart(list.root, b)).slice(0, MAX_CAPTIONS)
    .flatMap((element) => [element, ...element.querySelectorAll("span")].slice(0, 10).reverse())
    .map((element) => truncateText(getVisibleText(element), MAX_CAPTION_LENGTH));
}
