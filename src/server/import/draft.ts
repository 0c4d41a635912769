// An App in the making, with all that has to be said about it. Pure.

import { getOrSet } from '../../base/collections.ts';
import type { Problem } from '../../base/errors.ts';
import { objectKey, refOf } from '../../objects/identity.ts';
import { originOf, placeOf } from '../../objects/origin.ts';
import type { KubeObject } from '../../objects/types.ts';
import { hasPassword, withoutLogin } from '../../sources/index.ts';
import type { AppObjectSpec } from '../api/types.ts';
import { Field, type Hold } from './field.ts';
import { namespaceOf } from './input.ts';

export type AppOverride = NonNullable<AppObjectSpec['overrides']>[number];

const CONSEQUENCES = { manual: 'so the App waits for approval', suspend: 'so the App is suspended' };

/** The marks by which a tool knows an object for its own. On an App they would have that tool prune it. */
const BOOKKEEPING =
  /^(app\.kubernetes\.io\/(instance|managed-by)|argocd\.argoproj\.io\/(instance|tracking-id|installation-id|refresh)|(kustomize|helm)\.toolkit\.fluxcd\.io\/name(space)?|notified\.notifications\.argoproj\.io|(kubectl\.kubernetes\.io|applyset\.kubernetes\.io|meta\.helm\.sh|reconcile\.fluxcd\.io|trueup\.dev)\/.*)$/;
/** Sync waves and the marks against pruning still count where another App applies this one. */
const FOR_THE_TOOL = /^(?!.*\/(sync-wave|sync-options|prune)$)[^/]*(argoproj|fluxcd)\.io\//;

export class Draft {
  readonly original: KubeObject;
  /** The original, to be read. */
  readonly root: Field;
  readonly spec: Partial<AppObjectSpec> = {};
  readonly overrides: AppOverride[] = [];
  readonly marks: { labels?: Record<string, string>; annotations?: Record<string, string> } = {};
  readonly notes: Problem[] = [];
  readonly holds = new Set<Hold>();
  /** The Secrets and ConfigMaps that the App names, each with the namespace that it is in today. */
  readonly references: { kind: string; namespace: string; name: string }[] = [];
  readonly dependsOn: (Draft | { name: string; namespace: string })[] = [];
  name: string;
  namespace: string;
  /** Why there is no App. */
  omitted: string | undefined;
  /** For a template: makes the AppSet of what would be its App, and puts the parameters back into a note. */
  asSet: { readonly from: KubeObject; wrap(app: KubeObject): KubeObject; restore(note: Problem): Problem } | undefined;
  readonly #roots = new Map<string, Field>();

  constructor(original: KubeObject) {
    this.original = original;
    this.name = original.metadata.name;
    this.namespace = namespaceOf(original);
    this.root = this.read(original);
    this.#copyMarks('labels');
    this.#copyMarks('annotations');
  }

  /** Every object that the App is made from. */
  get roots(): Field[] {
    return [...this.#roots.values()];
  }

  /** Whatever is left unread in the object is reported beside this App. */
  read(object: KubeObject): Field {
    const report = (field: Field, message: string, hold?: Hold): void =>
      this.note({ code: 'FieldNotImported', ...about(object, field), message }, hold);
    return getOrSet(this.#roots, objectKey(object), () => Field.of(object, report));
  }

  /** Takes on what another draft has read and said. */
  include(other: Draft): void {
    for (const [key, root] of other.#roots) this.#roots.set(key, root);
    for (const hold of other.holds) this.holds.add(hold);
    this.notes.push(...other.notes);
    this.references.push(...other.references);
  }

  note(problem: Problem, hold?: Hold): void {
    const message = hold ? `${problem.message}; ${CONSEQUENCES[hold]}` : problem.message;
    const note = { ...(!problem.object && about(this.original)), ...problem, message };
    if (hold) this.holds.add(hold);
    if (!this.notes.some((other) => other.message === message && other.object?.name === note.object?.name))
      this.notes.push(note);
  }

  /** Says what has to be done before the App can work. */
  require(message: string, hold?: Hold): void {
    this.note({ code: 'SetupNeeded', message }, hold);
  }

  /** The first reason counts. */
  omit(why: string): undefined {
    this.omitted ??= why;
    return undefined;
  }

  /** Names a Secret or a ConfigMap that is beside `holder`. */
  refer(holder: KubeObject, name: string | undefined, kind = 'Secret'): { name: string } | undefined {
    if (name !== undefined) this.references.push({ kind, namespace: namespaceOf(holder), name });
    return name === undefined ? undefined : { name };
  }

  #copyMarks(key: 'labels' | 'annotations'): void {
    const kept = this.root
      .at(`metadata.${key}`)
      .entries()
      .filter(([name]) => !BOOKKEEPING.test(name))
      .flatMap(([name, field]) => {
        if (!FOR_THE_TOOL.test(name)) return [[name, field.text() ?? ''] as const];
        field.drop(
          name.includes('notifications') ? "use the App's notifications" : 'it has a meaning only for that tool',
        );
        return [];
      });
    if (kept.length > 0) this.marks[key] = Object.fromEntries(kept);
  }
}

export function about(object: KubeObject, field?: Field): Pick<Problem, 'object' | 'file' | 'line'> {
  return { object: refOf(object), ...placeOf(originOf(object), field?.location) };
}

/** A login that is written into a URL is never printed. */
export function urlIn(field: Field): string | undefined {
  const url = field.text();
  if (!url || !hasPassword(url)) return url;
  field.remark('has a login, which is left out: put it in a Secret, and name that as source.secretRef');
  return withoutLogin(url);
}
