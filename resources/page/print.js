// The print dialog blocks the page, and a task can neither see nor close it. So a print request first waits
// for printing.py, which answers this `confirm`, the only synchronous channel to Python.

const confirmPrint = confirm.bind(window, "deskhand:print");

/** @param {() => unknown} openPrintDialog */
function printIfAllowed(openPrintDialog) {
  if (confirmPrint()) return openPrintDialog();
  // The same events as for a dialog that the user cancels.
  for (const name of ["beforeprint", "afterprint"]) window.dispatchEvent(new Event(name));
}

wrapMethod(window, "print", (original, receiver) => printIfAllowed(() => original.call(receiver)));
wrapMethod(Document.prototype, "execCommand", (original, receiver, args) => {
  const execute = () => original.apply(receiver, args);
  return /^print$/i.test(args[0]) ? printIfAllowed(execute) ?? true : execute();
});
