// A release is what one rendering gives a whole fleet. It is identified by that content alone, so every run and every
// process that renders the same objects arrives at the same release. See docs/reference/fleets.md.

import { hash, randomUUID, scrypt } from 'node:crypto';
import { promisify } from 'node:util';
import { getOrSet } from '../base/collections.ts';
import {
  addsRevision,
  Plan,
  prepare,
  RELEASE_ID_LENGTH,
  type PreparedObject,
  type Release,
  type RevisionMetadata,
} from '../engine/index.ts';
import { stringifyJson } from '../objects/data/json.ts';
import { objectKey } from '../objects/identity.ts';
import { holdsSecrets } from '../objects/redact.ts';
import type { KubeObject } from '../objects/types.ts';
import type { AppPlan, TargetPlan } from './app-plan.ts';
import type { TargetParent } from './connect.ts';
import { dividesWork, latestOf } from './fleet-history.ts';
import { selectedComponents } from './source.ts';
import type { AppSpec, Rendering } from './spec.ts';

/** The release that a rendering is. `parents` are read only to reuse or continue the IDs that they know. */
export async function releaseOf(
  { name, fleet, source }: AppSpec,
  { whole }: Pick<Rendering, 'whole'>,
  parents: readonly Pick<TargetParent, 'parent'>[],
): Promise<Release | undefined> {
  if (!fleet) return undefined;
  const digests = await digestsOf(name, whole);
  const components = selectedComponents(source) ?? [];
  const identify = (kind: 'full' | 'redacted'): string =>
    digestOf([...components, ...digests.map((one) => `${one.cluster} ${one[kind]}`)]);
  const fingerprint = identify('full');
  const known = parents.flatMap(({ parent }) => parent?.history ?? []).flatMap(({ release }) => release ?? []);
  const base = identify('redacted').slice(0, RELEASE_ID_LENGTH);
  return {
    id: known.find((release) => release.fingerprint === fingerprint)?.id ?? nextId(base, known),
    fingerprint,
    time: new Date().toISOString(),
    clusters: Object.fromEntries(digests.map(({ cluster, full }) => [cluster, full])),
    divided: dividesWork(fleet),
    ...(components.length > 0 && { partial: true }),
    waves: fleet.waves.map(({ maxParallel, ...wave }) => ({ ...wave, ...(maxParallel < Infinity && { maxParallel }) })),
  };
}

/** An ID is shown to people, so no Secret goes into it. Releases that differ only in Secrets are numbered instead. */
function nextId(base: string, known: readonly Release[]): string {
  const serials = known.flatMap(({ id }) => (id.startsWith(base) ? Number(id.split('.')[1] ?? 1) : []));
  return serials.length > 0 ? `${base}.${Math.max(...serials) + 1}` : base;
}

/** For each cluster that gets objects: a digest of them all, and one that covers only the names of the Secrets. */
async function digestsOf(
  app: string,
  whole: Rendering['whole'],
): Promise<{ cluster: string; full: string; redacted: string }[]> {
  // Clusters share most of their objects, and mostly have the same Secrets.
  const [objectDigests, stretched] = [new Map<KubeObject, string>(), new Map<string, Promise<unknown>>()];
  const contentOf = (object: KubeObject): string =>
    getOrSet(objectDigests, object, () =>
      digestOf([stringifyJson((prepare([object]).objects[0] as PreparedObject | undefined)?.object ?? object)]),
    );
  return Promise.all(
    [...whole]
      .filter(([, objects]) => objects.length > 0)
      .map(async ([cluster, objects]) => {
        const redacted = digestOf(
          objects.map((object) => (holdsSecrets(object) ? objectKey(object) : contentOf(object))),
        );
        const secrets = objects.filter(holdsSecrets).map(contentOf);
        if (secrets.length === 0) return { cluster, redacted, full: redacted };
        // Every cluster stores every cluster's digest, so guessing another cluster's Secrets from it must be slow.
        const plain = digestOf(secrets);
        const slow = (await getOrSet(stretched, plain, () => promisify(scrypt)(plain, app, 16))) as Buffer;
        return { cluster, redacted, full: digestOf([redacted, slow.toString('hex')]) };
      }),
  );
}

function digestOf(parts: string[]): string {
  return hash('sha256', parts.sort().join('\n'), 'hex').slice(0, 16);
}

/** What an apply to a fleet records on each revision that it adds. */
export async function revisionMetadataFor(appPlan: AppPlan): Promise<RevisionMetadata> {
  const { app, targets, unreachable, rendering } = appPlan;
  if (targets.every(({ plan, parent }) => Plan.dataOf(plan).isNoOp && parent?.history.length)) return {};
  const changing = targets.filter(({ plan, removesApp }) => !removesApp && addsRevision(plan));
  const rendered = rendering && (await releaseOf(app.spec, rendering, targets));
  // A plan knows better than a digest that a cluster needs no change, so such a cluster keeps the digest that it has.
  const unchanged = targets.flatMap((one) => {
    const digest = one.parent?.history.at(-1)?.release?.clusters[one.target.name];
    return digest && !one.removesApp && !changing.includes(one) ? [[one.target.name, digest] as const] : [];
  });
  const release = rendered && { ...rendered, clusters: { ...rendered.clusters, ...Object.fromEntries(unchanged) } };

  // A run that finishes an earlier run's work continues its rollout, even one that recorded no release.
  const last = latestOf(targets.map(({ parent }) => parent?.history.at(-1)));
  const isPending = ({ target, parent }: TargetPlan): boolean =>
    Boolean(last?.rollout?.clusters.includes(target.name)) && parent?.history.at(-1)?.rollout?.id !== last?.rollout?.id;
  const isSameRelease = !last?.release || last.release.fingerprint === release?.fingerprint;
  if (last?.rollout && isSameRelease && changing.every(isPending))
    return { rollout: last.rollout, release: last.release && release };
  const clusters = [...changing, ...unreachable].map(({ target }) => target.name);
  return { rollout: { id: `${new Date().toISOString()} ${randomUUID().slice(0, 8)}`, clusters }, release };
}
