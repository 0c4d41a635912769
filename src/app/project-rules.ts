// Applies a project's or a caller's `overrides` and `ignore` rules to what a source gives. The overrides of a fleet's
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
  type PlacementRules,
} from '../placement/index.ts';
import { carrying, edited, keyedBy, type ProjectEnvironment, type SourceContext } from '../sources/index.ts';
import type { GivenRules } from './spec.ts';

interface Rule {
  /** Where it is in the project. */
  readonly path: Path;
  readonly rule: OverrideRule | IgnoreRule;
  /** A string is why it cannot be applied. */
  readonly apply: (object: KubeObject) => KubeObject | string;
}

type Context = Pick<SourceContext, 'namespace' | 'documentLookup' | 'onWarning'>;

/** It must use the lookup that it is handed. */
type Load = (lookup: Context['documentLookup']) => Promise<object[]>;

interface RuleSet extends Pick<PlacementRules, 'placeOf'> {
  readonly overrides: readonly { path: Path; rule: OverrideRule }[];
  readonly ignore: readonly { path: Path; rule: IgnoreRule }[];
  /** Whether the objects of this component, or of all, are loaded. If not, a rule about them may go unused. */
  readonly isRendered: (component: string | undefined) => boolean;
}

/** `load` gives the objects of `components`. */
export function withProjectRules(
  { project, rules, components: enabled }: ProjectEnvironment,
  components: readonly string[],
  context: Context,
  load: Load,
): Promise<object[]> {
  const isRendered = (name: string | undefined): boolean =>
    name === undefined
      ? components.length === enabled.length
      : components.includes(name) || !Object.hasOwn(project.components, name);
  return withRules({ ...rules, isRendered, placeOf: (path) => placeOf(project.origin, path) }, context, load);
}

export function withGivenRules(given: GivenRules, context: Context, load: Load): Promise<object[]> {
  const overrides = given.overrides.map((rule, index) => ({ path: [...given.path, 'overrides', index], rule }));
  const ignore = given.ignore.map((rule, index) => ({ path: [...given.path, 'ignore', index], rule }));
  // These rules are in no file, and a mistake in them is not a project's.
  const place = { code: given.code, file: undefined };
  return withRules({ overrides, ignore, isRendered: () => true, placeOf: () => place }, context, load);
}

async function withRules(
  { overrides, ignore, isRendered, ...places }: RuleSet,
  { namespace, documentLookup, onWarning }: Context,
  load: Load,
): Promise<object[]> {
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
