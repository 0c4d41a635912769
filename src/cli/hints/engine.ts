import type { Hints } from './types.ts';

export const engine: Hints = {
  AlreadyOwned: ({ hint }) => (hint ? { hint: 'pass --adopt to take it over' } : {}),
  AppNamespaceNotFound: 'pass --create-namespace, or add the Namespace to the app',
  AppNotFound:
    "`trueup list` shows the apps, and `kubectl get apps` a server's Apps that have not deployed yet; if the app's parent Secret was deleted, --sweep finds the app's objects by their label",
  LifecycleHookFailed: 'running the command again resumes at this hook; --skip-hooks continues without hooks',
  LeaseHeld: 'wait for the other run to finish, or raise --timeout',
  MembersOrphaned: '`trueup delete --sweep` finds these objects again by their label',
  NeedsReplacement: 'pass --replace to delete it and create it again, or annotate it with trueup.dev/update: recreate',
  ParentLost: "--sweep also finds the app's objects of kinds that the source no longer declares",
  // A plan that waits for approval, or one in the web view, was never saved.
  StalePlan: ({ hint }) => (hint === 'save a new plan' ? { hint: 'save a new plan with `trueup diff --out`' } : {}),
};
