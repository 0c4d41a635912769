// Locks the charts that a project takes from repositories. Connects to no cluster.

import { loadLocking, type LockChange } from '../sources/index.ts';
import { resolveSource } from './source.ts';
import type { AppEnv, SourceOptions } from './spec.ts';

export interface LockOptions extends Pick<SourceOptions, 'project' | 'components'> {
  /** Move to the newest versions that fit: those of `components`, or else all. */
  readonly update?: boolean | undefined;
}

export async function lockProjectCharts(
  { variables, signal, onWarning }: AppEnv,
  { project, components, update }: LockOptions,
): Promise<{ file: string; charts: LockChange[] }> {
  const environment = (await resolveSource({ project }, 'objects')).environment!;
  const updating = update ? environment.declared(components) : [];
  return (await loadLocking()).lockProject(environment.project, updating, { env: variables, signal, onWarning });
}
