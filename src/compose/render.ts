// Runs a hook on objects from files, with no cluster.

import { load } from '../app/index.ts';
import { failOn, TrueupError } from '../base/errors.ts';
import type { KindRule } from '../kube/kind-resolver.ts';
import type { Resource } from '../kube/resource.ts';
import { kindKey, kindKeyOf, refOf } from '../objects/identity.ts';
import { scrubberFor, type Scrub } from '../objects/redact.ts';
import type { KubeObject } from '../objects/types.ts';
import { FileTracker } from '../sources/index.ts';
import { renderAdmission, type RenderAdmissionOptions } from './admission/render.ts';
import { matchesParentRule, type HookContext, type ParentRule } from './definition.ts';
import { redactedProblems, redactedValue } from './hooks/redact.ts';
import type { HookResponse } from './hooks/response.ts';
import { loadControllers, type ControllerIo } from './load.ts';
import { asSent, asStored, resourceFor, syncOffline } from './offline.ts';

/** Only the children may show a Secret's value. */
export interface RenderedParent extends HookResponse {
  readonly parent: KubeObject;
}

export interface RenderChildrenOptions {
  readonly io: ControllerIo;
  /** Gets the files' scrubber before any hook runs, for the errors that a hook leaves unhandled. */
  readonly onScrubber: (scrub: Scrub) => void;
  /** For the objects that name none. */
  readonly namespace: string;
  readonly finalizing: boolean;
  readonly hosts: HookContext['hosts'];
  readonly signal: AbortSignal;
  readonly admission: Pick<RenderAdmissionOptions, 'user' | 'onCall'> & { readonly oldPaths: readonly string[] };
}

/**
 * Calls the hook of each controller in the files for each object in them that it would handle. The other objects stand
 * for the children and related objects that the cluster would hold. Every object goes through the
 * admission hooks first, and `mutated` has those that they have changed.
 */
export async function renderChildren(
  paths: readonly string[],
  options: RenderChildrenOptions,
): Promise<{ parents: RenderedParent[]; mutated: KubeObject[] }> {
  const { definitions, admission, objects: written } = await loadControllers(paths, new FileTracker(), options.io);
  const known = [...written, ...definitions.flatMap(({ crds }) => crds)];
  const resolve = (rule: KindRule): Resource => resourceFor(rule, known);
  const old = await load(options.admission.oldPaths, { env: options.io.env });
  const stored = old.map((object) => asStored(object, resolve, options.namespace));
  const sent = written.map((object) => asSent(object, resolve, options.namespace));
  options.onScrubber(scrubberFor([...sent, ...stored]));
  // While a parent is finalized, nobody is writing it.
  const hooks = options.finalizing ? [] : admission;
  const { admitted, isAnyMatched } = await renderAdmission(hooks, sent, {
    ...options.admission,
    stored,
    signal: options.signal,
  });
  const objects = admitted.map((object) => asStored(object, resolve, options.namespace));
  const scrubInputs = scrubberFor([...sent, ...objects]);
  options.onScrubber(scrubInputs);
  const rendered: RenderedParent[] = [];
  for (const definition of definitions) {
    const isParent = (object: KubeObject, rule: ParentRule): boolean =>
      kindKeyOf(object) === kindKey(resolve(rule)) && matchesParentRule(rule, object);
    for (const parent of objects.filter((object) => definition.parents.some((rule) => isParent(object, rule)))) {
      let scrub = scrubInputs;
      const isChild = ({ metadata }: KubeObject, isRelated: boolean): boolean =>
        metadata.ownerReferences?.some(({ name }) => name === parent.metadata.name) ?? !isRelated;
      try {
        const sync = { ...options, parent, objects, isChild, resolve };
        const { children, problems, ...said } = await syncOffline(definition, sync);
        scrub = scrubberFor([...objects, ...children]);
        failOn(problems);
        rendered.push({ ...(redactedValue(said, scrub) as typeof said), parent, children });
      } catch (error) {
        const problems = redactedProblems(error, scrub);
        throw new TrueupError(problems.map((problem) => ({ object: refOf(parent), ...problem })));
      }
    }
  }
  if (rendered.length > 0 || isAnyMatched)
    return { parents: rendered, mutated: admitted.filter((object, index) => object !== sent[index]) };
  const rules = [...definitions.flatMap(({ parents }) => parents), ...hooks.map(({ rule }) => rule)];
  const kinds = [...new Set(rules.map((rule) => `${resolve(rule).kind} in ${rule.apiVersion}`))];
  throw new TrueupError({
    code: 'NotFound',
    message: `the files hold no ${definitions.length > 0 ? 'parent that the controller handles' : 'object that the hooks take'}`,
    hint: `name a file with a ${kinds.join(' or ')}`,
  });
}
