// Modal dialogs. The browser's own element holds the focus, closes on Escape, and gives the focus back.
import type { ComponentChildren } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { messageOf } from '../api/client';
import { useSession } from '../api/hooks';
import { notify } from './notices';
import { type Parent, Problem } from './parts';

interface DialogProps extends Parent {
  title: string;
  isWide?: boolean;
  onClose: () => void;
}

export function Dialog({ title, isWide, onClose, children }: DialogProps) {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const element = dialog.current;
    element?.showModal();
    return () => element?.close();
  }, []);
  const closed = (event: Event) => {
    if ((event.target as Node).isConnected) onClose();
  };
  return (
    <dialog ref={dialog} class={isWide ? 'wide' : ''} aria-label={title} onClose={closed}>
      <h2>{title}</h2>
      {children}
    </dialog>
  );
}

/** The text of a form's field, by its name; empty for a box that is not ticked. */
export type Fields = (name: string) => string;

export interface FormProps extends Parent {
  title: string;
  verb: string;
  isDangerous?: boolean;
  /** May give a notice. If it throws, the dialog says why, and keeps what was typed. */
  submit: (fields: Fields) => Promise<string | undefined>;
}

export function FormDialog({ title, verb, isDangerous, submit, onClose, children }: FormProps & DialogProps) {
  const { refresh } = useSession();
  const [isBusy, setBusy] = useState(false);
  const [error, setError] = useState<unknown>();

  async function send(form: HTMLFormElement) {
    const data = new FormData(form);
    setBusy(true);
    setError(undefined);
    try {
      const notice = await submit((name) => (data.get(name) as string | null) ?? '');
      if (notice) notify(notice);
      if (form.isConnected) onClose();
    } catch (thrown) {
      if (form.isConnected) setError(thrown);
      else notify(messageOf(thrown), 'bad');
    }
    setBusy(false);
    refresh();
  }

  return (
    <Dialog title={title} onClose={onClose}>
      <form
        autocomplete="off"
        onSubmit={(event) => {
          event.preventDefault();
          if (!isBusy) void send(event.currentTarget);
        }}
      >
        {children}
        <Problem error={error} />
        <footer>
          <button type="button" onClick={onClose}>
            {isBusy ? 'Hide' : 'Cancel'}
          </button>
          <button class={isDangerous ? 'danger solid' : 'primary'} aria-busy={isBusy}>
            {verb}
          </button>
        </footer>
      </form>
    </Dialog>
  );
}

interface ActionProps extends FormProps {
  label: ComponentChildren;
  class?: string;
  /** For a label that does not say what it acts on. */
  fullLabel?: string;
  shortcut?: string;
}

/** A button, and the form that it opens. */
export function Action({ label, class: style, fullLabel, shortcut, ...form }: ActionProps) {
  const [isOpen, setOpen] = useState(false);
  return (
    <>
      <button class={style} aria-label={fullLabel} aria-keyshortcuts={shortcut} onClick={() => setOpen(true)}>
        {label}
      </button>
      {isOpen && <FormDialog {...form} onClose={() => setOpen(false)} />}
    </>
  );
}

/** A button that acts at once. It keeps the focus while it works, which a disabled one would not. */
export function Command({
  run,
  class: style,
  children,
}: Parent & { run: () => Promise<unknown>; class?: string }) {
  const { refresh } = useSession();
  const [isBusy, setBusy] = useState(false);
  async function act() {
    if (isBusy) return;
    setBusy(true);
    await run().catch((error: unknown) => notify(messageOf(error), 'bad'));
    setBusy(false);
    refresh();
  }
  return (
    <button class={style} aria-busy={isBusy} onClick={() => void act()}>
      {children}
    </button>
  );
}

export function Field({ label, hint, children }: Parent & { label: string; hint?: string }) {
  return (
    <div class="field">
      <label>
        <span>{label}</span>
        {children}
      </label>
      {hint && <small>{hint}</small>}
    </div>
  );
}

export function Check({ name, children }: Parent & { name: string }) {
  return (
    <label class="check">
      <input type="checkbox" name={name} />
      {children}
    </label>
  );
}
