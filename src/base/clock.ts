/** Time, passed in so that tests can move it. */
export interface Clock {
  /** Milliseconds since the epoch. Never runs backwards. */
  now(): number;
  /** Rejects with the signal's reason when aborted. */
  sleep(milliseconds: number, signal?: AbortSignal): Promise<void>;
}

const LONGEST_TIMER = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => performance.timeOrigin + performance.now(),
  sleep: (milliseconds, signal) =>
    new Promise((resolve, reject) => {
      const timer = setTimeout(
        () => {
          forget();
          resolve();
        },
        Math.min(milliseconds, LONGEST_TIMER),
      );
      const forget = onAbort(signal, (reason) => {
        clearTimeout(timer);
        reject(reason);
      });
    }),
};

/** Calls `listener` once the signal is aborted, at once if it already is. Returns a function that unsubscribes. */
export function onAbort(signal: AbortSignal | undefined, listener: (reason: unknown) => void): () => void {
  const notify = (): void => listener(signal?.reason);
  if (signal?.aborted) notify();
  else signal?.addEventListener('abort', notify, { once: true });
  return () => signal?.removeEventListener('abort', notify);
}

/** Doubles from `first` up to `longest`, with jitter so that clients that failed together do not return together. */
export function backoff(attempt: number, first = 50, longest = 2000): number {
  return Math.min(first * 2 ** attempt, longest) * (0.5 + Math.random() / 2);
}

const MILLISECONDS: Record<string, number> = { ns: 1e-6, us: 1e-3, µs: 1e-3, ms: 1, s: 1000, m: 60_000, h: 3_600_000 };

/** Parses a Go duration, such as `1h30m`, into milliseconds. A bare number is seconds. */
export function durationOf(text: string): number | undefined {
  const spelt = /^\d+$/.test(text) ? `${text}s` : text;
  const parts = [...spelt.matchAll(/(\d+(?:\.\d*)?|\.\d+)([nuµm]?s|m|h)/g)];
  if (parts.length === 0 || parts.map(([part]) => part).join('') !== spelt) return undefined;
  return parts.reduce((sum, [, amount, unit = '']) => sum + Number(amount) * (MILLISECONDS[unit] ?? 0), 0);
}

export function describeDuration(milliseconds: number): string {
  const seconds = milliseconds / 1000;
  if (seconds < 60) return `${Number(seconds.toFixed(seconds < 10 ? 1 : 0))}s`;
  const rest = Math.floor(seconds % 60);
  return `${Math.floor(seconds / 60)}m${rest ? `${rest}s` : ''}`;
}

/** An RFC 3339 timestamp to the second, as Kubernetes writes them. */
export function timestampOf(now: number): string {
  return new Date(now).toISOString().replace(/\.\d+/, '');
}
