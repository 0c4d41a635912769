// Applies a project's `overrides` and `ignore` rules to what its components give. The overrides of a fleet's
// environment are left to placement, since they may differ by cluster.

import { failOn, TrueupError, type Problem } from '../base/errors.ts';
import type { Path } from '../objects/data/path.ts';
import { CachedDocument } from '../objects/document-cache.ts';
import { refOf } from '../objects/identity.ts';
import { originOf, placeOf, setOrigin } from '../objects/origin.ts';
import type { KubeObject } from '../objects/types.ts';
import {
  ignoreProblems,
  ignoring,
  override,
  overrideProblems,
  problemIn,
  selectsObject,
  type IgnoreRule,
  type OverrideRule,
} from '../placement/index.ts';
import { carrying, edited, keyedBy, type ProjectEnvironment, type SourceContext } from '../sources/index.ts';

interface Rule {
  /** Where it is in the project. */
  readonly path: Path;
  readonly rule: OverrideRule | IgnoreRule;
  /** A string is why it cannot be applied. */
  readonly apply: (object: KubeObject) => KubeObject | string;
}

type Context = Pick<SourceContext, 'namespace' | 'documentLookup' | 'onWarning'>;

/** `load` gives the objects of `components`, and must use the lookup that it is handed. */
export async function withProjectRules(
  environment: ProjectEnvironment,
  components: readonly string[],
  { namespace, documentLookup, onWarning }: Context,
  load: (lookup: Context['documentLookup']) => Promise<object[]>,
): Promise<object[]> {
  const places = { placeOf: (path: Path) => placeOf(environment.project.origin, path) };
  const { overrides, ignore } = environment.rules;
  failOn([
    ...overrides.flatMap(({ path, rule }) => overrideProblems(places, path, rule)),
    ...ignore.flatMap(({ path, rule }) => ignoreProblems(places, path, rule)),
  ]);
  const rules: Rule[] = [
    ...overrides.map((one) => ({ ...one, apply: (object: KubeObject) => override(object, one.rule) })),
    ...ignore.map((one) => ({ ...one, apply: (object: KubeObject) => ignoring(object, one.rule) })),
  ];

  /** By rule: the document of the first object that it selects. */
  const firstUses = new Map<Rule, string | undefined>();
  const loaded = await load(keyedBy(documentLookup, [overrides, ignore]));
  let objects = edited(loaded, (original) =>
    rules.reduce((object, one) => {
      if (!selectsObject(one.rule, object, namespace)) return object;
      if (!firstUses.has(one)) firstUses.set(one, originOf(original)?.documentId);
      const result = one.apply(object);
      if (typeof result !== 'string') return result;
      throw new TrueupError({ object: refOf(object), ...problemIn(places, one.path, result) });
    }, original),
  );

  const isRendered = (name: string | undefined): boolean =>
    name === undefined
      ? components.length === environment.components.length
      : components.includes(name) || !Object.hasOwn(environment.project.components, name);
  const expected = rules.filter(({ rule }) => rule.resources?.every(({ component }) => isRendered(component)));
  const unused = (): Rule[] => expected.filter((one) => !firstUses.has(one));
  // To tell that a rule is used, one of its documents stays out of the cache. The rest are read only if that one has gone.
  objects = carrying(
    objects.flatMap((item) => {
      if (!(item instanceof CachedDocument) || unused().length === 0) return item;
      const [before, read] = [firstUses.size, item.read() as object[]];
      return firstUses.size > before ? read : item;
    }),
    objects,
  );
  const uncached = new Set(expected.map((one) => firstUses.get(one)));
  for (const object of objects) {
    const origin = originOf(object);
    if (origin?.documentId && uncached.has(origin.documentId)) setOrigin(object, { ...origin, documentId: undefined });
  }
  const warnings: Problem[] = unused().map(({ path }) => problemIn(places, path, 'applies to no object'));
  for (const warning of warnings) onWarning?.(warning);
  return objects;
}
