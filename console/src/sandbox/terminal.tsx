import { FitAddon } from '@xterm/addon-fit';
import { Terminal } from '@xterm/xterm';
import '@xterm/xterm/css/xterm.css';
import { useEffect, useRef, useState } from 'preact/hooks';
import { useSession } from '../api/hooks';
import { visible } from '../ui/format';
import { LEAVE_TERMINAL } from '../ui/shortcuts';
import { bytesOf, ShellSession, type Status } from './shell-session';
import { withStyleSheets } from './xterm-styles';

// A page cannot slow a WebSocket down, so output beyond this, not yet drawn, is dropped.
const MOST_PENDING_BYTES = 8 * 1024 * 1024;
const OSC_HYPERLINK = 8;

const COLORS = {
  background: '#0e1217',
  foreground: '#d9dfe7',
  cursor: '#4fd1c5',
  selectionBackground: '#31465c',
  red: '#f47b7b',
  green: '#6fcf97',
  yellow: '#e5c07b',
  blue: '#6cb0f5',
  magenta: '#c99cf0',
  cyan: '#4fd1c5',
  brightBlack: '#7d8896',
};

function openTerminal(parent: HTMLElement, leave: () => void): Terminal {
  const fontFamily = getComputedStyle(parent).getPropertyValue('--mono');
  const terminal = new Terminal({
    fontFamily,
    fontSize: 13,
    lineHeight: 1.2,
    scrollback: 5000,
    theme: COLORS,
  });
  terminal.parser.registerOscHandler(OSC_HYPERLINK, () => true); // A guest's text is never a link.
  terminal.attachCustomKeyEventHandler((event) => {
    if (!(event.ctrlKey && event.shiftKey && event.key === 'Backspace')) return true;
    event.preventDefault();
    leave();
    return false;
  });
  withStyleSheets(() => terminal.open(parent));
  return terminal;
}

/** Keeps it the size of its parent, until the returned function is called. */
function keepFitted(terminal: Terminal, parent: HTMLElement): () => void {
  const addon = new FitAddon();
  terminal.loadAddon(addon);
  const fit = () => {
    if (parent.offsetParent !== null) addon.fit();
  };
  const observer = new ResizeObserver(fit);
  observer.observe(parent);
  fit();
  return () => observer.disconnect();
}

function boundedWriter(terminal: Terminal): (bytes: Uint8Array) => void {
  let pending = 0;
  let isDropping = false;
  return (bytes) => {
    if (pending > MOST_PENDING_BYTES) {
      if (!isDropping) terminal.write('\r\n[Some output was dropped: it came too fast.]\r\n');
      isDropping = true;
      return;
    }
    isDropping = false;
    pending += bytes.length;
    terminal.write(bytes, () => (pending -= bytes.length));
  };
}

export function TerminalPanel({ id, isShown }: { id: string; isShown: boolean }) {
  const { client } = useSession();
  const screen = useRef<HTMLDivElement>(null);
  const firstButton = useRef<HTMLButtonElement>(null);
  const [shell, setShell] = useState<{ user?: string }>({});
  const [status, setStatus] = useState<Status>({ text: '' });

  useEffect(() => {
    if (!screen.current) return undefined;
    const terminal = openTerminal(screen.current, () => firstButton.current?.focus());
    const stopFitting = keepFitted(terminal, screen.current);
    const session = new ShellSession({ onOutput: boundedWriter(terminal), onStatus: setStatus });
    terminal.onData((text) => session.write(new TextEncoder().encode(text)));
    terminal.onBinary((text) => session.write(bytesOf(text)));
    terminal.onResize(({ cols, rows }) => session.resize(cols, rows));
    void session.open(client, id, { cols: terminal.cols, rows: terminal.rows }, shell.user);
    const hangUp = () => session.hangUp();
    addEventListener('pagehide', hangUp);
    return () => {
      removeEventListener('pagehide', hangUp);
      hangUp();
      stopFitting();
      terminal.dispose();
    };
  }, [client, id, shell]);

  useEffect(() => {
    if (isShown) screen.current?.querySelector('textarea')?.focus();
  }, [isShown, shell]);

  return (
    <section hidden={!isShown} aria-label="Terminal">
      <div class="toolbar">
        <p class={status.isOver ? '' : 'muted'} role="status">
          {visible(status.text)}
        </p>
        <span class="muted">
          <kbd>{LEAVE_TERMINAL}</kbd> leaves the terminal
        </span>
        <button ref={firstButton} onClick={() => setShell({})}>
          New shell
        </button>
        <button onClick={() => setShell({ user: 'root' })}>New root shell</button>
      </div>
      <div class="terminal-frame">
        <div ref={screen} />
      </div>
    </section>
  );
}
