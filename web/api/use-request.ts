import { useEffect, useState } from 'preact/hooks';
import { Failure } from './client.ts';
import type { Loaded } from './live.ts';

interface Options {
  /** When it changes, the document is read again, and the old one shows meanwhile. */
  readonly version?: unknown;
  /** Milliseconds after which it is read again. */
  readonly every?: number | undefined;
}

/** `subject` is whatever `load` depends on. */
export function useRequest<T>(
  load: (signal: AbortSignal) => Promise<T>,
  subject: unknown,
  { version, every }: Options = {},
): Loaded<T> & { reload: () => void } {
  const [attempt, setAttempt] = useState(0);
  const key = JSON.stringify([subject, attempt]);
  const [state, setState] = useState<Loaded<T> & { key?: string }>({});
  useEffect(() => {
    const stop = new AbortController();
    let timer: ReturnType<typeof setTimeout> | undefined;
    const read = async () => {
      const result = await load(stop.signal).then(
        (document) => ({ document }),
        (error: unknown) => ({ failure: Failure.from(error) }),
      );
      if (stop.signal.aborted) return;
      setState({ ...result, key });
      if (every) timer = setTimeout(() => void read(), every);
    };
    void read();
    return () => {
      stop.abort();
      clearTimeout(timer);
    };
  }, [key, version, every]);
  return { ...(state.key === key && state), reload: () => setAttempt(attempt + 1) };
}
