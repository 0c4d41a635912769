import { resolve } from 'node:path';
import type { Commit } from '../objects/commit.ts';
import { isOciAddress, workTreeCommit } from '../sources/index.ts';
import type { AppEnv, AppSource } from './spec.ts';

/** The commit of the git work tree that a local source lies in, if there is one. */
export function localCommit({ variables: env, signal }: AppEnv, source: AppSource): Promise<Commit | undefined> {
  const { environment, paths = [], kustomizations = [], overrides } = source;
  const values = overrides.files.flatMap(({ input }) => input?.file ?? []);
  if (!environment) {
    const named = [...paths, ...kustomizations].filter((path) => !isOciAddress(path));
    return workTreeCommit({ env, signal }, named, values);
  }
  const { origin, folder, components } = environment.project;
  const own = environment.components.flatMap((name) => components[name]?.path ?? []);
  return workTreeCommit({ env, signal }, [origin.file], [...own.map((path) => resolve(folder, path)), ...values]);
}
