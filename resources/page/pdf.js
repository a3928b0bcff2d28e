// An embedded PDF is listed as a button that downloads it. The browser's own placeholder is outside the DOM
// for <embed> and <object>, and cannot open a blob: or data: URL.

const pdfBlobs = new Map(); // by object URL, which a page often revokes once the PDF has loaded

wrapMethod(URL, "createObjectURL", (original, receiver, args) => {
  const url = original.apply(receiver, args);
  if (/^application\/pdf/.test(args[0].type)) pdfBlobs.set(url, args[0]);
  return url;
});
const createObjectUrl = URL.createObjectURL;

/** Returns the URL of the PDF that `element` embeds, or null. An iframe with an HTTP URL has a working placeholder.
 * @param {Element} element */
function getPdfUrl(element) {
  const tag = element.localName;
  if (!/^(embed|object|i?frame)$/.test(tag)) return null;
  const url = (tag === "object" ? element.data : element.src).split("#")[0];
  if (pdfBlobs.has(url) || /^data:application\/pdf/i.test(url)) return url;
  const declared = /^application\/pdf/i.test(element.type) || (!element.type && /^[^?]*\.pdf(\?|$)/i.test(url));
  return declared && /^(embed|object)$/.test(tag) && /^(https?|blob):/.test(url) ? url : null;
}

/** @param {string} url */
function getPdfName(url) {
  return (url.startsWith("http") ? url.split("?")[0].split("/").at(-1) : pdfBlobs.get(url)?.name) || "document.pdf";
}

/** @param {Element} element @param {string} url @param {Rect} rect @returns {Line[]} */
function describePdf(element, url, rect) {
  snapshotRoles.set(element, "button");
  snapshotNames.set(element, { name: "Open", nameKey: getNameKey(element) });
  const title = truncateText(getAriaLabel(element) || normalizeSpace(element.title) || getPdfName(url), MAX_NAME_LENGTH);
  return [`(embedded PDF ${JSON.stringify(title)}; Open downloads it)`,
    { id: getElementId(element), role: "button", name: "Open", states: [],
      box: [rect.left, rect.top, rect.right, rect.bottom].map(Math.round) }];
}

// The parent document gets no event for a click on embedded content, so the getClickPoint command starts the download.
wrapMethod(commands, "getClickPoint", async (original, receiver, [request]) => {
  const point = await original(request);
  const element = getElement(request.id, request.document);
  const url = request.press && !request.exact && getPdfUrl(element);
  if (!url) return point;
  const link = /** @type {HTMLAnchorElement} */ (document.createElementNS("http://www.w3.org/1999/xhtml", "a"));
  link.href = pdfBlobs.has(url) ? createObjectUrl(pdfBlobs.get(url)) : url;
  link.download = url.startsWith("http") ? "" : getPdfName(url);
  link.click();
  // A click in the center would hit the placeholder's button, and download the file a second time.
  const rect = intersect(element.getBoundingClientRect(), getViewportRect());
  /** @type {Point} */
  const edge = [rect.left + 3, point[1]];
  return getElementAt(...edge) === element ? edge : point;
});
