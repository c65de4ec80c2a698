import { useLayoutEffect, useRef } from 'preact/hooks';
import { url } from '../api/client';
import { useGet, useLog, useSession } from '../api/hooks';
import type { Build, BuildLine } from '../api/types';
import { Action } from '../ui/dialog';
import { calendar, clock, duration, shortId, visible, visibleLines } from '../ui/format';
import { Head, Problem, Progress } from '../ui/parts';
import { href } from '../ui/route';

const MOST_LINES = 5000;
// eslint-disable-next-line no-control-regex -- Tools colour their output.
const COLOR_CODES = /\x1b\[[\d;]*[mK]/g;

export const buildName = (build: Build) =>
  build.name ? visible(`${build.name}:${build.tags.join(', ')}`) : 'An image';
export const buildTime = ({ created_at, ended_at }: Build) =>
  ended_at && duration(Date.parse(ended_at) - Date.parse(created_at));

/** It stays at its end as it grows, unless the reader has scrolled away. */
function Log({ lines }: { lines: BuildLine[] }) {
  const box = useRef<HTMLDivElement>(null);
  const isAtEnd = useRef(true);
  useLayoutEffect(() => {
    if (isAtEnd.current) box.current?.scrollTo(0, box.current.scrollHeight);
  }, [lines]);
  return (
    <div
      ref={box}
      class="card output build-log"
      role="log"
      aria-label="Build log"
      tabIndex={0}
      onScroll={({ currentTarget: { scrollHeight, scrollTop, clientHeight } }) => {
        isAtEnd.current = scrollHeight - scrollTop - clientHeight < 24;
      }}
    >
      {lines.length === MOST_LINES && <p class="muted">These are the last {MOST_LINES} lines.</p>}
      {lines.map((line) => (
        <div key={line.seq} data-level={line.level}>
          <time>{clock(line.time)}</time>
          <span>{visibleLines(line.text.replace(COLOR_CODES, ''))}</span>
        </div>
      ))}
    </div>
  );
}

export function BuildPage({ id }: { id: string }) {
  const { client, canWrite } = useSession();
  const loaded = useGet<Build>(url`/v1/builds/${id}`);
  const log = useLog<BuildLine>(url`/v1/builds/${id}/logs`, 'line', MOST_LINES);
  const build = loaded.value;
  if (!build) return <Progress of={loaded} />;

  async function cancel() {
    const { state } = await client.json<Build>('POST', url`/v1/builds/${id}:cancel`);
    return `The build is ${state}.`;
  }
  const took = buildTime(build);
  return (
    <>
      <Head
        title={buildName(build)}
        above={{ label: 'Templates', href: href('templates') }}
        state={build.state}
        about={`${shortId(id)} · started ${calendar(build.created_at)}${took ? ` · took ${took}` : ''}`}
      >
        {canWrite && !build.ended_at && (
          <Action
            label="Cancel build"
            class="danger"
            title="Cancel this build?"
            verb="Cancel build"
            isDangerous
            submit={cancel}
          >
            <p>Its tags stay where they are. The steps that it has finished stay in the cache.</p>
          </Action>
        )}
      </Head>
      {build.error && <Problem error={build.error.message} />}
      <Progress of={log} />
      {log.value && <Log lines={log.value} />}
    </>
  );
}
