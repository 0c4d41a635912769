// Turns an App's spec into the options that src/app takes, and refuses the fields that its source has no use for.

import { existsSync, readdirSync } from 'node:fs';
import { isAbsolute, join } from 'node:path';
import { openTree, type AppEnv, type OpenedSource, type ResolveOptions } from '../../../app/index.ts';
import { allOrProblems } from '../../../base/async.ts';
import { attempt, failOn, messageOf, type Problem } from '../../../base/errors.ts';
import type { Client } from '../../../kube/client.ts';
import { formatPath, parsePath, type Path } from '../../../objects/data/path.ts';
import { compileCel } from '../../../objects/readiness/rules.ts';
import {
  isKustomization,
  MODULE,
  readParamsFrom,
  type Layer,
  type ParamsRead,
  type SourceAccess,
} from '../../../sources/index.ts';
import type { AppObjectSpec } from '../../api/types.ts';
import type { RenderJob } from '../protocol.ts';

type SourceKind = 'a project' | 'a chart' | 'a kustomization' | 'code' | 'plain manifests';

/** The fields that only some kinds of source have a use for. */
const USED_BY: Partial<Record<keyof AppObjectSpec, readonly SourceKind[]>> = {
  helm: ['a chart'],
  kustomize: ['a kustomization', 'a project', 'code'],
  substitute: ['a chart', 'a kustomization', 'code', 'plain manifests'],
};
const PARAMETER_FIELDS = ['paramsFrom', 'valuesFiles', 'params'] as const;

export function openJobSource(job: RenderJob, access: SourceAccess, onWarning: AppEnv['onWarning']): OpenedSource {
  failOn(pathProblems(job));
  return openTree(job.tree.folder, job.spec.source.path ?? '.', { ...optionsOf(job), access }, onWarning);
}

export async function checkFields(
  { spec }: RenderJob,
  { paths: [source] = [], access }: ResolveOptions,
): Promise<void> {
  // A commit to the folder may make it another kind of source, such as a project.
  if (source) access?.read(source);
  // The rendering reports a folder that is missing.
  const unused = source && !existsSync(source) ? [] : unusedFields(spec, source);
  failOn([...unused, ...ruleProblems(spec), ...(await readinessProblems(spec))]);
}

export function readAppParams(
  { spec, namespace }: RenderJob,
  client: Client,
  onParamsRead: (read: ParamsRead) => void,
): Promise<Layer[]> {
  const layers = (spec.paramsFrom ?? []).map(async (source, index): Promise<Layer> => {
    const problem = (message: string, hint?: string): Problem => ({
      ...invalid(['paramsFrom', index], message, hint),
      code: 'ParamsUnavailable',
    });
    // The CRD cannot check this.
    if (source.param !== undefined && !parsePath(source.param)?.every((step) => typeof step === 'string'))
      failOn([invalid(['paramsFrom', index, 'param'], 'must be keys joined by dots')]);
    const layer = await readParamsFrom({ ...source, namespace }, { client, namespace }, { onParamsRead }, problem);
    return { ...layer, name: 'spec.paramsFrom' };
  });
  return allOrProblems(layers);
}

function optionsOf({ name, namespace, spec, tree }: RenderJob): ResolveOptions {
  const { environment, valuesFiles, params, substitute, helm, kustomize, readiness, skipHooks } = spec;
  const { overrides = [], ignore = [] } = spec;
  return {
    app: name,
    namespace: spec.namespace ?? namespace,
    inCluster: spec.kubeConfig ? undefined : true,
    paths: tree.chart === undefined ? undefined : [join(tree.folder, tree.chart)],
    settings: params && [{ name: 'spec.params', component: undefined, path: [], value: params, form: 'plain' }],
    rules: overrides.length + ignore.length > 0 ? { path: ['spec'], code: 'InvalidApp', overrides, ignore } : undefined,
    environment,
    valuesFiles,
    substitute,
    helm,
    kustomize,
    readiness,
    skipHooks,
  };
}

function pathProblems({ spec, tree }: RenderJob): Problem[] {
  const { source, environment, valuesFiles = [] } = spec;
  if (tree.chart !== undefined) {
    const given = [
      source.path && ['source', 'path'],
      environment && ['environment'],
      valuesFiles[0] && ['valuesFiles'],
    ];
    return given.flatMap((path) => (path ? invalid(path, 'cannot be used with a chart from a repository') : []));
  }
  const folder = join('.', source.path ?? '.');
  const leaves = (path: string): boolean => /^\.\.(\/|$)|\0/.test(path);
  if (leaves(folder)) return [invalid(['source', 'path'], 'must stay inside the source')];
  return valuesFiles.flatMap((file, index) =>
    isAbsolute(file) || leaves(join(folder, file))
      ? invalid(['valuesFiles', index], 'must stay inside the source')
      : [],
  );
}

function ruleProblems({ overrides = [] }: AppObjectSpec): Problem[] {
  const hint = "put the rule in the project's environment";
  return overrides.flatMap((rule, index) =>
    (['clusters', 'clusterSelector'] as const).flatMap((key) =>
      rule[key]
        ? invalid(['overrides', index, key], "cannot be used, since an App's rules apply in every cluster", hint)
        : [],
    ),
  );
}

async function readinessProblems({ readiness = [] }: AppObjectSpec): Promise<Problem[]> {
  const checks = readiness.flatMap((rule, index) =>
    (['ready', 'failed'] as const).map((key) =>
      compileCel(rule[key] ?? 'true').then(
        () => [],
        (error: unknown) => [invalid(['readiness', index, key], messageOf(error))],
      ),
    ),
  );
  return (await Promise.all(checks)).flat();
}

/** `source` is undefined for a project. */
function unusedFields(spec: AppObjectSpec, source: string | undefined): Problem[] {
  const isSet = (field: string): boolean => {
    const value = spec[field as keyof AppObjectSpec];
    return typeof value === 'object' ? Object.keys(value).length > 0 : Boolean(value);
  };
  if (![...Object.keys(USED_BY), ...PARAMETER_FIELDS].some(isSet)) return [];
  const kind = source ? kindOf(source) : 'a project';
  const unused = (field: string, hint: string | undefined): Problem =>
    invalid([field], `has no effect, since the source is ${kind}`, hint);
  const takesParams = spec.substitute || (kind !== 'a kustomization' && kind !== 'plain manifests');
  return [
    ...Object.entries(USED_BY)
      .filter(([field, kinds]) => isSet(field) && !kinds.includes(kind))
      .map(([field]) => unused(field, kind === 'a project' ? 'set it on the component in trueup.yaml' : undefined)),
    ...PARAMETER_FIELDS.filter((field) => !takesParams && isSet(field)).map((field) =>
      unused(field, 'with `substitute: true`, parameters fill ${name} in the objects'),
    ),
  ];
}

function kindOf(path: string): SourceKind {
  if (isKustomization(path) || /\/kustomization(\.ya?ml)?$/i.test(path)) return 'a kustomization';
  if (existsSync(join(path, 'Chart.yaml')) || /\.tgz$|\/Chart\.yaml$/.test(path)) return 'a chart';
  const names = attempt(() => readdirSync(path)) ?? [path];
  return MODULE.test(path) || names.some((name) => /\.(jsonnet|libsonnet)$/.test(name)) ? 'code' : 'plain manifests';
}

function invalid(path: Path, message: string, hint?: string): Problem {
  return { code: 'InvalidApp', message: `${formatPath(['spec', ...path])} ${message}`, ...(hint && { hint }) };
}
