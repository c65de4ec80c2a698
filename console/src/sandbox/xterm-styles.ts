// xterm.js writes <style> elements and style attributes, which the content security policy forbids. It does
// allow the CSS object model, so these two shims send xterm.js's styles that way. Nothing else here makes either.

const sheets = new Map<HTMLElement, CSSStyleSheet>();

/** Stands for a <style>: its text goes to a constructed style sheet. */
function styleElement(create: (name: string) => HTMLElement): HTMLElement {
  const element = create('template');
  const sheet = new CSSStyleSheet();
  sheets.set(element, sheet);
  document.adoptedStyleSheets = [...sheets.values()];
  return Object.defineProperty(element, 'textContent', { set: (text: string) => sheet.replaceSync(text) });
}

/** Runs `open`, in which xterm.js makes all its <style> elements. */
export function withStyleSheets(open: () => void) {
  for (const element of sheets.keys()) if (!element.isConnected) sheets.delete(element);
  const create: (name: string) => HTMLElement = document.createElement.bind(document);
  const value = (name: string) => (name === 'style' ? styleElement(create) : create(name));
  Object.defineProperty(document, 'createElement', { value, configurable: true });
  try {
    open();
  } finally {
    Reflect.deleteProperty(document, 'createElement');
  }
}

// A cell with a 24-bit colour is such a span.
HTMLSpanElement.prototype.setAttribute = function (this: HTMLSpanElement, name: string, value: string) {
  if (name === 'style') this.style.cssText = value;
  else Element.prototype.setAttribute.call(this, name, value);
};
