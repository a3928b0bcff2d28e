// The in-page part of app/mcp/inspector.py. Only `patch` and `run` evaluate code, and both require approval.
/** @param {string} name @param {object} request */
async (name, request) => {
  const MAX_LINES = 400;
  const MAX_ITEMS = 50;
  const MAX_MATCHES = 10;
  const CREDENTIAL_NAME = /passw|passphrase|pwd|secret|token|credential|cookie|authorization|jwt|session.?id|api.?key/i;
  const DEFAULT_PROPERTIES = (
    "display position visibility opacity z-index overflow pointer-events width height margin padding " +
    "border color background-color font-family font-size transform"
  ).split(" ");

  /** @type {string[]} */
  const lines = [];
  /** @param {number} level @param {string} text */
  const addLine = (level, text) => lines.length < MAX_LINES && lines.push("  ".repeat(level) + text);
  /** @param {string} message */
  const throwError = (message) => {
    throw new Error(message);
  };
  /** @param {string} selector */
  const queryRequired = (selector) => document.querySelector(selector) ?? throwError(`Nothing matches ${selector}.`);

  /** @param {Element} element */
  const formatTag = (element) => {
    const hasSecretValue = element.matches("input[type=password], input[type=hidden]");
    const metaName = element.localName === "meta" ? (element.getAttribute("name") ?? "") : "";
    const attributes = [...element.attributes].map(({ name, value }) => {
      const isRedacted =
        CREDENTIAL_NAME.test(name) || (hasSecretValue && name === "value") ||
          (CREDENTIAL_NAME.test(metaName) && name === "content");
      return ` ${name}=${JSON.stringify(isRedacted ? "[hidden]" : value)}`;
    });
    return `<${element.localName}${attributes.join("")}>`;
  };

  /** @param {any} node @param {number} level @param {number} maxDepth */
  const addTree = (node, level, maxDepth) => {
    if (node.nodeType === Node.TEXT_NODE && node.data.trim()) addLine(level, JSON.stringify(node.data.trim()));
    if (node.nodeType !== Node.ELEMENT_NODE || lines.length >= MAX_LINES) return;
    const isCollapsed = level >= maxDepth && node.childElementCount;
    addLine(level, formatTag(node) + (isCollapsed ? ` (${node.childElementCount} children)` : ""));
    if (isCollapsed || ["script", "style"].includes(node.localName)) return;
    for (const child of [...(node.shadowRoot?.childNodes ?? []), ...node.childNodes]) addTree(child, level + 1, maxDepth);
  };

  /** Redux and Zustand, Pinia, and Vue's refs. @param {any} value */
  const unwrapStore = (value) => {
    if (typeof value?.getState === "function") return value.getState();
    if (value?.$id && value.$state) return value.$state;
    return value?.__v_isRef ? value.value : value;
  };

  /** @param {any} value */
  const getEntries = (value) => {
    if (value instanceof Map) return [...value].map(([key, item]) => [String(key), item]);
    if (value instanceof Set) return Object.entries([...value]);
    return Object.keys(value).map((key) => {
      try {
        return [key, value[key]];
      } catch (error) {
        return [key, error];
      }
    });
  };

  /** @param {string} text */
  const parseJsonOrText = (text) => {
    try {
      return /^[[{]/.test(text) ? JSON.parse(text) : text; // Web Storage holds objects as JSON
    } catch {
      return text;
    }
  };

  /** @param {string} label @param {any} rawValue @param {number} level @param {number} maxDepth @param {unknown[]} ancestors */
  const addValue = (label, rawValue, level, maxDepth, ancestors = []) => {
    if (lines.length >= MAX_LINES) return;
    /** @param {string} text */
    const addLabeledLine = (text) => addLine(level, `${label}: ${text}`);
    if (CREDENTIAL_NAME.test(label) && rawValue && rawValue !== true) return addLabeledLine("[hidden]");
    if (rawValue && rawValue.window === rawValue) return addLabeledLine("(a window)");
    const value = typeof rawValue === "string" ? parseJsonOrText(rawValue) : unwrapStore(rawValue);
    if (typeof value === "function") return addLabeledLine("(a function)");
    if (value instanceof Node) return addLabeledLine(value instanceof Element ? formatTag(value) : `(${value.nodeName})`);
    if (value instanceof Date || value instanceof Error || value instanceof RegExp) return addLabeledLine(String(value));
    if (typeof value === "string") return addLabeledLine(JSON.stringify(value));
    if (value === null || typeof value !== "object") return addLabeledLine(String(value));
    if (ancestors.includes(value)) return addLabeledLine("(circular)");
    const entries = getEntries(value);
    addLabeledLine(`(${entries.length} ${Array.isArray(value) ? "items" : "keys"})`);
    if (level >= maxDepth) return;
    for (const [key, item] of entries.slice(0, MAX_ITEMS)) addValue(key, item, level + 1, maxDepth, [...ancestors, value]);
  };

  /** @param {string} path */
  const splitPath = (path) => path.split(/[.[\]"']+/).filter(Boolean);

  /** A path that could enter the DOM could read cookies and password fields. @param {any} root @param {string[]} keys
   * @param {boolean} unwrap */
  const resolvePath = (root, keys, unwrap) =>
    keys.reduce((value, key) => {
      const owner = unwrap ? unwrapStore(typeof value === "string" ? parseJsonOrText(value) : value) : value;
      if (unwrap && owner?.nodeType) throwError("That path leads into the DOM. Use element_tree.");
      const child = owner instanceof Map ? owner.get(key) : owner?.[key];
      return child === undefined ? throwError(`There is nothing at ${key}.`) : child;
    }, root);

  /** @param {any} element */
  const getComponentState = (element) => {
    if (element.__vueParentComponent) {
      const { props, data, setupState, appContext } = element.__vueParentComponent;
      const { $pinia, $store } = appContext.config.globalProperties;
      return { props, data, setup: setupState, store: $pinia?.state ?? $store?.state };
    }
    let fiber = element[Object.keys(element).find((key) => key.startsWith("__reactFiber$"))];
    while (fiber && typeof fiber.type !== "function") fiber = fiber.return;
    if (!fiber) throwError("That element belongs to no React or Vue component that can be read.");
    // React keeps two fibers for a component, and the element may point to the older one.
    let root = fiber;
    while (root.return) root = root.return;
    if (root.stateNode?.current !== root) fiber = fiber.alternate ?? fiber;
    const hooks = [];
    for (let hook = fiber.memoizedState; hook && "next" in hook; hook = hook.next) {
      if (hook.queue) hooks.push(hook.memoizedState);
    }
    return { props: fiber.memoizedProps, state: fiber.stateNode?.state ?? hooks };
  };

  // The browser's own globals are accessors or functions.
  const getPageGlobals = () =>
    Object.entries(Object.getOwnPropertyDescriptors(window))
      .filter(([key, { value, enumerable }]) => enumerable && value !== undefined && !key.startsWith("__deskhand"))
      .filter(([, { value }]) => typeof value !== "function")
      .map(([key, { value }]) => [key, value]);

  /** @param {string} type */
  const getEventClass = (type) => {
    if (type.startsWith("key")) return KeyboardEvent;
    if (type.startsWith("pointer")) return PointerEvent;
    return /^(mouse|(dbl|aux)?click$|contextmenu$)/.test(type) ? MouseEvent : CustomEvent;
  };

  /** @type {Record<string, (request: any) => unknown>} */
  const commands = {
    tree: ({ selector, depth: maxDepth }) => addTree(queryRequired(selector), 0, maxDepth),
    styles({ selector, properties }) {
      queryRequired(selector);
      const matches = [...document.querySelectorAll(selector)];
      if (matches.length > MAX_MATCHES) addLine(0, `The first ${MAX_MATCHES} of ${matches.length} matches:`);
      for (const element of matches.slice(0, MAX_MATCHES)) {
        const [rect, style] = [element.getBoundingClientRect(), getComputedStyle(element)];
        addLine(0, formatTag(element));
        addLine(1, "rectangle: " + ["x", "y", "width", "height"].map((key) => `${key}=${rect[key]}`).join(" "));
        for (const property of properties ?? DEFAULT_PROPERTIES) {
          const cssName = property.startsWith("--") ? property : property.replace(/[A-Z]/g, "-$&").toLowerCase();
          addLine(1, `${property}: ${style.getPropertyValue(cssName)}`);
        }
      }
    },
    state({ path, selector, depth: maxDepth }) {
      const keys = splitPath(path).filter((key, index) => selector || index || key !== "window");
      if (!keys.length && !selector) return addValue("globals", Object.fromEntries(getPageGlobals()), 0, 1);
      return addValue(path || "component", resolvePath(selector ? getComponentState(queryRequired(selector))
        : window, keys, true), 0, maxDepth);
    },
    dispatch({ selector, event, init }) {
      const syntheticEvent = new (getEventClass(event))(event, { bubbles: true, cancelable: true, composed: true, ...init });
      addLine(0, queryRequired(selector).dispatchEvent(syntheticEvent) ? "Dispatched."
        : "Dispatched; the page prevented its default.");
    },
    patch({ path, code }) {
      const keys = splitPath(path);
      const [owner, key] = [resolvePath(window, keys.slice(0, -1), false), keys.at(-1)];
      if (typeof owner[key] !== "function") throwError(`${path} is not a function.`);
      const patched = new Function("original", `return (${code}\n)`)(owner[key]);
      if (typeof patched !== "function") throwError("The code must be a function expression.");
      owner[key] = patched;
      addLine(0, owner[key] === patched ? `Patched ${path} until the page reloads.` : throwError(`${path} is read-only.`));
    },
    async run({ code }) {
      addValue("value", await (0, eval)(code), 0, 4);
    },
  };

  try {
    await commands[name](request);
  } catch (error) {
    return JSON.stringify({ error: String(error) });
  }
  if (lines.length >= MAX_LINES) lines.push("(Cut here. Ask for a smaller part.)");
  return JSON.stringify({ lines });
}
