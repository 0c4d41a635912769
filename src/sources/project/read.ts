import { existsSync } from 'node:fs';
import { dirname, relative } from 'node:path';
import { failOn, messageOf, TrueupError, type Problem } from '../../base/errors.ts';
import { findCycle } from '../../base/graph.ts';
import { nearest } from '../../base/nearest.ts';
import { decodeText } from '../../objects/data/text.ts';
import { isMap, omit } from '../../objects/data/values.ts';
import type { Origin } from '../../objects/origin.ts';
import { compileCel } from '../../objects/readiness/rules.ts';
import { parseDocuments } from '../../objects/yaml/documents.ts';
import type { SourceAccess } from '../context.ts';
import { findUpwards, isFolder, readBytes } from '../files.ts';
import { problemFactory, schemaProblems, type ProblemFactory } from '../schema-problems.ts';
import { projectSchema, type ProjectFile } from './schema.ts';

export const PROJECT_FILE = 'trueup.yaml';

export interface Project extends ProjectFile {
  readonly origin: Origin;
  readonly folder: string;
}

/** `named` is a file or its folder. Without it, the project in the current folder or above it, if there is one. */
export async function findProject(named: string | undefined, access?: SourceAccess): Promise<Project | undefined> {
  const found = named === undefined ? findUpwards(process.cwd(), PROJECT_FILE) : undefined;
  const path = named ?? (found && relative('.', found));
  if (path === undefined) return undefined;
  const file = existsSync(path) && isFolder(path) ? `${path.replace(/\/+$/, '')}/${PROJECT_FILE}` : path;
  access?.read(file);
  return readProject(file);
}

async function readProject(file: string): Promise<Project> {
  const documents = parseDocuments(decodeText(await readBytes(file), file), file);
  const [document] = documents;
  if (!document || documents.length > 1 || !isMap(document.value))
    throw new TrueupError({
      code: 'InvalidProject',
      file,
      message: 'must hold one Project',
      hint: '`trueup init` writes an example',
    });
  const { origin } = document;
  const value = withoutEmptyKeys(document.value);
  const problem = problemFactory(origin, 'InvalidProject');

  const problems = schemaProblems(projectSchema, value, problem);
  // The value as it was written, not zod's copy, which drops keys such as __proto__.
  const project = { ...(value as ProjectFile), origin, folder: dirname(file) };
  if (problems.length === 0)
    problems.push(
      ...referenceProblems(project, problem),
      ...fleetProblems(project, problem),
      ...(await ruleProblems(project, problem)),
    );
  failOn(problems);
  return project;
}

/** `params:` with everything under it commented out is null, and `dev:` alone is an environment with no settings. */
function withoutEmptyKeys(value: unknown, isNamed = false): unknown {
  if (!isMap(value)) return value;
  const entries = Object.entries(
    isNamed
      ? value
      : omit(
          value,
          // With its clusters commented out, an environment must not come to mean the current context.
          Object.keys(value).filter((key) => value[key] === null && key !== 'clusters'),
        ),
  );
  return Object.fromEntries(
    entries.map(([key, item]) => {
      if (isNamed) return [key, withoutEmptyKeys(item ?? {})];
      return [
        key,
        key === 'params' ? item : withoutEmptyKeys(item, ['components', 'environments', 'clusters'].includes(key)),
      ];
    }),
  );
}

function referenceProblems({ components, environments = {} }: ProjectFile, problem: ProblemFactory): Problem[] {
  const names = Object.keys(components);
  const references = [
    ...Object.entries(components).flatMap(([name, { dependsOn = [] }]) =>
      dependsOn.map((other, index) => ({ other, path: ['components', name, 'dependsOn', index] })),
    ),
    ...Object.entries(environments).flatMap(([name, settings]) =>
      Object.keys(settings.components ?? {}).map((other) => ({
        other,
        path: ['environments', name, 'components', other],
      })),
    ),
  ];
  const unknown = references.filter(({ other }) => !names.includes(other));
  if (unknown.length > 0)
    return unknown.map(({ other, path }) =>
      problem(path, `names ${other}, which is not a component`, `did you mean ${nearest(other, names)}?`),
    );

  const cycle = findCycle(names.map((key) => ({ key, needs: components[key]?.dependsOn ?? [] })));
  return cycle ? [problem(['components', cycle[0] ?? '', 'dependsOn'], `forms a cycle: ${cycle.join(' -> ')}`)] : [];
}

function fleetProblems({ environments = {} }: ProjectFile, problem: ProblemFactory): Problem[] {
  return Object.entries(environments).flatMap(([name, settings]) => {
    const about = (key: string, message: string): Problem => problem(['environments', name, key], message);
    if (settings.clusters && Object.keys(settings.clusters).length === 0) return [about('clusters', 'is empty')];
    const misplaced = settings.clusters
      ? (['context', 'server'] as const)
      : (['placement', 'overrides', 'rollout'] as const);
    return misplaced
      .filter((key) => settings[key] !== undefined)
      .map((key) => about(key, settings.clusters ? 'belongs under each of its clusters' : 'needs clusters'));
  });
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
