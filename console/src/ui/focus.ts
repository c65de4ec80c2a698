import { options } from 'preact';

/** To reorder a list is to move its elements, and a browser takes the focus from one that moves. */
export function keepFocusAcrossRenders() {
  options.debounceRendering = (render) => {
    queueMicrotask(() => {
      const focused = document.activeElement;
      render();
      const isLost = document.activeElement === document.body;
      if (isLost && focused instanceof HTMLElement) focused.focus({ preventScroll: true });
    });
  };
}
