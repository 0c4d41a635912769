// The file in which a plan is saved for review, and from which exactly that plan is applied.
// See docs/reference/formats.md.

import * as z from 'zod';
import { TrueupError } from '../base/errors.ts';
import { replaceFile } from '../base/files.ts';
import { API_VERSION } from '../base/formats.ts';
import { fingerprintOf, Plan, policyOf, savedPlanFilter, type PlanFilter, type Policy } from '../engine/index.ts';
import { stringifyJson } from '../objects/data/json.ts';
import { decodeText } from '../objects/data/text.ts';
import { mapAt, stringAt } from '../objects/data/values.ts';
import { parseDocuments } from '../objects/yaml/documents.ts';
import { readDocuments } from '../sources/index.ts';
import { partialRemoval, type AppPlan, type TargetPlan } from './app-plan.ts';
import type { ConnectedTarget } from './connect.ts';
import type { SourceRequest } from './opened-source.ts';
import type { AppSpec } from './spec.ts';

const protectable = z.array(z.string()).readonly().optional();
const word = z.string().min(1);

const savedPlanSchema = z.looseObject({
  kind: z.literal('SavedPlan'),
  context: word,
  server: word,
  app: word,
  namespace: word,
  environment: word.optional(),
  components: z.array(word).optional(),
  /** Set if the source was fetched from a repository. */
  git: z.looseObject({ ref: word, path: word }).optional(),
  /** The plan is for a run that waits, which may prune more. */
  wait: z.boolean().optional(),
  /** The policy as the first release spelt it. It counts only in a file that has no `policy`. */
  options: z.looseObject({ protectable }).default({}),
  policy: z
    .object({
      adopt: z.enum(['never', 'unowned', 'always']),
      prune: z.enum(['delete', 'keep', 'orphan']),
      detect: z.enum(['metadata', 'dry-run']),
      onRejection: z.enum(['fail-plan', 'fail-object']),
      missingJobs: z.enum(['recreate', 'skip-ttl', 'skip']),
      hooks: z.enum(['run', 'skip']).default('run'),
      replace: z.boolean(),
      revertEdits: z.boolean(),
      allowDataLoss: z.boolean(),
      createNamespace: z.boolean(),
      sweep: z.boolean(),
      protectable,
    })
    .optional(),
  salt: word,
  source: word,
  touches: z.record(z.string(), z.string()),
});

type SavedPlan = z.infer<typeof savedPlanSchema> & { readonly policy: Policy };

const SWITCHES = ['prune', 'createNamespace', 'adopt', 'replace', 'revertEdits', 'allowDataLoss', 'sweep'] as const;

export async function writeSavedPlans(file: string, plan: AppPlan): Promise<void> {
  await replaceFile(file, savedPlanText(plan));
}

export function savedPlanText({ app, options, targets }: AppPlan): string {
  if (targets.some(({ removesApp }) => removesApp)) throw partialRemoval();
  const { checkout } = app.env;
  const git = checkout && { ...checkout.place, commit: checkout.commit.id };
  const origin = { environment: app.spec.source.environment?.name, git, wait: options.wait || undefined };
  const clusters = Object.fromEntries(targets.map((one) => [one.target.name, documentOf(one, origin)]));
  const document = app.spec.fleet ? { apiVersion: API_VERSION, kind: 'SavedFleetPlan', clusters } : clusters[''];
  return `${stringifyJson(document, 2)}\n`;
}

function documentOf({ cluster: { context, server }, plan }: TargetPlan, origin: object): object {
  const data = Plan.dataOf(plan);
  const { components, policy } = data;
  const spelt = { ...policy, prune: policy.prune === 'delete', adopt: policy.adopt === 'always' };
  return {
    apiVersion: API_VERSION,
    kind: 'SavedPlan',
    context,
    server,
    ...origin,
    app: plan.app,
    namespace: plan.namespace,
    components,
    options: { ...Object.fromEntries(SWITCHES.map((name) => [name, spelt[name]])), protectable: policy.protectable },
    policy,
    changes: plan.changes.filter(({ action }) => action !== 'unchanged'),
    ...(plan.hooks.length > 0 && { hooks: plan.hooks }),
    ...fingerprintOf(data),
  };
}

export function openPlan(value: unknown, file: string): SavedPlan {
  const apiVersion = stringAt(value, 'apiVersion');
  if (/^Saved(Fleet)?Plan$/.test(stringAt(value, 'kind') ?? '') && apiVersion !== API_VERSION) {
    const message = `is a plan of ${apiVersion}, which is newer than this release of trueup can read`;
    throw new TrueupError({ code: 'NewerFormat', file, message, hint: 'upgrade trueup' });
  }
  const { data: saved } = savedPlanSchema.safeParse(value);
  if (!saved) throw new TrueupError({ code: 'NotASavedPlan', file, message: 'is not a saved plan' });
  const switches = Object.fromEntries(SWITCHES.map((name) => [name, saved.options[name] === true]));
  return { ...saved, policy: saved.policy ?? policyOf({ ...switches, protectable: saved.options.protectable }) };
}

/** By cluster. Undefined if it is not a fleet's plan of a version that is read here. */
export function openFleetPlan(value: unknown, file: string): Map<string, SavedPlan> | undefined {
  if (stringAt(value, 'kind') !== 'SavedFleetPlan' || stringAt(value, 'apiVersion') !== API_VERSION) return undefined;
  return new Map(Object.entries(mapAt(value, 'clusters')).map(([name, plan]) => [name, openPlan(plan, file)]));
}

/** The plans of one file, by target name. */
export class SavedPlans {
  readonly #file: string;
  readonly #plans: ReadonlyMap<string, SavedPlan>;

  private constructor(file: string, plans: ReadonlyMap<string, SavedPlan>) {
    this.#file = file;
    this.#plans = plans;
  }

  static async read(file: string, signal?: AbortSignal): Promise<SavedPlans> {
    return SavedPlans.#of((await readDocuments(file, signal))[0]?.value, file);
  }

  /** From a file's text, or from what that parses to. Problems call it `name`. */
  static parse(saved: string | object, name: string): SavedPlans {
    const isText = typeof saved === 'string' || saved instanceof Uint8Array;
    return SavedPlans.#of(isText ? parseDocuments(decodeText(Buffer.from(saved), name), name)[0]?.value : saved, name);
  }

  static #of(value: unknown, file: string): SavedPlans {
    const fleet = openFleetPlan(value, file);
    return new SavedPlans(file, fleet?.size ? fleet : new Map([['', openPlan(value, file)]]));
  }

  get waits(): boolean {
    return [...this.#plans.values()].some(({ wait }) => wait);
  }

  /** The policy that was reviewed replaces the caller's, and the plan fills in where it was made for. */
  complete(given: SourceRequest, { prune, detect, hooks }: Policy): { options: SourceRequest; policy: Policy } {
    const [saved] = [...this.#plans.values()] as [SavedPlan];
    const clusters = this.#plans.has('') ? undefined : [...this.#plans.keys()];
    const unplanned = clusters && given.clusters?.find((name) => !clusters.includes(name));
    if (unplanned)
      throw new TrueupError({ code: 'WrongPlan', message: `the saved plan has nothing for the cluster ${unplanned}` });
    const isNarrower = given.components && (saved.components ?? ['']).some((name) => !given.components?.includes(name));
    if (
      isNarrower ||
      (hooks === 'skip' && saved.policy.hooks !== 'skip' && saved.hooks) ||
      (prune === 'keep' && saved.policy.prune !== 'keep')
    )
      throw new TrueupError({ code: 'PlanNarrowed', message: 'a saved plan cannot be narrowed' });
    const { git } = given;
    const options = {
      ...given,
      app: given.app ?? saved.app,
      clusters: given.clusters ?? clusters,
      environment: given.environment ?? saved.environment,
      namespace: given.namespace ?? (saved.environment ? undefined : saved.namespace),
      components: saved.components,
      // Which repository to ask, and how far to trust it, is never taken from a file that is passed around.
      git: git && { ...git, ref: git.ref ?? saved.git?.ref, path: git.path ?? saved.git?.path },
      skipHooks: given.skipHooks ?? saved.policy.hooks === 'skip',
    };
    // Checking more thoroughly consents to nothing.
    return { options, policy: detect === 'dry-run' ? { ...saved.policy, detect } : saved.policy };
  }

  checkFits({ fleet }: AppSpec): void {
    if (Boolean(fleet) !== this.#plans.has('')) return;
    const message = `was saved for ${fleet ? 'one cluster, and not for a fleet' : 'a fleet, and not for one cluster'}`;
    throw new TrueupError({ code: 'WrongPlan', file: this.#file, message });
  }

  /** Holds a target's plan to the saved one, which must have been made for the same place. */
  filterFor({ target, cluster, app }: ConnectedTarget): PlanFilter {
    const saved = this.#plans.get(target.name) as SavedPlan;
    if (saved.server === cluster.server && saved.app === app.name && saved.namespace === app.namespace)
      return savedPlanFilter(saved);
    throw new TrueupError({
      code: 'WrongPlan',
      file: this.#file,
      message: `was saved for the app ${saved.app} in the namespace ${saved.namespace} of ${saved.context} (${saved.server})`,
      hint: 'apply the plan there, or save a new plan for this app and cluster',
    });
  }
}
