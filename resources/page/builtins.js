// Captures the browser's built-ins before any script of the page runs.
//
// The rest of the page script shares its global object with the page, because it wraps timers and requests.
// member_access.py rewrites each `object.name` in it to `object[$name]`, where `$name` is a symbol. Here the
// symbol becomes an alias of the original built-in, so a replaced method, a getter of a custom element or a
// form control with that name has no effect on it. On any other object the symbol forwards to `name`.
// Computed access and destructuring are not rewritten: do not use them on DOM nodes.
//
// Returns the symbols by name, and the original value of each global in `identifiers`.
/** @param {string[]} memberNames @param {string[]} identifiers */
(memberNames, identifiers) => {
  "use strict";
  const { defineProperty, getOwnPropertyDescriptor, getPrototypeOf, setPrototypeOf, hasOwn, keys } = Object;
  const { isArray } = Array;
  const { stringify } = JSON;
  const objectPrototype = Object.prototype;
  const INTERFACES = `Function Array String Number RegExp Map Set WeakMap WeakSet WeakRef FinalizationRegistry Promise
    Iterator EventTarget Event UIEvent Node CharacterData Document DocumentFragment ShadowRoot Element SVGElement
    HTMLElement HTMLFormElement HTMLInputElement HTMLSelectElement HTMLTextAreaElement HTMLSlotElement NodeList
    HTMLCollection DOMTokenList Range Selection TreeWalker MutationObserver CSSStyleDeclaration`.split(/\s+/);

  // Registered symbols, because a node can be adopted from another frame and keep that frame's prototypes.
  /** @type {Record<string, symbol>} */
  const symbols = { __proto__: null };
  for (const name of memberNames) symbols[name] = Symbol.for(`deskhand.${name}`);

  /** Whether `object` has `name`, ignoring Object.prototype. @param {object} object @param {string} name */
  function hasMember(object, name) {
    for (; object !== objectPrototype; object = getPrototypeOf(object)) if (hasOwn(object, name)) return true;
    return false;
  }

  for (const name of memberNames) {
    defineProperty(objectPrototype, symbols[name], {
      __proto__: null,
      get() {
        return name in objectPrototype && !hasMember(this, name) ? undefined : this[name];
      },
      set(value) {
        this[name] = value;
      },
    });
    // A form exposes its controls by name, also under names that no built-in has.
    if (!(name in HTMLFormElement.prototype)) defineProperty(HTMLFormElement.prototype, symbols[name], {});
  }

  const interfaces = INTERFACES.map((name) => Reflect.get(window, name)).filter(Boolean);
  const prototypes = interfaces.map((constructor) => constructor.prototype);
  for (const owner of [window, Object, Reflect, Math, ...interfaces, ...prototypes]) {
    for (const name of Object.getOwnPropertyNames(owner)) {
      const descriptor = name in symbols && getOwnPropertyDescriptor(owner, name);
      if (descriptor.get || typeof descriptor.value === "function") {
        defineProperty(owner, symbols[name], { ...descriptor, enumerable: false });
      }
    }
  }

  /** JSON.stringify calls an inherited toJSON, which libraries add to built-in prototypes. @param {any} value */
  function copyWithoutPrototypes(value) {
    if (typeof value !== "object" || value === null) return value;
    const copy = setPrototypeOf(isArray(value) ? [] : {}, null);
    const names = keys(value);
    for (let index = 0; index < names.length; index++) copy[names[index]] = copyWithoutPrototypes(value[names[index]]);
    return copy;
  }

  /** @type {Record<string, any>} */
  const globals = {
    __proto__: null,
    JSON: { parse: JSON.parse, stringify: (/** @type {unknown} */ value) => stringify(copyWithoutPrototypes(value)) },
  };
  // Native code calls `add`, `set` and `exec` by name, so these types get a subclass with the original methods.
  for (const Base of /** @type {any[]} */ ([Map, Set, WeakMap, WeakSet, RegExp])) {
    const { constructor, ...descriptors } = Object.getOwnPropertyDescriptors(Base.prototype);
    globals[Base.name] = class extends Base {};
    Object.defineProperties(globals[Base.name].prototype, descriptors);
  }
  // Each regex literal passes through this function. A global replace is much slower in the subclass.
  const regexPrototype = RegExp.prototype;
  const { exec } = regexPrototype;
  globals.restoreExec = (/** @type {RegExp} */ regex) =>
    regex.global && regexPrototype.exec === exec ? regex : setPrototypeOf(regex, globals.RegExp.prototype);

  // Spread, destructuring, for-of and await look up these properties implicitly, so no alias can protect them.
  // Instead, the page's overrides are swapped out while the page script runs. This code must not use iterators.
  const iterators = [[], "", new Map(), new Set()].map((iterable) => iterable[Symbol.iterator]());
  const iterables = [Array, String, Map, Set, NodeList, HTMLCollection, window.Iterator ?? Array];
  const protocolProperties = [
    ...iterables.map(({ prototype }) => ({ owner: prototype, key: Symbol.iterator })),
    ...iterators.map((iterator) => ({ owner: getPrototypeOf(iterator), key: "next" })),
    { owner: getPrototypeOf(function* () {}).prototype, key: "next" },
    ...["then", "return"].map((key) => ({ owner: objectPrototype, key })),
  ].map(({ owner, key }) => setPrototypeOf({ owner, key, native: getDescriptor(owner, key) }, null));
  const { defineProperty: tryDefineProperty, deleteProperty } = Reflect;

  /** @param {object} owner @param {PropertyKey} key */
  function getDescriptor(owner, key) {
    const descriptor = getOwnPropertyDescriptor(owner, key);
    return descriptor && setPrototypeOf(descriptor, null);
  }

  /** @param {{ owner: object, key: PropertyKey }} property @param {PropertyDescriptor} [descriptor] */
  const setDescriptor = ({ owner, key }, descriptor) =>
    descriptor ? tryDefineProperty(owner, key, descriptor) : deleteProperty(owner, key);

  // Returns whether it replaced any override.
  globals.suspendOverrides = () => {
    let didSuspend = false;
    for (let index = 0; index < protocolProperties.length; index++) {
      const property = protocolProperties[index];
      const current = getDescriptor(property.owner, property.key);
      if ((current?.get ?? current?.value) === property.native?.value || !setDescriptor(property, property.native)) continue;
      property.override = current;
      property.isSuspended = didSuspend = true;
    }
    return didSuspend;
  };
  globals.resumeOverrides = () => {
    for (let index = 0; index < protocolProperties.length; index++) {
      const property = protocolProperties[index];
      if (property.isSuspended) setDescriptor(property, property.override);
      property.isSuspended = false;
    }
  };

  for (const name of identifiers) {
    const { get, value } = getOwnPropertyDescriptor(window, name) ?? {};
    if (name in globals) continue;
    if (get) defineProperty(globals, name, { get: get.bind(window) });
    else if (value) globals[name] = typeof value === "function" && /^[a-z]/.test(name) ? value.bind(window) : value;
  }
  return { symbols, globals };
}
