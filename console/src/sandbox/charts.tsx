// A sandbox's usage over time, as its guest reports it.
import { useRef, useState } from 'preact/hooks';
import { url } from '../api/client';
import { type Loaded, useLoad, useSession, useTicks } from '../api/hooks';
import type { Sample } from '../api/types';
import { bytes, clock } from '../ui/format';

const SAMPLE_MILLISECONDS = 5000;
const MINUTE = 60_000;

export interface Measure {
  label: string;
  used: (sample: Sample) => number;
  total: (sample: Sample) => number;
  text: (amount: number) => string;
}

export const CPU: Measure = {
  label: 'CPU',
  used: (sample) => sample.cpu_percent,
  total: () => 100,
  text: (amount) => `${Math.round(amount)}%`,
};
export const MEMORY: Measure = {
  label: 'Memory',
  used: (sample) => sample.memory_used_bytes,
  total: (sample) => sample.memory_total_bytes,
  text: bytes,
};

/** The samples of the last `minutes`. While it is live, only the new ones are asked for. */
export function useUsage(id: string, minutes: number, mode: 'live' | 'once' | 'off'): Loaded<Sample[]> {
  const { client } = useSession();
  const ticks = useTicks(SAMPLE_MILLISECONDS, mode === 'live');
  const held = useRef<Sample[]>([]);
  return useLoad(id, `${mode} ${ticks}`, async (signal) => {
    if (mode === 'off') return (held.current = []);
    const last = held.current.at(-1)?.time;
    const path = url`/v1/sandboxes/${id}/usage` + (last ? url`?since=${last}` : '');
    const { samples } = await client.get<{ samples: Sample[] }>(path, signal);
    return (held.current = held.current.concat(samples).slice((-minutes * MINUTE) / SAMPLE_MILLISECONDS - 1));
  });
}

interface PlotProps {
  measure: Measure;
  samples: Sample[];
  minutes: number;
}

/** In a square of 100, with the latest at the right. A guest's figures may be anything, and are held to it. */
interface Point {
  x: number;
  y: number;
  sample: Sample;
}

/** Sampling begins when somebody first looks, so a plot spans only the minutes that it has. */
function minutesOf({ samples, minutes }: PlotProps): number {
  const held = Date.parse(samples.at(-1)?.time ?? '') - Date.parse(samples[0]?.time ?? '');
  return Math.min(minutes, Math.ceil(held / MINUTE) || 1);
}

function pointsOf(props: PlotProps): Point[] {
  const { measure, samples } = props;
  const minutes = minutesOf(props);
  const end = Date.parse(samples.at(-1)?.time ?? '');
  const place = (sample: Sample) => ({
    x: 100 - (100 * (end - Date.parse(sample.time))) / (minutes * MINUTE),
    y: 100 - 100 * Math.max(0, Math.min(1, measure.used(sample) / measure.total(sample) || 0)),
    sample,
  });
  return samples.map(place).filter(({ x }) => x >= 0);
}

// The line breaks where samples are missing, as while the sandbox was suspended.
function Plot({ points, marked }: { points: Point[]; marked?: Point }) {
  const runs: Point[][] = [];
  let previous = -Infinity;
  for (const point of points) {
    const time = Date.parse(point.sample.time);
    if (time - previous > 4 * SAMPLE_MILLISECONDS) runs.push([]);
    runs.at(-1)?.push(point);
    previous = time;
  }
  const line = (run: Point[]) => `M${run.map(({ x, y }) => `${x.toFixed(2)} ${y.toFixed(2)}`).join('L')}h0`;
  return (
    <svg viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true">
      <path class="grid" d="M0 0H100M0 50H100" />
      <path class="axis" d="M0 100H100" />
      <path class="area" d={runs.map((run) => `${line(run)}V100H${run[0]?.x ?? 0}Z`).join('')} />
      <path class="line" d={runs.map(line).join('')} />
      {marked && <path class="cursor" d={`M${marked.x} 0V100`} />}
      {marked && <path class="dot" d={`M${marked.x} ${marked.y}h0`} />}
    </svg>
  );
}

export function Sparkline(props: PlotProps) {
  const { measure, samples } = props;
  const last = samples.at(-1);
  return (
    <div class={`sparkline ${measure.label.toLowerCase()}`}>
      {last && <Plot points={pointsOf(props)} />}
      {last ? measure.text(measure.used(last)) : <span class="muted">–</span>}
    </div>
  );
}

/** The pointer, or the arrow keys, read out earlier samples. */
export function Chart(props: PlotProps) {
  const { measure } = props;
  const points = pointsOf(props);
  const [markedTime, setMarkedTime] = useState<string>();
  const marked = points.find(({ sample }) => sample.time === markedTime);
  const shown = marked ?? points.at(-1);
  const index = shown ? points.indexOf(shown) : 0;
  const reading = shown ? measure.text(measure.used(shown.sample)) : '–';
  const total = shown && measure.total(shown.sample);

  function onPointer(event: PointerEvent) {
    const box = (event.currentTarget as Element).getBoundingClientRect();
    const x = (100 * (event.clientX - box.left)) / box.width;
    setMarkedTime(points.toSorted((a, b) => Math.abs(a.x - x) - Math.abs(b.x - x))[0]?.sample.time);
  }
  function onKey(event: KeyboardEvent) {
    const next = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: points.length - 1 }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    setMarkedTime((points[next] ?? shown)?.sample.time);
  }

  return (
    <figure class={`card chart ${measure.label.toLowerCase()}`}>
      <figcaption>
        <h3>{measure.label}</h3>
        <strong>{reading}</strong>
        <span class="muted">{marked && `at ${clock(marked.sample.time)}`}</span>
      </figcaption>
      <div class="scale" aria-hidden="true">
        {total !== undefined &&
          [total, total / 2, 0].map((amount, at) => <span key={at}>{measure.text(amount)}</span>)}
      </div>
      <div
        class="plot"
        role="slider"
        tabIndex={0}
        aria-label={`${measure.label} over time`}
        aria-valuemin={0}
        aria-valuemax={Math.max(points.length - 1, 0)}
        aria-valuenow={index}
        aria-valuetext={shown ? `${reading} at ${clock(shown.sample.time)}` : 'No samples'}
        onPointerMove={onPointer}
        onPointerLeave={() => setMarkedTime(undefined)}
        onBlur={() => setMarkedTime(undefined)}
        onKeyDown={onKey}
      >
        <Plot points={points} marked={marked} />
        {!shown && <span class="muted">No samples in this time</span>}
      </div>
      <div class="span" aria-hidden="true">
        <span>{shown && `${minutesOf(props)} min earlier`}</span>
        <span>{clock(points.at(-1)?.sample.time ?? '')}</span>
      </div>
    </figure>
  );
}
