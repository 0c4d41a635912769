// From a caller's options, and the project if there is one, to an AppSpec. Connects to nothing.

import { TrueupError } from '../base/errors.ts';
import type { ProjectEnvironment } from '../sources/index.ts';
import { resolveSource } from './source.ts';
import type { AppSpec, SourceOptions, TargetOptions } from './spec.ts';

export type ResolveOptions = SourceOptions & TargetOptions;

/** To `inspect` an app needs no source. To `render` a source needs neither an app's name nor an environment. */
export async function resolveApp(options: ResolveOptions, purpose: 'apply' | 'inspect' | 'render'): Promise<AppSpec> {
  const source = await resolveSource(options, purpose === 'inspect' ? 'app' : 'objects');
  const { environment } = source;
  const name = options.app ?? environment?.project.name ?? (purpose === 'render' ? 'app' : undefined);
  if (!name) throw new TrueupError({ code: 'NoApp', message: 'the app needs a name' });
  const namespace = agreed('namespace', options, environment);
  if (environment?.settings.clusters) {
    const { resolveFleet } = await import('./resolve-fleet.ts');
    const { fleet, targets } = resolveFleet(environment, { ...options, namespace });
    return { name, source, targets, fleet, missingJobs: 'skip' };
  }
  if (options.clusters) throw notAFleet('cluster');
  if (purpose !== 'render') checkDestination(options, environment);
  const { context, server } = (!options.inCluster && environment?.settings) || {};
  const targets = [{ name: '', namespace, context: options.context ?? context, server }];
  return { name, source, targets, fleet: undefined, missingJobs: 'recreate' };
}

export function notAFleet(option: 'cluster' | 'removeFrom' | 'forget'): TrueupError {
  return new TrueupError({ code: 'NotAFleet', message: `the ${option} option needs an environment that has clusters` });
}

function checkDestination(options: TargetOptions, environment: ProjectEnvironment | undefined): void {
  if (!environment) return;
  const names = Object.keys(environment.project.environments ?? {});
  if (environment.name !== undefined || names.length === 0) return checkContext(options, environment);
  throw new TrueupError({
    code: 'NoEnvironment',
    file: environment.project.origin.file,
    message: 'has environments, so one must be chosen',
    hint: `one of: ${names.join(', ')}`,
  });
}

/** A pinned server is the stronger guard, so it lets a machine have its own name for the context. */
export function checkContext(options: TargetOptions, environment: ProjectEnvironment | undefined): void {
  if (!options.inCluster && !environment?.settings.server) agreed('context', options, environment);
}

/** An option may fill in what the environment leaves open, but not send the app somewhere else. */
export function agreed(
  key: 'context' | 'namespace',
  options: TargetOptions,
  environment: ProjectEnvironment | undefined,
): string | undefined {
  const [given, declared] = [options[key], environment?.settings[key]];
  if (!environment || !given || !declared || given === declared) return given ?? declared;
  const message = `the environment ${environment.name} has the ${key} ${declared}, but the ${key} option says ${given}`;
  throw new TrueupError({ ...environment.problemAt(key, message, 'leave the option out'), code: 'ContradictsProject' });
}
