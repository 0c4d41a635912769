// An AppSet's Apps. They are written as the members of an ApplySet whose parent is the AppSet, so the engine decides
// whose an App is and which fields are ours. There is no parent Secret or Lease, so rights on Apps are enough.

import { hash } from 'node:crypto';
import { limiter } from '../../base/async.ts';
import { failOn, problemsOf, type Problem } from '../../base/errors.ts';
import {
  applySetOwner,
  candidateOf,
  digestFor,
  isApplySetMember,
  policyOf,
  prepare,
  ResourceManager,
  ServerSideApply,
  warningsOnly,
  type App,
  type DeletionCandidate,
  type DesiredObject,
  type PreparedObject,
} from '../../engine/index.ts';
import type { Client } from '../../kube/client.ts';
import { equal, isMap, own } from '../../objects/data/values.ts';
import { kindKey, refKey, refOf } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';
import { DIGEST_ANNOTATION, PART_OF_LABEL } from '../../objects/well-known.ts';
import { APP_SETS, APPS } from '../api/types.ts';
import type { AppSetObject } from './types.ts';

/** An App holds no secret, so its digest needs no key. */
const NO_KEY = Buffer.alloc(0);
const POLICY = { ...policyOf(), adopt: 'never' } as const;
const CONCURRENCY = 8;
const LONGEST_WAIT = 2000;

/** What has come of writing or deleting some Apps. */
export interface MemberOutcome {
  readonly problems: readonly Problem[];
  /** The names of those that a guard has kept as they are. */
  readonly kept: readonly string[];
}

/** The Apps of one AppSet, as they were at the start of one reconcile. */
export class AppSetMembers {
  readonly #applySet: App;
  readonly #manager: ResourceManager;
  readonly #live: ReadonlyMap<string, KubeObject>;

  private constructor(tenant: Client, applySet: App, live: readonly KubeObject[]) {
    this.#applySet = applySet;
    this.#manager = new ResourceManager(tenant, { policy: POLICY, owner: applySetOwner(applySet) });
    this.#live = new Map(live.map((app) => [app.metadata.name, app]));
  }

  static async list(tenant: Client, appSet: AppSetObject): Promise<AppSetMembers> {
    const applySet = applySetOf(appSet);
    const { items } = await tenant.list(APPS, { namespace: applySet.namespace, labelSelector: applySet.selector });
    const members = items.filter(({ metadata }) => isApplySetMember(metadata, applySet, undefined));
    return new AppSetMembers(tenant, applySet, members);
  }

  get size(): number {
    return this.#live.size;
  }

  /** Such an App can be made again only once it has gone. */
  isTerminating({ metadata }: KubeObject): boolean {
    return this.#live.get(metadata.name)?.metadata.deletionTimestamp !== undefined;
  }

  /** The members that are no longer generated, in order of name, apart from those that ask to be kept. */
  async undeclared(apps: readonly KubeObject[]): Promise<{ prunable: DeletionCandidate[]; kept: string[] }> {
    const names = new Set(apps.map(({ metadata }) => metadata.name));
    const [prunable, kept]: [DeletionCandidate[], string[]] = [[], []];
    for (const [name, live] of this.#live) {
      if (names.has(name) || this.isTerminating(live)) continue;
      const candidate = candidateOf(APPS, live);
      if (await this.#manager.whyKeepItself(candidate)) kept.push(name);
      else prunable.push(candidate);
    }
    return { prunable, kept };
  }

  apply(apps: readonly KubeObject[]): Promise<MemberOutcome> {
    const progress = warningsOnly(this.#manager.client.clock, () => {}, LONGEST_WAIT);
    const strategy = new ServerSideApply({ app: this.#applySet, digestKey: NO_KEY, policy: POLICY, progress });
    return this.#forEach(apps, async (app) => {
      const [desired, live] = [desiredOf(app), this.#live.get(app.metadata.name)];
      const isCurrent = live?.metadata.annotations?.[DIGEST_ANNOTATION] === desired.digest;
      if (this.isTerminating(app) || (isCurrent && contains(live, desired.object))) return false;
      const step = await this.#manager.diff(strategy, { desired });
      failOn(step.problems ?? []);
      return 'protectedBy' in (await this.#manager.apply(strategy, step));
    });
  }

  delete(candidates: readonly DeletionCandidate[]): Promise<MemberOutcome> {
    return this.#forEach(candidates, async (candidate) => (await this.#manager.delete(candidate)).state === 'kept');
  }

  /** One App's failure stops no other. `task` returns whether a guard has kept the App. */
  async #forEach<Item extends Pick<KubeObject, 'metadata'>>(
    items: readonly Item[],
    task: (item: Item) => Promise<boolean>,
  ): Promise<MemberOutcome> {
    const limit = limiter(CONCURRENCY);
    const results = await Promise.all(items.map((item) => limit(() => task(item)).catch(problemsOf)));
    this.#manager.client.signal?.throwIfAborted();
    return {
      problems: results.flatMap((result) => (typeof result === 'boolean' ? [] : result)),
      kept: items.filter((_, index) => results[index] === true).map(({ metadata }) => metadata.name),
    };
  }
}

/** It goes by the AppSet's name and not its UID, so one that is made again, as from a backup, finds its Apps. */
function applySetOf({ metadata: { name, namespace } }: AppSetObject): App {
  const id = `applyset-${hash('sha256', `${name}.${namespace}.${kindKey(APP_SETS)}`, 'base64url')}-v1`;
  // No app can have a dot in its name.
  return { name: `appset.${name}`, namespace, parent: name, id, selector: `${PART_OF_LABEL}=${id}` };
}

function desiredOf(app: KubeObject): DesiredObject {
  const { objects, problems } = prepare([app]);
  failOn(problems);
  const { object } = objects[0] as PreparedObject;
  const [ref, digest] = [refOf(object), digestFor(object, NO_KEY)];
  return {
    object,
    digest,
    ref,
    key: refKey(ref),
    kind: kindKey(ref),
    resource: APPS,
    served: true,
    component: undefined,
  };
}

/** Whether `live` has all that is desired. That is a proof for an App, which has no defaults and only atomic lists. */
function contains(live: unknown, desired: unknown): boolean {
  if (!isMap(live) || !isMap(desired)) return equal(live, desired);
  return Object.entries(desired).every(([key, value]) => contains(own(live, key), value));
}
