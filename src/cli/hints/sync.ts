import type { Hints } from './types.ts';

export const sync: Hints = {
  BecameFleet: 'start the sync again, with --cluster or without --context',
  ComponentsNeedGit: ({ message }) => ({ message: message.replace(/^.*?:/, '-c needs --git:') }),
  LoginInUrl: 'put the credentials in a Secret, and pass --git-secret',
  ReadinessRulesOmitted: 'with --git, the Pod reads the project itself',
  SourceTooLarge: ({ hint = '' }) => ({ hint: hint.replace('sync from git', 'use --git') }),
  SyncNeedsOneCluster: 'name one with --cluster',
  SyncWouldEmptyCluster: ({ clusters = [] }) => ({
    hint: `if this is intended, run \`trueup apply --remove-from ${clusters.join()}\``,
  }),
};
