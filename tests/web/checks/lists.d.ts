// Types for the JSDoc annotations in resources/page/list_*.js.

/** What the cards of one list have in common. `depth` is 2 if each few cards share a wrapper. */
type CardShape = { tag: string; className: string; keys: string[]; depth: number };
interface PageList {
  root: Element;
  rows: Element[];
  headerRows: Element[];
  isGrid: boolean;
  shape?: CardShape;
  score?: number;
}
type ListIdentity = { id: number; document: string; path: string; shape: CardShape; section: string; headings: string };
type ControlIdentity = { id: number; document: string; words: string; path: string; reverseIndex: number };

/** The last row that was read. `hash` covers all rows, and is null for a list that grows. */
interface ListCursor {
  count: number;
  document: string;
  id: number;
  first: string;
  last: string;
  offset: number;
  height: number;
  hash: number;
}

type CellParts = { shown: string; buttons: string; hidden: string; state: string; skipsFields: boolean };
type CellValue = { text: string; url?: string; isControl?: boolean };
type CardField = CellValue & { key: string; slot: string; name: string; isRepeatable: boolean };
type RowRecord = { key: unknown; element: Element; cells: Map<string, CellValue> };
type RowBatch = { columns: { key: string; name: string }[]; records: RowRecord[] };

/** The keyword arguments of a list command; see app/screens/browser/pager.py. */
interface ListRequest extends CommandRequest {
  list?: ListIdentity;
  cursor?: ListCursor;
  control?: ControlIdentity;
  movement?: string;
  pageNumber?: number;
  minCardCount?: number;
}
