// Turns drafts into Apps: gives each a name of its own, links them, and checks them against the App's schema. Pure.

import { hash } from 'node:crypto';
import type { Problem } from '../../base/errors.ts';
import { API_VERSION } from '../../base/formats.ts';
import { formatPath, type Location } from '../../objects/data/path.ts';
import { isMap } from '../../objects/data/values.ts';
import { isDnsLabel, refOf } from '../../objects/identity.ts';
import type { KubeObject, ObjectRef } from '../../objects/types.ts';
import { appSpecSchema } from '../api/app-schema.ts';
import { APPS } from '../api/types.ts';
import { about, type Draft } from './draft.ts';
import { namespaceOf } from './input.ts';

export interface ImportedApp {
  readonly from: ObjectRef;
  /** Undefined if the notes say why there is none. */
  readonly app: KubeObject | undefined;
  readonly notes: readonly Problem[];
}

export function appsFrom(drafts: readonly Draft[], serviceAccount: string | undefined): ImportedApp[] {
  giveNames(drafts.filter(({ omitted }) => !omitted));
  return drafts.map((draft) => {
    const { original, asSet, notes } = draft;
    const app = draft.omitted ? undefined : appFrom(draft, serviceAccount);
    const from = asSet?.from ?? original;
    const omission = { code: 'ObjectNotImported', ...about(from), message: `gives no App: ${draft.omitted}` };
    const said = (app ? notes : [omission]).map((note) => asSet?.restore(note) ?? note);
    return { from: refOf(from), app: app && (asSet?.wrap(app) ?? app), notes: said };
  });
}

/** A name must be free in the App's namespace, and in the one where its app is recorded. */
function giveNames(drafts: readonly Draft[]): void {
  const taken = new Set<string>();
  const claim = ({ namespace, spec }: Draft, name: string): boolean => {
    const cluster = spec.kubeConfig?.secretRef.name ?? '';
    const keys = [`${namespace}/${name}`, `${cluster}/${spec.namespace ?? namespace}/${name}`];
    if (!isDnsLabel(name) || keys.some((key) => taken.has(key))) return false;
    for (const key of keys) taken.add(key);
    return true;
  };
  // Those that can keep their names go first, so that no new name takes one away.
  for (const draft of drafts.filter((one) => !claim(one, one.name))) {
    const { original, name } = draft;
    const others = [name, `${name}-${original.kind}`, `${namespaceOf(original)}-${name}`].map(asLabel);
    let free = others.find((other) => claim(draft, other));
    for (let count = 2; !free; count++) free = [asLabel(`${name}-${count}`)].find((other) => claim(draft, other));
    const why = isDnsLabel(name) ? 'another App has' : 'an App cannot have';
    draft.note({ code: 'FieldNotImported', message: `its App is called ${free}, since ${why} the name ${name}` });
    draft.name = free;
  }
}

function asLabel(name: string): string {
  const label = name
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
    .replace(/^-|-$/g, '');
  return label.length > 63 || !label ? `${label.slice(0, 54) || 'app'}-${hash('sha256', name).slice(0, 8)}` : label;
}

function appFrom(draft: Draft, serviceAccount: string | undefined): KubeObject | undefined {
  const { name, namespace, holds, marks, overrides } = draft;
  for (const reference of draft.references.filter((one) => one.namespace !== namespace))
    draft.require(`copy the ${reference.kind} ${reference.namespace}/${reference.name} to the namespace ${namespace}`);
  const dependsOn = new Map(
    draft.dependsOn.map((other) => [
      `${other.namespace}/${other.name}`,
      { name: other.name, namespace: other.namespace === namespace ? undefined : other.namespace },
    ]),
  );
  const spec = {
    ...draft.spec,
    serviceAccountName: draft.spec.serviceAccountName ?? serviceAccount,
    namespace: draft.spec.namespace === namespace && !draft.spec.kubeConfig ? undefined : draft.spec.namespace,
    overrides,
    dependsOn: [...dependsOn.values()],
    ...(holds.has('manual') && { approval: 'manual' }),
    ...(holds.has('suspend') && { suspend: true }),
  };
  // Parsing puts the fields in the schema's order.
  const { data, error } = appSpecSchema.safeParse(withoutEmpty(spec));
  if (data) return { apiVersion: API_VERSION, kind: APPS.kind, metadata: { name, namespace, ...marks }, spec: data };
  const faults = error.issues.map(({ path, message }) => `${formatPath(['spec', ...(path as Location)])}: ${message}`);
  return draft.omit(`it would not be valid (${faults.join('; ')})`);
}

/** Only the App's own fields: in parameters and patches, an empty list or map means something. */
function withoutEmpty(spec: object): object {
  const isEmpty = (value: unknown): boolean =>
    Array.isArray(value) || isMap(value)
      ? Object.values(value).every((item) => item === undefined)
      : value === undefined;
  return Object.fromEntries(Object.entries(spec).filter(([, value]) => !isEmpty(value)));
}
