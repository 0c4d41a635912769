import { setImmediate as turn } from 'node:timers/promises';

const settle = () => turn().then(turn);

/** A clock that moves only when it is told to. */
export function manualClock() {
  const sleepers = new Set();
  let time = 0;
  return {
    now: () => time,
    sleep: (milliseconds, signal) =>
      new Promise((resolve, reject) => {
        const sleeper = { due: time + milliseconds, resolve };
        sleepers.add(sleeper);
        signal?.addEventListener('abort', () => (sleepers.delete(sleeper), reject(signal.reason)));
      }),
    async advance(milliseconds) {
      const end = time + milliseconds;
      for (await settle(); ; await settle()) {
        const [next] = [...sleepers].filter(({ due }) => due <= end).sort((a, b) => a.due - b.due);
        time = next?.due ?? end;
        if (!next) return;
        sleepers.delete(next);
        next.resolve();
      }
    },
  };
}
