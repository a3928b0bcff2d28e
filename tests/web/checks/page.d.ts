// Types for the JSDoc annotations in resources/page.

// The scripts narrow by `localName` and `nodeType`, which TypeScript cannot follow, because `instanceof` fails
// for a node adopted from another frame. So the subtype members that they use are declared on the base types.
type SubtypeMembers = Pick<HTMLInputElement, "alt" | "autocomplete" | "blur" | "checked" | "files" | "focus" | "form"
  | "hidden" | "indeterminate" | "innerText" | "isContentEditable" | "labels" | "max" | "maxLength" | "min" | "multiple"
  | "name" | "offsetHeight" | "offsetWidth" | "readOnly" | "required" | "select" | "selectionEnd" | "selectionStart"
  | "size" | "src" | "title" | "type" | "validationMessage" | "value">
  & Pick<HTMLSelectElement, "options" | "selectedOptions"> & Pick<HTMLSlotElement, "assignedNodes">
  & Pick<HTMLAnchorElement, "href"> & Pick<HTMLLabelElement, "control">
  & Pick<HTMLDetailsElement, "open"> & Pick<HTMLTableRowElement, "cells"> & Pick<HTMLTableCellElement, "cellIndex">;
interface Element extends Partial<SubtypeMembers>, Partial<Omit<GlobalEventHandlers, keyof EventTarget>> {
  style?: CSSStyleDeclaration;
}
interface Node {
  data?: string;
  host?: Element;
  getElementById?(id: string): Element | null;
}
interface ProxyHandler<T> {
  __proto__?: null;
}
interface PropertyDescriptor {
  __proto__?: null;
}
declare function suspendOverrides(): boolean;
declare function resumeOverrides(): void;
interface Window {
  __deskhandRecord?(json: string): Promise<void>;
}

type Point = [x: number, y: number];
/** Red, green and blue from 0 to 255, and alpha from 0 to 1. */
type Color = number[];
type Paint = { background: Color; opacity: number };
type Rect = { left: number; top: number; right: number; bottom: number };

/** The origin of a timer or request. BACKGROUND_CAUSE has none of these fields. */
type Cause = { tracker?: Tracker; deadline?: number; paths?: string[] };
interface Tracker {
  /** The deadline of each awaited timer or request. */
  pending: Map<unknown, number>;
  animatedTargets: Set<Element>;
  expected: ("download" | "picker")[];
  rootCause?: Cause;
  skipFrame?: boolean;
  hasActivity?: boolean;
  lastBusyTime?: number;
  isPageLoad: boolean;
}
/** A request that an action caused. `status` is null while it is pending, and 0 after a network error. */
type TrackedRead = { id: string; method: string; url: string; isPageLoad: boolean; status: number; message: string;
  redirectUrl: string };

interface ElementLine {
  id: number;
  role: string;
  name: string;
  states: string[];
  options?: string;
  row?: string;
  value?: string;
  label?: string;
  text?: string;
  box?: number[];
  covered?: boolean;
  backdrop?: Color;
  extent?: Record<string, number>;
  frame?: { x?: number; y?: number; matrix?: number[]; part: Rect };
}
type Line = ElementLine | (string & { [Key in keyof ElementLine]?: undefined });

/** The state that an element's children inherit during a snapshot. */
interface Scope {
  clip: Rect;
  style?: CSSStyleDeclaration;
  positionedClip?: Rect;
  cursor?: string;
  interactiveRole?: string;
  isDelegated?: boolean;
  isScrollable?: boolean;
  isInsideClip?: boolean;
  isTextVisible?: boolean;
  preservesNewlines?: boolean;
}
type Fragments = [text: string, role: string, node: Node][] & { remainingNodes?: number };
type TextEntry = { fields: Element[]; text: string; initialValue: string; focusLost: boolean; lastKeyAt: number };

/** The keyword arguments of a command; see app/screens/browser/script.py. */
interface CommandRequest {
  backdrop?: Color;
  id?: number;
  ids?: number[];
  document?: string;
  point?: Point;
  press?: boolean;
  exact?: boolean;
  strict?: boolean;
  text?: string;
  secret?: boolean;
  retry?: boolean;
  before?: number;
  index?: number;
  comboboxId?: number;
  toStart?: boolean;
  direction?: string;
  waitOnly?: boolean;
  whole?: boolean;
  part?: Rect;
}
type InputEventFields = { composedPath(): Element[] } & PointerEvent & KeyboardEvent & InputEvent & NavigateEvent;
