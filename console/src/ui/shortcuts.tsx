// Keys that work anywhere but in a field, a dialog or a terminal.
import { useLayoutEffect } from 'preact/hooks';
import { Dialog } from './dialog';
import { go } from './route';

export const LEAVE_TERMINAL = 'Ctrl+Shift+Backspace';

export interface Place {
  name: string;
  label: string;
  letter: string;
}

const shown = (selector: string) =>
  [...document.querySelectorAll<HTMLElement>(selector)].filter((element) => element.offsetParent !== null);

function moveAmongRows(step: number) {
  const rows = shown('main tbody tr, main .node').filter((row) => row.querySelector('a, button'));
  const at = rows.findIndex((row) => row.contains(document.activeElement));
  rows[at < 0 ? 0 : at + step]?.querySelector<HTMLElement>('a, button')?.focus();
}

export function useShortcuts(places: Place[], showHelp: () => void) {
  useLayoutEffect(() => {
    const actions: Partial<Record<string, () => void>> = {
      '?': showHelp,
      '/': () => shown('[aria-keyshortcuts="/"]')[0]?.focus(),
      n: () => shown('[aria-keyshortcuts="n"]')[0]?.click(),
      j: () => moveAmongRows(1),
      k: () => moveAmongRows(-1),
    };
    let previous = '';
    function onKey(event: KeyboardEvent) {
      if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector('dialog[open]')) return;
      if (event.target instanceof Element && event.target.closest('input, textarea, select')) return;
      const place = previous === 'g' ? places.find(({ letter }) => letter === event.key) : undefined;
      const action = place ? () => go(place.name) : actions[event.key];
      previous = event.key;
      if (!action) return;
      event.preventDefault();
      action();
    }
    addEventListener('keydown', onKey);
    return () => removeEventListener('keydown', onKey);
  }, [places]);
}

export function ShortcutHelp({ places, onClose }: { places: Place[]; onClose: () => void }) {
  const keys = [
    ...places.map(({ letter, label }) => [`g ${letter}`, `Go to ${label}`]),
    ['j', 'Next row'],
    ['k', 'Previous row'],
    ['/', 'Filter'],
    ['n', 'New sandbox, key, tenant or folder'],
    [LEAVE_TERMINAL, 'Leave the terminal'],
    ['?', 'This list'],
  ];
  return (
    <Dialog title="Keyboard shortcuts" onClose={onClose}>
      <dl class="facts">
        {keys.map(([key, meaning]) => (
          <div key={key}>
            <dt>
              <kbd>{key}</kbd>
            </dt>
            <dd>{meaning}</dd>
          </div>
        ))}
      </dl>
      <footer>
        <button onClick={onClose}>Close</button>
      </footer>
    </Dialog>
  );
}
