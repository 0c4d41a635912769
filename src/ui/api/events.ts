// The event stream. Each topic is read again from the informers when something has changed, and sent if it differs.

import { childController, deferred, withTimeout } from '../../base/async.ts';
import { onAbort } from '../../base/clock.ts';
import { stringifyJson } from '../../objects/data/json.ts';
import type { KubeObject } from '../../objects/types.ts';
import { failureOf, notSignedIn } from '../http/errors.ts';
import type { ResponseStream } from '../http/respond.ts';
import { applySetIdOf } from '../view/app-list.ts';
import { Call, type ApiCaller } from './call.ts';
import { getHub, getAppList } from './reads.ts';
import { getApp } from './status.ts';
import type { StreamEvents } from './types.ts';

type Send = <Name extends keyof StreamEvents>(name: Name, data: StreamEvents[Name]) => Promise<void>;

interface Topic {
  readonly name: StreamEvents['failure']['topic'];
  readonly concerns?: (object: KubeObject) => boolean;
  /** Sends what has changed since it was last called, or else everything. */
  readonly update: (call: Call, send: Send, isFirst: boolean) => Promise<void>;
}

interface StreamRequest {
  readonly hasApp: boolean;
  readonly hasHub: boolean;
  /** When the session ends, in milliseconds since the epoch. */
  readonly expires: number;
}

/** Changes come in bursts. */
const LEAST_PAUSE = 20;

export async function streamEvents(given: ApiCaller, request: StreamRequest, stream: ResponseStream): Promise<void> {
  const stop = childController(given.signal);
  const caller = { ...given, signal: stop.signal };
  const send: Send = (name, data) => stream.write(`event: ${name}\ndata: ${stringifyJson(data)}\n\n`);
  const topics = [appsTopic(), ...(request.hasApp ? [appTopic()] : []), ...(request.hasHub ? [hubTopic()] : [])];
  const { clock, timings } = caller.viewer.options.home.client;
  const following = Promise.allSettled(topics.map((topic) => follow(caller, topic, send)));
  try {
    await stream.write('retry: 1000\n\n');
    // A proxy closes a connection that stays silent.
    while (Date.now() < request.expires) {
      await clock.sleep(Math.min(timings.staleAfter, request.expires - Date.now()), stop.signal);
      await stream.write(': alive\n\n');
    }
    await send('failure', { topic: 'apps', ...failureFields(caller, notSignedIn()) });
  } catch (error) {
    if (!stop.signal.aborted) throw error;
  } finally {
    stop.abort();
    await following;
  }
}

async function follow(caller: ApiCaller, { name, concerns, update }: Topic, send: Send): Promise<void> {
  const { viewer, signal } = caller;
  const { clock, timings } = viewer.options.home.client;
  let change = deferred();
  viewer.onChange(
    signal,
    (objects) => (objects.length === 0 || !concerns || objects.some(concerns)) && change.resolve(),
  );
  onAbort(signal, () => change.resolve());
  let failure: string | undefined;
  for (let isFirst = true; !signal.aborted; isFirst = false) {
    change = deferred();
    const started = clock.now();
    try {
      await update(new Call(caller), send, isFirst || failure !== undefined);
      failure = undefined;
    } catch (error) {
      signal.throwIfAborted();
      const fields = failureFields(caller, error);
      if (failure !== stringifyJson(fields)) await send('failure', { topic: name, ...fields });
      failure = stringifyJson(fields);
    }
    // However busy the cluster is, the process keeps time for its other work.
    await clock.sleep(
      isFirst ? 0 : Math.max(Math.min(clock.now() - started, timings.staleAfter / 10), LEAST_PAUSE),
      signal,
    );
    // Rights, Leases and what cannot be watched change without notice.
    await withTimeout(clock, timings.staleAfter / (failure ? 5 : 2), signal, () => change.promise);
  }
}

function failureFields({ viewer }: ApiCaller, error: unknown): Omit<StreamEvents['failure'], 'topic'> {
  const { status, document } = failureOf(viewer.options, error);
  return { ...document, status };
}

/** An age changes every second, and the page can count by itself. */
function textOf(value: object): string {
  return stringifyJson({ ...value, age: undefined });
}

function appsTopic(): Topic {
  let [sent, namespaces] = [new Map<string, string>(), ''];
  return {
    name: 'apps',
    update: async (call, send, isFirst) => {
      const document = await getAppList(call);
      const [before, isWhole] = [sent, isFirst || namespaces !== String(document.namespaces)];
      [sent, namespaces] = [new Map(document.apps.map((row) => [row.id, textOf(row)])), String(document.namespaces)];
      if (isWhole) return send('apps', document);
      const changed = document.apps.filter(({ id }) => before.get(id) !== sent.get(id));
      const removed = [...before.keys()].filter((id) => !sent.has(id));
      if (changed.length + removed.length > 0) await send('changes', { changed, removed });
    },
  };
}

function appTopic(): Topic {
  let sent: string | undefined;
  let applySets: ReadonlySet<string> | undefined;
  return {
    name: 'app',
    // Pods are in no ApplySet, and an App may be in another one.
    concerns: (object) => {
      const id = applySetIdOf(object);
      return id === undefined || object.kind === 'App' || (applySets?.has(id) ?? true);
    },
    update: async (call, send, isFirst) => {
      const document = await getApp(call, (ids) => (applySets = ids));
      const text = stringifyJson({ ...document, summary: textOf(document.summary) });
      if (isFirst || text !== sent) await send('app', document);
      sent = text;
    },
  };
}

function hubTopic(): Topic {
  let sent: string | undefined;
  return {
    name: 'hub',
    concerns: ({ kind }) => kind === 'Cluster' || kind.endsWith('FederatedObject'),
    update: async (call, send, isFirst) => {
      const document = await getHub(call);
      const text = stringifyJson(document);
      if (isFirst || text !== sent) await send('hub', document);
      sent = text;
    },
  };
}
