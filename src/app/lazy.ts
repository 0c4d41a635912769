// The parts of this layer that an apply with nothing to change does not need, and so does not load.

import type { AppPlan } from './app-plan.ts';
import type { AppEvent, ApplyAppOptions } from './apply.ts';
import type { GitSource } from './git-source.ts';
import type { importHelmReleases } from './import-helm.ts';
import type { lockProjectCharts } from './lock.ts';
import type { GitOptions, OpenedSource, SourceEnv, SourceRequest } from './opened-source.ts';
import type * as revisions from './revisions.ts';
import type { SavedPlans } from './saved-plan.ts';
import type { runAppTests } from './test.ts';

/** Runs as it is read. Unless every cluster succeeded, the stream ends by throwing. Leaving the loop aborts the run. */
export async function* applyApp(plan: AppPlan, options: ApplyAppOptions = {}): AsyncGenerator<AppEvent, void> {
  yield* (await import('./apply.ts')).executeAppPlan(plan, options);
}

export const testApp: typeof runAppTests = async (app, options) =>
  (await import('./test.ts')).runAppTests(app, options);

export const importHelm: typeof importHelmReleases = async (client, options) =>
  (await import('./import-helm.ts')).importHelmReleases(client, options);

export const lockCharts: typeof lockProjectCharts = async (env, options) =>
  (await import('./lock.ts')).lockProjectCharts(env, options);

export async function savePlans(file: string, plan: AppPlan): Promise<void> {
  return (await import('./saved-plan.ts')).writeSavedPlans(file, plan);
}

export async function readSavedPlans(file: string, signal?: AbortSignal): Promise<SavedPlans> {
  return (await import('./saved-plan.ts')).SavedPlans.read(file, signal);
}

export const showRevision: typeof revisions.readRevisions = async (app, wanted) =>
  (await import('./revisions.ts')).readRevisions(app, wanted);

export const diffRevisions: typeof revisions.compareRevisions = async (app, from, to) =>
  (await import('./revisions.ts')).compareRevisions(app, from, to);

export async function openGitSource(env: SourceEnv, git: GitOptions): Promise<GitSource> {
  return new (await import('./git-source.ts')).GitSource(env, git);
}

/** The source's files last until `task` ends. */
export async function withSource<Result>(
  env: SourceEnv,
  { git, ...options }: SourceRequest,
  task: (source: OpenedSource) => Promise<Result>,
): Promise<Result> {
  if (!git) return task({ options, env: {} });
  return (await openGitSource(env, git)).withCheckout(env.signal, options, task);
}
