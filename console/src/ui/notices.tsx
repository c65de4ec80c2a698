// Short messages in a corner. Good news goes by itself; an error stays until it is dismissed.
import { useEffect, useState } from 'preact/hooks';
import { visible } from './format';
import { Icon } from './icons';

const MOST_NOTICES = 4;
const SHOWN_MILLISECONDS = 4000;

interface Notice {
  id: number;
  text: string;
  tone: 'good' | 'bad';
}

let lastId = 0;
let show: ((notice: Notice) => void) | undefined;

export function notify(text: string, tone: Notice['tone'] = 'good') {
  show?.({ id: ++lastId, text, tone });
}

export function Notices() {
  const [notices, setNotices] = useState<Notice[]>([]);
  const dismiss = (notice: Notice) => setNotices((all) => all.filter((other) => other !== notice));
  useEffect(() => {
    show = (notice) => {
      setNotices((all) => [...all, notice].slice(-MOST_NOTICES));
      if (notice.tone === 'good') setTimeout(() => dismiss(notice), SHOWN_MILLISECONDS);
    };
    return () => (show = undefined);
  }, []);
  return (
    <div class="notices" role="status">
      {notices.map((notice) => (
        <div key={notice.id} class={`notice ${notice.tone}`}>
          <span>{visible(notice.text)}</span>
          <button class="quiet square" aria-label="Dismiss" onClick={() => dismiss(notice)}>
            <Icon name="close" />
          </button>
        </div>
      ))}
    </div>
  );
}
