import type { GroupKind } from '../../../objects/identity.ts';

export const APPLICATION = 'Application.argoproj.io';
export const APPLICATION_SET = 'ApplicationSet.argoproj.io';
export const APP_PROJECT = 'AppProject.argoproj.io';

/** Argo Rollouts and Workflows have the same group. */
export function isArgoCdKind({ group, kind }: GroupKind): boolean {
  return [APPLICATION, APPLICATION_SET, APP_PROJECT].includes(`${kind}.${group}`);
}
