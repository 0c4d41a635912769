// Asks the hook what a parent should have: once, or during a rolling update once for each revision.

import type { Problem } from '../../base/errors.ts';
import type { OwnerScope, ObservedChild } from '../../engine/resource/children/types.ts';
import type { Resource } from '../../kube/resource.ts';
import { kindKey } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { Group, Hook, HookRequest } from '../definition.ts';
import { readAnswer, type Answer } from '../hooks/answer.ts';
import { desiredChildren, selectorOf, type Wanted } from './desired.ts';
import { revisionsOf, saveRevisions } from './revisions.ts';
import { advance, type UpdatedCondition } from './rolling.ts';
import { withoutError } from './status.ts';
import type { Workshop } from './workshop.ts';

export interface Question {
  readonly hook: Hook<HookRequest>;
  readonly family: OwnerScope;
  readonly resource: Resource;
  readonly observed: ReadonlyMap<string, ObservedChild>;
  readonly related: readonly Group[];
  readonly finalizing: boolean;
  readonly managesChildren: boolean;
}

export interface Decision extends Answer {
  readonly desired: ReadonlyMap<string, Wanted>;
  readonly strays: readonly Problem[];
  readonly updated?: UpdatedCondition;
}

export async function decide(shop: Workshop, question: Question): Promise<Decision> {
  const { definition, children: rules, revisions: storage, strategy, signal } = shop;
  const { hook, family, resource, observed, related, finalizing } = question;
  const children = rules.map((rule) => ({
    resource: rule.resource,
    objects: [...observed.values()].flatMap((child) =>
      kindKey(child.resource) === kindKey(rule.resource) ? child.object : [],
    ),
  }));
  const ask = async (parent: KubeObject): Promise<Decision> => {
    const answer = readAnswer(
      await hook.call({ parent: withoutError(parent), children, related, finalizing }, signal),
      definition.kind,
      hook.isStrict,
    );
    return { ...answer, ...desiredChildren(definition, rules, parent, answer.children) };
  };
  const selector = selectorOf(definition, family.owner);
  if (!storage || !selector || !question.managesChildren) return ask(family.owner);

  const revisions = await revisionsOf({ ...definition, ...storage, family, resource, selector });
  const decisions = await Promise.all(revisions.map(({ parent }) => ask(parent)));
  const latest = decisions[0] as Decision;
  // A slip in the answer must not strike children off their revisions, since they would come back all at once.
  if (latest.strays.length > 0) return { ...latest, desired: new Map(), finalized: false };
  const isUpToDate = async (child: Wanted, live: KubeObject): Promise<boolean> =>
    (await strategy.compare(family, child, live, true)).fields.length === 0;
  const updated = await advance({ revisions, desired: latest.desired, observed, isUpToDate });
  await saveRevisions(family, revisions);

  const desired = new Map(latest.desired);
  for (const [index, revision] of revisions.entries()) {
    for (const key of revision.children) {
      const newest = desired.get(key) as Wanted;
      // A child that its own revision no longer describes still has to wait its turn.
      desired.set(key, decisions[index]?.desired.get(key) ?? { ...newest, update: 'never' });
    }
  }
  const resyncAfterSeconds = Math.min(...decisions.map((decision) => decision.resyncAfterSeconds));
  return { ...latest, desired, updated, resyncAfterSeconds, finalized: decisions.every(({ finalized }) => finalized) };
}
