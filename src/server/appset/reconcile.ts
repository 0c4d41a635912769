// One reconcile of one AppSet.

import { listSome, plural } from '../../base/collections.ts';
import { problemsOf } from '../../base/errors.ts';
import type { Client } from '../../kube/client.ts';
import { isOutdated } from '../../objects/conditions.ts';
import { REFRESH_ANNOTATION } from '../api/types.ts';
import { maxPruneOf } from '../app/options.ts';
import type { ParameterSource } from './generators.ts';
import { AppSetMembers } from './members.ts';
import { heldAppsOf } from './prune-hold.ts';
import { failure, type AppSetVerdict } from './status.ts';
import { appsOf } from './template.ts';
import type { AppSetObject, HeldApps } from './types.ts';

export interface AppSetRun {
  readonly tenant: Client;
  readonly generate: ParameterSource;
}

const RELEASED: AppSetVerdict = {
  reason: 'Progressing',
  message: 'no removal is held back any more',
  heldPrune: undefined,
};

/** `report` stores a verdict in the status. Returns whether the reconcile has failed, and should be tried again. */
export async function reconcileAppSet(
  appSet: AppSetObject,
  { tenant, generate }: AppSetRun,
  report: (verdict: AppSetVerdict) => Promise<void>,
): Promise<boolean> {
  const refresh = appSet.metadata.annotations?.[REFRESH_ANNOTATION];
  let stage: AppSetVerdict['reason'] = 'GeneratorFailed';
  let verdict: AppSetVerdict;
  try {
    const sets = await generate(refresh);
    if (!sets) {
      // After a restart, the status stands until there is news.
      if (isOutdated(appSet)) await report({ reason: 'Progressing', message: 'the generators are being read' });
      return false;
    }
    stage = 'InvalidSpec';
    const apps = appsOf(appSet, sets);
    const maxPrune = maxPruneOf(appSet.spec.maxPrune);
    stage = 'ApplyFailed';
    const members = await AppSetMembers.list(tenant, appSet);
    const { prunable, kept } = await members.undeclared(apps);
    const heldPrune = heldAppsOf(appSet, prunable, { maxPrune, members: members.size, generated: apps.length });
    // Stored before any App is created, since the set's earlier size keeps the hold in place across a restart.
    if (heldPrune?.id !== appSet.status?.heldPrune?.id) await report(heldPrune ? held(heldPrune) : RELEASED);

    const applied = await members.apply(apps);
    // An App that could not be made may be the successor of one that would go.
    const pruned = await members.delete(heldPrune || applied.problems.length > 0 ? [] : prunable);
    const problems = [...applied.problems, ...pruned.problems];
    const terminating = apps.filter((app) => members.isTerminating(app)).map(({ metadata }) => metadata.name);
    if (problems.length > 0) verdict = failure('ApplyFailed', problems);
    else if (heldPrune) verdict = held(heldPrune);
    else verdict = generated(apps.length, terminating, [...applied.kept, ...kept, ...pruned.kept]);
    verdict = { ...verdict, apps: apps.length, heldPrune };
  } catch (error) {
    tenant.signal?.throwIfAborted();
    verdict = failure(stage, problemsOf(error));
  }
  await report({ ...verdict, refresh });
  return verdict.reason === 'GeneratorFailed' || verdict.reason === 'ApplyFailed';
}

function held(heldPrune: HeldApps): AppSetVerdict {
  const what = `the removal of ${heldPrune.count} of the ${plural(heldPrune.setSize, 'App')}`;
  return { reason: 'PruneHeld', message: `${what} waits for \`trueup allow-prune\``, heldPrune };
}

function generated(count: number, terminating: readonly string[], kept: readonly string[]): AppSetVerdict {
  if (terminating.length > 0)
    return { reason: 'Progressing', message: `the deletion of ${listSome(terminating)} has to end first` };
  const exceptions = kept.length > 0 ? `; kept or protected, and so left alone: ${listSome(kept)}` : '';
  return { reason: 'Generated', message: `the set has ${plural(count, 'App')}${exceptions}` };
}
