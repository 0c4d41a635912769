import { existsSync } from 'node:fs';
import { dirname, isAbsolute, join, relative } from 'node:path';
import { describePlace, failOn, messageOf, TrueupError, type Problem } from '../../base/errors.ts';
import { findCycle } from '../../base/graph.ts';
import { nearest } from '../../base/nearest.ts';
import type { Path } from '../../objects/data/path.ts';
import { isMap, mapValues } from '../../objects/data/values.ts';
import { placeOf, type Origin } from '../../objects/origin.ts';
import { compileCel } from '../../objects/readiness/rules.ts';
import { chartRequest, type ChartRequest } from '../charts/address.ts';
import type { SourceAccess } from '../context.ts';
import { findUpwards, isFolder, PROJECT_FILE, readDocuments } from '../files.ts';
import { problemFactory, schemaProblems, type ProblemFactory } from '../schema-problems.ts';
import { projectSchema, type ProjectFile } from './schema.ts';

export interface Project extends ProjectFile {
  readonly origin: Origin;
  readonly folder: string;
}

/** Reads the project at `named`, a file or its folder. By default, searches the current folder and its parents. */
export async function findProject(named: string | undefined, access?: SourceAccess): Promise<Project | undefined> {
  const found = named === undefined ? findUpwards(process.cwd(), PROJECT_FILE) : undefined;
  const path = named ?? (found && relative('.', found));
  if (path === undefined) return undefined;
  const file = existsSync(path) && isFolder(path) ? `${path.replace(/\/+$/, '')}/${PROJECT_FILE}` : path;
  access?.read(file);
  return readProject(file);
}

/** A component's path, or its chart in a repository. */
export function sourceOf(project: Project, component: string): string | ChartRequest {
  const { components, origin } = project;
  const { chart, path = '' } = components[component] ?? {};
  if (chart) {
    const place = describePlace(placeOf(origin, ['components', component, 'chart']));
    return chartRequest(chart.repository, chart.name, chart.version, place);
  }
  return fileIn(project, path);
}

/** A path that the project file names. */
export function fileIn({ folder }: Project, path: string): string {
  const file = isAbsolute(path) ? path : join(folder, path);
  // A file that is named - must not be taken for standard input.
  return file === '-' ? './-' : file;
}

export function lockFileOf({ folder }: Project): string {
  return join(folder, 'trueup.lock');
}

async function readProject(file: string): Promise<Project> {
  const [document, ...others] = await readDocuments(file);
  const hint = '`trueup init` writes an example';
  if (!document || others.length > 0 || !isMap(document.value))
    throw new TrueupError({ code: 'InvalidProject', file, message: 'must hold one Project', hint });
  if (isMap(document.value.sops))
    throw new TrueupError({
      code: 'InvalidProject',
      file,
      message: 'is encrypted by SOPS',
      hint: 'keep secret parameters in a values file, which is decrypted',
    });
  const { origin } = document;
  const value = withoutEmptyKeys(document.value);
  const problem = problemFactory(origin, 'InvalidProject');

  failOn(schemaProblems(projectSchema, value, problem));
  // Keeps the value as it was written, because zod's copy drops keys such as __proto__.
  const project = { ...(value as ProjectFile), origin, folder: dirname(file) };
  const ruleErrors = await ruleProblems(project, problem);
  failOn([
    ...sourceProblems(project, problem),
    ...referenceProblems(project, problem),
    ...fleetProblems(project, problem),
    ...clusterChoiceProblems(project, problem),
    ...ruleErrors,
  ]);
  return project;
}

/** Drops keys with no value: `params:` with everything under it commented out is null. */
function withoutEmptyKeys(value: unknown): unknown {
  if (!isMap(value)) return value;
  // With its clusters commented out, an environment must not come to mean the current context.
  const kept = Object.entries(value).filter(([key, item]) => item !== null || key === 'clusters');
  return mapValues(Object.fromEntries(kept), (item, key) => {
    // These are maps by name, in which `dev:` alone is an environment with no settings.
    if (['components', 'environments', 'clusters'].includes(key) && isMap(item))
      return mapValues(item, (settings) => withoutEmptyKeys(settings ?? {}));
    return key === 'params' || key === 'paramsSchema' ? item : withoutEmptyKeys(item);
  });
}

function sourceProblems({ components }: ProjectFile, problem: ProblemFactory): Problem[] {
  return Object.entries(components).flatMap(([name, { path, chart }]) => {
    const about = (message: string, hint?: string): Problem => problem(['components', name, 'path'], message, hint);
    if (path === undefined) return chart ? [] : about('is missing');
    if (chart) return about('cannot be used with chart');
    return /^(oci|https?):\/\//.test(path) ? about('is a URL', 'use `chart: {repository, name, version}`') : [];
  });
}

function referenceProblems({ components, environments = {} }: ProjectFile, problem: ProblemFactory): Problem[] {
  const names = Object.keys(components);
  const check = (name: string, path: Path): Problem[] =>
    names.includes(name)
      ? []
      : [problem(path, `names ${name}, which is not a component`, `did you mean ${nearest(name, names)}?`)];
  const unknown = [
    ...Object.entries(components).flatMap(([name, { dependsOn = [] }]) =>
      dependsOn.flatMap((other, index) => check(other, ['components', name, 'dependsOn', index])),
    ),
    ...Object.entries(environments).flatMap(([name, settings]) =>
      Object.keys(settings.components ?? {}).flatMap((key) => check(key, ['environments', name, 'components', key])),
    ),
  ];
  if (unknown.length > 0) return unknown;
  const cycle = findCycle(names.map((key) => ({ key, needs: components[key]?.dependsOn ?? [] })));
  return cycle ? [problem(['components', cycle[0] ?? '', 'dependsOn'], `forms a cycle: ${cycle.join(' -> ')}`)] : [];
}

function fleetProblems({ environments = {} }: ProjectFile, problem: ProblemFactory): Problem[] {
  return Object.entries(environments).flatMap(([name, settings]) => {
    const about = (key: string, message: string): Problem => problem(['environments', name, key], message);
    if (settings.clusters && Object.keys(settings.clusters).length === 0) return [about('clusters', 'is empty')];
    const misplaced = settings.clusters ? (['context', 'server'] as const) : (['placement', 'rollout'] as const);
    return misplaced
      .filter((key) => settings[key] !== undefined)
      .map((key) => about(key, settings.clusters ? 'belongs under each of its clusters' : 'needs clusters'));
  });
}

/** Only the overrides of a fleet's environment have clusters to choose from. */
function clusterChoiceProblems({ overrides, environments = {} }: ProjectFile, problem: ProblemFactory): Problem[] {
  const check = (rules: ProjectFile['overrides'], prefix: Path): Problem[] =>
    (rules ?? []).flatMap((rule, index) =>
      (['clusters', 'clusterSelector'] as const).flatMap((key) =>
        rule[key] ? problem([...prefix, 'overrides', index, key], 'needs an environment that has clusters') : [],
      ),
    );
  const singles = Object.entries(environments).filter(([, { clusters }]) => !clusters);
  return [...check(overrides, []), ...singles.flatMap(([name, one]) => check(one.overrides, ['environments', name]))];
}

async function ruleProblems({ readiness = [] }: ProjectFile, problem: ProblemFactory): Promise<Problem[]> {
  const problems: Problem[] = [];
  for (const [index, rule] of readiness.entries()) {
    for (const key of ['ready', 'failed'] as const) {
      await compileCel(rule[key] ?? 'true').catch((error: unknown) =>
        problems.push(problem(['readiness', index, key], messageOf(error))),
      );
    }
  }
  return problems;
}
