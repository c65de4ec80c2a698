import { useLoad } from '../api/hooks';
import { Command, Dialog } from '../ui/dialog';
import { bytes, visible, visibleLines } from '../ui/format';
import { Progress } from '../ui/parts';
import type { Guest } from './guest';

const SHOWN_BYTES = 256 * 1024;

function save(blob: Blob, name: string) {
  const link = Object.assign(document.createElement('a'), {
    href: URL.createObjectURL(blob),
    download: name,
  });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** The beginning of a file, as text, whatever its name says that it is. */
export function Preview({ guest, path, onClose }: { guest: Guest; path: string; onClose: () => void }) {
  const name = path.slice(path.lastIndexOf('/') + 1);
  const loaded = useLoad(path, 0, (signal) => guest.read(path, SHOWN_BYTES + 1, signal));
  const content = loaded.value;
  const isText = content && content.length > 0 && !content.includes(0);
  return (
    <Dialog title={visible(name)} isWide onClose={onClose}>
      <Progress of={loaded} />
      {isText && (
        <pre class="card output" tabIndex={0} aria-label="Content">
          {visibleLines(new TextDecoder().decode(content.subarray(0, SHOWN_BYTES)))}
        </pre>
      )}
      {isText && content.length > SHOWN_BYTES && <p class="muted">This is the first {bytes(SHOWN_BYTES)}.</p>}
      {content && !isText && <p class="muted">This file is {content.length > 0 ? 'not text' : 'empty'}.</p>}
      <footer>
        <button onClick={onClose}>Close</button>
        <Command class="primary" run={async () => save(await guest.download(path), name)}>
          Download
        </Command>
      </footer>
    </Dialog>
  );
}
