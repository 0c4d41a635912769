// The one event stream, and the documents that it keeps up to date.

import { useLayoutEffect } from 'preact/hooks';
import { withQuery } from '../lib/router.ts';
import { Store } from '../lib/store.ts';
import { Failure } from './client.ts';
import { openSession } from './session.ts';
import type { AppDocument, AppListDocument, HubDocument, StreamEvents } from './types.ts';

/** With both, the document is the last that could be read. With neither, it is on its way. */
export interface Loaded<T> {
  readonly document?: T | undefined;
  readonly failure?: Failure | undefined;
}

export const live = {
  apps: new Store<Loaded<AppListDocument>>({}),
  app: new Store<Loaded<AppDocument>>({}),
  hub: new Store<Loaded<HubDocument>>({}),
};

/** While the stream is down: a way to try at once. */
export const outage = new Store<{ retry: () => void } | undefined>(undefined);

export type Topics = { context: string | undefined; app: string | undefined; hub: 'true' | undefined };

export function useEventStream({ context, app, hub }: Topics): void {
  useLayoutEffect(() => () => live.apps.set({}), [context]);
  useLayoutEffect(() => () => live.app.set({}), [context, app]);
  useLayoutEffect(() => () => live.hub.set({}), [context, hub]);
  useLayoutEffect(() => follow(withQuery('/api/v1/events', { context, app, hub })), [context, app, hub]);
}

function follow(url: string): () => void {
  let source: EventSource | undefined;
  let timer: ReturnType<typeof setTimeout> | undefined;
  let [failures, isStopped] = [0, false];

  const close = () => {
    source?.close();
    clearTimeout(timer);
  };
  const open = () => {
    close();
    // A browser allows six connections to a host, so tabs in the background give theirs up.
    if (isStopped || document.hidden) return;
    source = listen(url);
    source.onopen = () => {
      failures = 0;
      outage.set(undefined);
    };
    source.onerror = () => {
      close();
      if (failures > 0) outage.set({ retry });
      timer = setTimeout(retry, Math.min(250 * 2 ** failures++, 5000));
    };
  };
  // A stream does not tell why it failed. The session does, and a restarted server has a new CSRF token.
  const retry = () => void openSession().then(open);

  open();
  document.addEventListener('visibilitychange', open);
  return () => {
    isStopped = true;
    close();
    document.removeEventListener('visibilitychange', open);
  };
}

function listen(url: string): EventSource {
  const source = new EventSource(url);
  const on = <Name extends keyof StreamEvents>(name: Name, handle: (data: StreamEvents[Name]) => void) =>
    source.addEventListener(name, ({ data }: MessageEvent<string>) => handle(JSON.parse(data) as StreamEvents[Name]));

  on('apps', (document) => live.apps.set({ document }));
  on('app', (document) => live.app.set({ document }));
  on('hub', (document) => live.hub.set({ document }));
  on('changes', ({ changed, removed }) => {
    const { document } = live.apps.value;
    if (!document) return;
    const gone = new Set([...removed, ...changed.map(({ id }) => id)]);
    live.apps.set({
      document: { ...document, apps: [...document.apps.filter(({ id }) => !gone.has(id)), ...changed] },
    });
  });
  on('failure', ({ topic, status, ...error }) => {
    const store: Store<Loaded<unknown>> = live[topic] as Store<Loaded<unknown>>;
    // What is forbidden or gone must not stay on the screen.
    store.set({ document: status < 500 ? undefined : store.value.document, failure: new Failure(status, error) });
  });
  return source;
}
