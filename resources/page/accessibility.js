// Computes the role, name, value and states of an element.

const WIDGET_ROLES = new Set(["button", "link", "checkbox", "radio", "switch", "tab", "menuitem", "menuitemcheckbox",
  "menuitemradio", "option", "treeitem", "combobox", "textbox", "searchbox", "slider", "spinbutton"]);
/** @type {Record<string, string>} */
const INPUT_ROLES = { checkbox: "checkbox", radio: "radio", range: "slider", number: "spinbutton", file: "file",
  search: "searchbox", button: "button", submit: "button", reset: "button", image: "button" };
/** @type {Record<string, string>} */
const TAG_ROLES = { button: "button", summary: "button", textarea: "textbox", canvas: "canvas", video: "video" };
/** @type {Record<string, string>} */
const INPUT_FORMATS = { date: "YYYY-MM-DD", time: "HH:MM", "datetime-local": "YYYY-MM-DDTHH:MM", month: "YYYY-MM",
  week: "YYYY-Www", color: "#rrggbb" };
const FIELD_TAGS = new Set(["input", "select", "textarea"]);
const INTERACTIVE_CURSORS = /^(pointer|grab|move|\w+-resize)$/;
const ICON_STOP_WORDS = new Set(("btn button icon icons fa fas far fab bi mdi ui svg img image png jpg gif material " +
  "glyphicon lucide flex inline block items center justify rounded text hover focus primary default small " +
  "only stroke fill large root wrapper container state corner all widget static assets common").split(" "));
const ROW_SELECTOR = "tr, li, [role=row], [role=listitem]";
const MAX_LISTED_OPTIONS = 25;
const MAX_VALUE_LENGTH = 2000;

/** @param {string} text */
const normalizeSpace = (text) => (text ?? "").replace(/\s+/g, " ").trim();
/** @param {string} text @param {number} maxLength */
const truncateText = (text, maxLength) => (text.length > maxLength ? text.slice(0, maxLength - 1) + "…" : text);
/** @param {Element} element */
const isVisible = (element) => element.checkVisibility({ visibilityProperty: true });

/** @param {Element} element */
function isVisuallyHidden(element) {
  const rect = element.getBoundingClientRect();
  return rect.width <= 1 || rect.height <= 1 || rect.right < -scrollX || !isVisible(element);
}

/** Returns the hidden checkbox, radio or file input that the label `element` represents, or else `element`.
 * @param {Element} element */
function getControl(element) {
  const control = element.localName === "label" && element.control;
  return control && /^(checkbox|radio|file)$/.test(control.type) && isVisuallyHidden(control) ? control : element;
}

/** @param {Element} element */
function isEditable(element) {
  if (element.localName === "input") return /^(textbox|searchbox|spinbutton)$/.test(INPUT_ROLES[element.type] ?? "textbox");
  return element.localName === "textarea" || element.isContentEditable === true;
}

/** @param {Element} element */
function isPassword(element) {
  if (element.localName !== "input") return passwordFields.has(element);
  // Comboboxes set autocomplete=new-password only to turn off the browser's autofill.
  const isCombobox = element.matches("[role=combobox], [aria-autocomplete=list], [aria-autocomplete=both]");
  if (element.type === "password" || (/-password/.test(element.autocomplete) && !isCombobox)) passwordFields.add(element);
  return passwordFields.has(element);
}

/** @param {Element} element */
function isDisabled(element) {
  return getControl(element).matches(":disabled") || element.closest("[aria-disabled=true]") !== null;
}

/** @param {Element} visibleElement */
function getDeclaredRole(visibleElement) {
  const element = getControl(visibleElement);
  const role = element.getAttribute("role")?.split(" ")[0];
  if (WIDGET_ROLES.has(role)) return role;
  const tag = element.localName;
  if (tag === "input") return INPUT_ROLES[element.type] ?? "textbox";
  if (tag === "select") return element.multiple || element.size > 1 ? "listbox" : "combobox";
  if (tag === "a") return element.hasAttribute("href") ? "link" : null;
  if (element.isContentEditable && !element.parentElement?.isContentEditable) return "textbox";
  return Object.hasOwn(TAG_ROLES, tag) ? TAG_ROLES[tag] : null;
}

/** @param {Partial<GlobalEventHandlers>} element */
function hasPointerListener(element) {
  return pointerListenerTargets.has(element) || Boolean(element.onclick ?? element.onmousedown ?? element.ondblclick ??
    element.onpointerdown ?? element.oncontextmenu ?? element.onmouseover ?? element.onmouseenter ?? element.ondrop);
}

/** @param {Element} visibleElement */
function getAriaLabel(visibleElement) {
  const element = getControl(visibleElement);
  const root = element.getRootNode();
  const sources = element.getAttribute("aria-labelledby")?.split(/\s+/).map((id) => root.getElementById(id)) ?? [];
  return normalizeSpace(sources.map((source) => source?.textContent ?? "").join(" ")) ||
    normalizeSpace(element.getAttribute("aria-label"));
}

/** @param {any} node @returns {string} */
function getLabelText(node) {
  if (node.nodeType === Node.TEXT_NODE) return /\S/.test(node.data) && isTextCamouflaged(node) ? " " : node.data;
  if (node.nodeType !== Node.ELEMENT_NODE || FIELD_TAGS.has(node.localName) || !isVisible(node)) return " ";
  return [...node.childNodes].map(getLabelText).join("");
}

/** @param {Element} element */
function getFieldName(element) {
  if (element.localName === "input" && INPUT_ROLES[element.type] === "button") {
    return element.value || element.alt || (element.type === "reset" ? "Reset" : element.type === "button" ? "" : "Submit");
  }
  const labels = normalizeSpace([...(element.labels ?? [])].map(getLabelText).join(" "));
  return labels || element.getAttribute("placeholder") || element.getAttribute("data-placeholder") || "";
}

/** Returns a string that changes when the name of `element` does, and is cheaper to compute.
 * @param {Element} element */
function getNameKey(element) {
  const isFormField = FIELD_TAGS.has(element.localName) || element.isContentEditable;
  return `${getAriaLabel(element)}\n${isFormField ? getFieldName(element) : element.textContent}`;
}

/** Returns the first 40 characters of the row that contains `element`, which identify that row.
 * @param {Element} element */
function getRowPrefix(element) {
  const row = element.closest(ROW_SELECTOR);
  if (!row || element.isContentEditable) return "";
  const textWalker = document.createTreeWalker(row, NodeFilter.SHOW_TEXT);
  let text = "";
  for (let remaining = 30; remaining-- && text.length < 40 && textWalker.nextNode(); ) {
    const parent = textWalker.currentNode.parentElement;
    if (parent.closest(`button, select, textarea, ${ROW_SELECTOR}`) === row && !element.contains(parent) && isVisible(parent)) {
      text = normalizeSpace(`${text} ${textWalker.currentNode.data}`);
    }
  }
  return text.slice(0, 40);
}

/** Derives a name for an unlabeled icon from its attributes, class names and image file names.
 * @param {Element} element */
function getIconName(element) {
  const candidates = [element, ...[...element.querySelectorAll("*")].slice(0, 8)];
  for (const candidate of candidates) {
    const label = candidate.getAttribute("aria-label") || candidate.getAttribute("title") || candidate.getAttribute("alt") ||
      (candidate.localName === "title" && candidate.textContent);
    if (label) return label;
  }
  const hints = candidates.flatMap((candidate) => [
    ...["name", "data-icon", "data-testid", "class", "id"].map((name) => candidate.getAttribute(name)),
    /([\w-]{1,40})\.\w+"\)/.exec(getComputedStyle(candidate).backgroundImage + getComputedStyle(candidate).content)?.[1],
    (candidate.getAttribute("src") ?? candidate.getAttribute("href") ??
      candidate.getAttribute("xlink:href"))?.match(/[\w.-]{1,40}$/)?.[0],
  ]);
  const words = hints.join(" ").replace(/([a-z])([A-Z])/g, "$1 $2").toLowerCase().split(/[^a-z0-9]+/);
  const keywords = new Set(words.filter((word) => /^([a-z]{3,}|up|on|ok|x|o)$/.test(word) && !ICON_STOP_WORDS.has(word)));
  return [...keywords].slice(0, 4).join(" ") || (element instanceof SVGElement ? element.localName : "");
}

/** @param {Element} element @param {string} role */
function getValue(element, role) {
  if (element.localName === "select") return [...element.selectedOptions].map((option) => option.label).join(", ");
  if (role === "file") return [...element.files].map((file) => file.name).join(", ") || null;
  if (isPassword(element)) return null;
  if (FIELD_TAGS.has(element.localName)) return /^(button|checkbox|radio|switch)$/.test(role) ? null : element.value;
  if (element.isContentEditable) return element.innerText.trim();
  return element.getAttribute("aria-valuetext") ?? element.getAttribute("aria-valuenow");
}

/** @param {Element} element @param {string} role */
function getStates(element, role) {
  /** @param {string} name */
  const getAria = (name) => element.getAttribute(`aria-${name}`);
  const states = [];
  if (isPassword(element)) states.push(element.value ?? element.textContent ? "password, filled" : "password, empty");
  if (element.indeterminate || getAria("checked") === "mixed") states.push("partly checked");
  else if (element.checked === true || getAria("checked") === "true") states.push("checked");
  else if (/checkbox|radio|switch/.test(role)) states.push("unchecked");
  const expanded = element.localName === "summary" ? String(element.parentElement.open) : getAria("expanded");
  if (expanded) states.push(expanded === "true" ? "expanded" : "collapsed");
  for (const name of ["selected", "pressed", "invalid"]) if (getAria(name) === "true") states.push(name);
  if (getAria("current") && getAria("current") !== "false") states.push("current");
  if (role === "menuitem" && /true|menu/.test(getAria("haspopup"))) states.push("has submenu");
  if (isDisabled(element)) states.push("disabled");
  if (element.readOnly) states.push("readonly");
  if (element.required && !element.value) states.push("required");
  if (element.matches(":user-invalid")) states.push(`invalid: ${isPassword(element) ? "" : element.validationMessage}`);
  if (element.localName === "input" && INPUT_FORMATS[element.type]) states.push(`format ${INPUT_FORMATS[element.type]}`);
  if (role === "slider") {
    states.push(`from ${getAria("valuemin") ?? (element.min || 0)} to ${getAria("valuemax") ?? (element.max || 100)}`);
  }
  return states;
}

/** Returns the color and geometry that distinguish elements without text, such as SVG shapes and swatches.
 * @param {Element} element @param {string} role @param {boolean} hasName */
function describeAppearance(element, role, hasName) {
  const style = getComputedStyle(element);
  const isSvgShape = element instanceof SVGGraphicsElement && element.localName !== "svg";
  const color = isSvgShape ? style.fill : hasName || role === "draggable" ? "" : style.backgroundColor;
  const states = color.startsWith("rgb(") ? [color.replaceAll(" ", "")] : [];
  if (isSvgShape || role === "draggable" || (!hasName && style.position === "absolute")) {
    const { x, y, width, height } = element.getBoundingClientRect();
    const [centerX, centerY, ...size] = [x + scrollX + width / 2, y + scrollY + height / 2, width, height].map(Math.round);
    states.push(`centre ${centerX},${centerY} size ${size.join("x")}`);
  }
  return states;
}

/** Returns the first options of a native drop-down, as the snapshot lists them.
 * @param {Element} element */
function formatOptions(element) {
  const listed = [...element.options].filter((option) => !option.hidden);
  const labels = listed.slice(0, MAX_LISTED_OPTIONS).map((option) => JSON.stringify(option.label));
  if (listed.length > MAX_LISTED_OPTIONS) labels.push(`${listed.length - MAX_LISTED_OPTIONS} more`);
  return labels.join(", ");
}

/** Returns the snapshot line of `visibleElement`. `text` is its rendered text, or "" if unknown.
 * @param {Element} visibleElement @param {string} role @param {string} text @returns {ElementLine} */
function describeElement(visibleElement, role, text) {
  const element = getControl(visibleElement);
  const isFormField = FIELD_TAGS.has(element.localName) || element.isContentEditable;
  const contentName = isFormField ? getFieldName(element) : text;
  let name = getAriaLabel(element) || normalizeSpace(contentName) || (element.localName === "button" && getFieldName(element));
  const states = getStates(element, role);
  if (!isFormField && name && !/[\p{L}\p{N}]/u.test(name)) name = `${name} ${element.getAttribute("title") ?? ""}`;
  if (role === "clickable" || role === "draggable") states.push(...describeAppearance(element, role, Boolean(name)));
  name ||= isFormField ? element.title || element.getAttribute("name") || "" : getIconName(element);
  const value = getValue(element, role);
  return { id: getElementId(visibleElement), role, name: truncateText(normalizeSpace(name), 200), states,
    row: getRowPrefix(visibleElement),
    options: element.localName === "select" ? formatOptions(element) : undefined,
    value: value && truncateText(value, MAX_VALUE_LENGTH) };
}
