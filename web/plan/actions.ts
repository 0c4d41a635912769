import type { AppDocument, PlannedAction } from '../api/types.ts';
import { clustersOf } from '../app/clusters.ts';
import { isProject } from '../domain/paths.ts';
import type { IconName } from '../ui/icon.tsx';

interface Wording {
  readonly icon: IconName;
  /** On the link that leads to the plan. */
  readonly offer: string;
  /** On the button that runs it. */
  readonly verb: string;
  readonly title: string;
  readonly done: string;
}

export const ACTIONS: Record<PlannedAction, Wording> = {
  approve: {
    icon: 'check',
    offer: 'Review and approve',
    verb: 'Approve',
    title: 'Awaiting approval',
    done: 'Approved',
  },
  'allow-prune': {
    icon: 'trash',
    offer: 'Review the prune',
    verb: 'Allow the prune',
    title: 'A prune is held back',
    done: 'The prune is allowed',
  },
  resume: {
    icon: 'play',
    offer: 'Review and resume',
    verb: 'Resume',
    title: 'What resuming would do',
    done: 'Resumed',
  },
  apply: {
    icon: 'play',
    offer: 'Plan the project',
    verb: 'Apply',
    title: 'What applying the project would do',
    done: 'Applied',
  },
  rollback: { icon: 'undo', offer: 'Roll back', verb: 'Roll back', title: 'Roll back', done: 'Rolled back' },
};

export function isPlannedAction(name: string | undefined): name is PlannedAction {
  return name !== undefined && Object.hasOwn(ACTIONS, name);
}

/** The plan that waits for somebody. A user who may not run it may still read it. */
export function pendingAction(id: string, app: AppDocument): PlannedAction | undefined {
  const offered = (['resume', 'approve', 'allow-prune'] as const).find((action) => app.actions.includes(action));
  if (offered) return offered;
  const syncs = clustersOf(app).map(({ sync }) => sync);
  if (app.summary.appObject?.pendingPlan || syncs.some((sync) => sync?.waiting?.reason === 'AwaitingApproval'))
    return 'approve';
  if (syncs.some((sync) => sync?.heldPrune)) return 'allow-prune';
  return isProject(id) ? 'apply' : undefined;
}
