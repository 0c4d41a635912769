import type { Hints } from './types.ts';

export const engine: Hints = {
  AlreadyOwned: ({ hint }) => (hint ? { hint: 'pass --adopt to take it over' } : {}),
  AppNamespaceNotFound: 'pass --create-namespace, or add the Namespace to the app',
  AppNotFound: '`trueup list` shows the apps; if its parent Secret was lost, --sweep finds its objects',
  LifecycleHookFailed: 'running the command again resumes at this hook; --skip-hooks goes on without hooks',
  LeaseHeld: 'wait for it, or raise --timeout',
  MembersOrphaned: '`trueup delete --sweep` finds it again',
  NeedsReplacement: 'pass --replace to delete it and create it again, or annotate it with trueup.dev/update: recreate',
  ParentLost: '--sweep finds members of kinds that are no longer declared',
  // A plan that waits for approval goes stale too, and is not saved.
  StalePlan: ({ hint }) => (hint === 'save a new plan' ? { hint: `${hint} with \`trueup diff --out\`` } : {}),
};
