// Strokes on a grid of 16 by 16.
const PATHS = {
  box: 'M8 1.8 13.6 5v6L8 14.2 2.4 11V5ZM2.4 5 8 8.2 13.6 5M8 8.2v6',
  tree: 'M4.5 5v6M4.5 11c0-3.5 7-1.5 7-5M3 3.5a1.5 1.5 0 1 0 3 0 1.5 1.5 0 1 0-3 0M3 12.5a1.5 1.5 0 1 0 3 0 1.5 1.5 0 1 0-3 0M10 4.5a1.5 1.5 0 1 0 3 0 1.5 1.5 0 1 0-3 0',
  layers: 'M8 2 14 5 8 8 2 5ZM2 8l6 3 6-3M2 11l6 3 6-3',
  gauge: 'M3 12.5a6 6 0 1 1 10 0M8 9.5l2.5-3.5',
  key: 'M2 11a3 3 0 1 0 6 0 3 3 0 1 0-6 0M7.2 8.8 13.5 2.5M11.5 4.5l2 2',
  list: 'M6 4h8M6 8h8M6 12h8M2.5 4h.5M2.5 8h.5M2.5 12h.5',
  people:
    'M3.5 5a2.5 2.5 0 1 0 5 0 2.5 2.5 0 1 0-5 0M1.5 13.5c0-4.5 9-4.5 9 0M11 2.8c2.2.8 2.2 3.6 0 4.4M12.5 10.3c1.3.6 2 1.7 2 3.2',
  camera: 'M2 5h3l1-2h4l1 2h3v8H2ZM6 8.8a2 2 0 1 0 4 0 2 2 0 1 0-4 0',
  folder: 'M2 3.5h4l1.5 2H14V13H2Z',
  file: 'M3.5 2h6l3 3v9h-9ZM9.5 2v3h3',
  link: 'M3 13c0-5 3-7 10-7M10 3l3 3-3 3',
  plus: 'M8 3v10M3 8h10',
  close: 'M4 4l8 8M12 4l-8 8',
  copy: 'M6 6h7.5v7.5H6ZM10 3.5v-1H2.5V10h1',
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
