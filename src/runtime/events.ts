import { randomBytes } from 'node:crypto';
import { limiter } from '../base/async.ts';
import { timestampOf } from '../base/clock.ts';
import { messageOf } from '../base/errors.ts';
import { tolerate } from '../kube/api-error.ts';
import type { Client, NamespacedName } from '../kube/client.ts';
import { EVENTS } from '../kube/resource.ts';
import { Writer } from '../kube/writer.ts';
import { objectKey } from '../objects/identity.ts';
import type { KubeObject } from '../objects/types.ts';
import type { Log } from './log.ts';
import { TokenBucket, type Rate } from './rate-limit.ts';

export type EventType = 'Normal' | 'Warning';

/** The rate of client-go's event spam filter. */
const OBJECT_RATE: Rate = { perSecond: 1 / 300, burst: 25 };
const TOTAL_RATE: Rate = { perSecond: 2, burst: 100 };
const MAX_OBJECTS = 1000;
const MAX_SERIES = 10;
const MAX_MESSAGE_LENGTH = 1024;

interface Series extends NamespacedName {
  count: number;
}

/** Writes Kubernetes Events, best effort: an Event that exceeds the rate limit, or whose write fails, is dropped. */
export class EventRecorder {
  readonly #writer: Writer;
  readonly #log: Log;
  readonly #component: string;
  readonly #rate: Rate;
  readonly #overall: TokenBucket;
  readonly #serially = limiter(1);
  /** By object, least recently used first. */
  readonly #objects = new Map<string, { bucket: TokenBucket; series: Map<string, Series> }>();

  constructor(client: Client, log: Log, component: string, rate: Partial<Rate> = {}) {
    this.#writer = new Writer(client.with({ retryTimeout: 0 }));
    this.#log = log;
    this.#component = component;
    this.#rate = { perSecond: rate.perSecond ?? OBJECT_RATE.perSecond, burst: rate.burst ?? OBJECT_RATE.burst };
    this.#overall = new TokenBucket(TOTAL_RATE, client.clock.now());
  }

  /** Anyone who can read Events sees `message`, so it must hold no Secret value. */
  record(object: KubeObject, type: EventType, reason: string, message: string): void {
    const now = this.#writer.clock.now();
    const key = `${objectKey(object)} ${object.metadata.uid}`;
    const known = this.#objects.get(key) ?? {
      bucket: new TokenBucket(this.#rate, now),
      series: new Map<string, Series>(),
    };
    setMostRecent(this.#objects, key, known, MAX_OBJECTS);
    if (!known.bucket.tryTake(now) || !this.#overall.tryTake(now)) return;

    const { name, namespace, uid } = object.metadata;
    const time = timestampOf(now);
    const event = {
      apiVersion: 'v1',
      kind: 'Event',
      involvedObject: { apiVersion: object.apiVersion, kind: object.kind, name, namespace, uid },
      type,
      reason,
      message: message.slice(0, MAX_MESSAGE_LENGTH),
      source: { component: this.#component },
      reportingComponent: this.#component,
      firstTimestamp: time,
      lastTimestamp: time,
    };
    const wording = `${type} ${reason} ${event.message}`;
    const series = known.series.get(wording) ?? { namespace: namespace ?? 'default', name: eventName(name), count: 0 };
    setMostRecent(known.series, wording, series, MAX_SERIES);
    const { count, ...metadata } = { ...series, count: ++series.count };
    this.#serially(async () => {
      const repeated =
        count > 1 && (await this.#writer.patch(EVENTS, metadata, { count, lastTimestamp: time }).catch(tolerate(404)));
      if (!repeated) await this.#writer.create(EVENTS, { ...event, metadata, count }, { metadataOnly: true });
    }).catch((error: unknown) => this.#log.write('debug', 'an Event was dropped', { error: messageOf(error) }));
  }
}

function eventName(objectName: string): string {
  const prefix = objectName.replace(/[^a-z0-9]+/g, '-').replace(/^-/, '');
  return `${prefix.slice(0, 200).replace(/-$/, '') || 'event'}.${randomBytes(8).toString('hex')}`;
}

function setMostRecent<Value>(recent: Map<string, Value>, key: string, value: Value, most: number): void {
  recent.delete(key);
  recent.set(key, value);
  const [oldest = ''] = recent.keys();
  if (recent.size > most) recent.delete(oldest);
}
