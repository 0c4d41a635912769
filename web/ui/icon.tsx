const CIRCLE = 'M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 0 0 0-12.5';

/** Each state has a shape of its own, so that none is told by colour alone. */
const PATHS = {
  ok: `${CIRCLE}M5.4 8.2l1.8 1.8 3.4-3.8`,
  failed: 'M5.4 1.75h5.2l3.65 3.65v5.2l-3.65 3.65H5.4L1.75 10.6V5.4zM6 6l4 4M10 6l-4 4',
  warning: 'M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.01',
  progress: 'M8 1.75A6.25 6.25 0 1 1 1.75 8M2.6 4.9v.01M4.9 2.6v.01',
  waiting: `${CIRCLE}M8 4.75V8l2.2 1.4`,
  paused: `${CIRCLE}M6.5 6v4M9.5 6v4`,
  unknown: `${CIRCLE}M6.3 6.4a1.75 1.75 0 1 1 2.5 1.6c-.5.25-.8.5-.8 1M8 11.2v.01`,
  none: `${CIRCLE}M5.5 8h5`,
  info: `${CIRCLE}M8 7.5V11M8 5.2v.01`,
  drift: 'M2.5 6h11M2.5 10h11M10.5 2.5l-5 11',
  refresh: 'M13.5 8a5.5 5.5 0 0 1-10 3.1M2.5 8a5.5 5.5 0 0 1 10-3.1M13 2v3h-3M3 14v-3h3',
  undo: 'M5.5 3L2.5 6l3 3M2.5 6h7.25a3.5 3.5 0 0 1 0 7H6',
  pause: 'M5.5 3.5v9M10.5 3.5v9',
  play: 'M5 3l8 5-8 5z',
  check: 'M3 8.5l3.2 3.2L13 4.5',
  close: 'M4 4l8 8M12 4l-8 8',
  chevron: 'M6 4l4 4-4 4',
  arrow: 'M3 8h10M9 4l4 4-4 4',
  search: 'M7 2.5a4.5 4.5 0 1 0 0 9a4.5 4.5 0 0 0 0-9M10.4 10.4l3.1 3.1',
  commit: 'M8 5.5a2.5 2.5 0 1 0 0 5a2.5 2.5 0 0 0 0-5M1.5 8h4M10.5 8h4',
  lock: 'M3.5 7h9v6.5h-9zM5.5 7V5a2.5 2.5 0 0 1 5 0v2',
  box: 'M8 1.75l5.5 3v6.5l-5.5 3-5.5-3v-6.5zM2.5 4.75L8 7.75l5.5-3M8 7.75v6.5',
  graph: 'M1.75 6.25h4v3.5h-4zM10.25 2h4v3.5h-4zM10.25 10.5h4V14h-4zM5.75 8H8M10.25 3.75H8v8.5h2.25',
  cluster: 'M2.5 2.5h11V7h-11zM2.5 9h11v4.5h-11zM5 4.75v.01M5 11.25v.01',
  offline: 'M2 2l12 12M1.75 6.5a9 9 0 0 1 2.5-1.7M7.5 4a9 9 0 0 1 6.75 2.5M4.5 9.3A5 5 0 0 1 7 8.1M8 12.2v.01',
  theme: `${CIRCLE}M8 1.75v12.5M8 5.5l3-2.8M8 9l5-4.6M8 12.5l6.1-5.6`,
  keyboard: 'M1.5 4h13v8h-13zM4.5 6.7v.01M8 6.7v.01M11.5 6.7v.01M5.5 9.5h5',
  copy: 'M5.5 5.5h8v8h-8zM10.5 3V2.5h-8v8H3',
  trash: 'M2.5 4.5h11M6 4.5v-2h4v2M4 4.5l.6 9h6.8l.6-9',
  leave: 'M6.5 2.5h-4v11h4M6.5 8H14M11 5l3 3-3 3',
  logo: 'M3.5 3h9M8 13.5V6.5M4.8 9.5L8 6.3l3.2 3.2',
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class={`icon icon-${name}`} viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
