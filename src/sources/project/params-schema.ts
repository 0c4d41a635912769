// Checks a component's parameters against the project's JSON Schema, and against its own.

import { Validator, type OutputUnit, type Schema, type SchemaDraft } from '@cfworker/json-schema';
import { messageOf, TrueupError, type Problem } from '../../base/errors.ts';
import { nearest } from '../../base/nearest.ts';
import { stringifyJson } from '../../objects/data/json.ts';
import { child, formatPath, type Location, type Path } from '../../objects/data/path.ts';
import { describeType, equal, isMap, omit, own, stringAt, type JsonObject } from '../../objects/data/values.ts';
import type { SourceAccess } from '../context.ts';
import { readDocuments } from '../files.ts';
import { locationOf, undeclaredKeys } from '../json-schema.ts';
import { mergeLayers, placeIn, type Layer } from '../params.ts';
import { problemFactory } from '../schema-problems.ts';
import { fileIn, type Project } from './read.ts';

interface Verdict {
  readonly errors: Problem[];
  readonly warnings: Problem[];
}

/** These only say that something below them has failed. */
const SUMMARIES =
  /^(\$ref|\$recursiveRef|allOf|if|(|pattern|additional|unevaluated)[pP]roperties|(|prefix|additional|unevaluated)[iI]tems|dependentSchemas)$/;
const DRAFTS: [RegExp, SchemaDraft][] = [
  [/draft-04/, '4'],
  [/draft-0[67]/, '7'],
  [/2019-09/, '2019-09'],
];

export async function checkParams(
  project: Project,
  component: string,
  layers: readonly Layer[],
  access: SourceAccess | undefined,
): Promise<Verdict> {
  const params = JSON.parse(stringifyJson(mergeLayers(layers))) as JsonObject;
  const check = async (path: string[], paramsFor: (schema: JsonObject) => JsonObject): Promise<Verdict> => {
    const schema = await schemaAt(project, path, access);
    return schema ? verdictOn(paramsFor(schema), schema, layers, { project, path }) : { errors: [], warnings: [] };
  };
  // Each schema has a say about the other's parameters only if it declares them.
  const without = (isOthers: (key: string) => boolean) => (schema: JsonObject) =>
    omit(
      params,
      undeclaredKeys(params, schema).flatMap(({ path: [key], path }) =>
        path.length === 1 && isOthers(String(key)) ? String(key) : [],
      ),
    );
  const isOnlyIn = (areOwn: boolean) => (key: string) =>
    layers.every(({ params: given, isOwn = false }) => isOwn === areOwn || own(given, key) === undefined);
  const verdicts = await Promise.all([
    check(['paramsSchema'], without(isOnlyIn(true))),
    check(['components', component, 'paramsSchema'], without(isOnlyIn(false))),
  ]);
  return { errors: verdicts.flatMap(({ errors }) => errors), warnings: verdicts.flatMap(({ warnings }) => warnings) };
}

async function schemaAt(project: Project, path: string[], access?: SourceAccess): Promise<JsonObject | undefined> {
  const given = path.reduce<unknown>(own, project);
  if (typeof given !== 'string') return given as JsonObject | undefined;
  const file = fileIn(project, given);
  access?.read(file);
  const [document, ...others] = await readDocuments(file);
  if (isMap(document?.value) && others.length === 0) return document.value;
  throw new TrueupError({ code: 'InvalidProject', file, message: 'must hold one JSON Schema' });
}

function verdictOn(
  params: JsonObject,
  schema: JsonObject,
  layers: readonly Layer[],
  { project, path: schemaPath }: { project: Project; path: Path },
): Verdict {
  const atSchema = problemFactory(project.origin, 'InvalidParameter');
  const layerOf = (path: Location): Layer | undefined =>
    layers.findLast((layer) => path.reduce<unknown>(child, layer.params) !== undefined);
  const about = (code: string, path: Location, message: string, hint?: string): Problem => {
    const layer = layerOf(path);
    const text = `the parameter ${formatPath(path)} (${layer?.name}) ${message}`;
    return { code, ...(layer && placeIn(layer, path)), message: text, ...(hint && { hint }) };
  };
  const undeclared = undeclaredKeys(params, schema);
  const unknown = (code: string, path: Location): Problem => {
    const { declared = [] } = undeclared.find((one) => equal(one.path, path)) ?? {};
    const meant = nearest(String(path.at(-1)), declared);
    return about(code, path, 'is not in the schema', meant && `did you mean ${meant}?`);
  };

  let failures: OutputUnit[];
  try {
    const draft = DRAFTS.find(([name]) => name.test(stringAt(schema, '$schema') ?? ''))?.[1] ?? '2020-12';
    const copy = JSON.parse(stringifyJson(schema)) as Schema;
    failures = causesAmong(new Validator(copy, draft, false).validate(params).errors);
  } catch (error) {
    const problem = atSchema(schemaPath, `cannot be used: ${messageOf(error).split('\n', 1)[0]}`);
    throw new TrueupError({ ...problem, code: 'InvalidProject' });
  }
  const errors = failures.map((failure) => {
    const path = indexed(params, locationOf(failure.instanceLocation));
    if (failure.keyword === 'false') return unknown('InvalidParameter', path);
    const [, missing] = /required property "(.*)"/s.exec(failure.error) ?? [];
    if (missing) return atSchema(schemaPath, `requires the parameter ${formatPath([...path, missing])}`);
    const fault = faultOf(failure, path.reduce<unknown>(child, params));
    return path.length > 0 ? about('InvalidParameter', path, fault) : atSchema(schemaPath, `is not met: it ${fault}`);
  });
  const doubtful = undeclared.filter(({ path, isForbidden }) => !isForbidden && !layerOf(path)?.mayBeUnused);
  return { errors, warnings: doubtful.map(({ path }) => unknown('UnusedParameter', path)) };
}

/** The validator also reports each branch of a choice, and calls a declared key unknown if its value is wrong. */
function causesAmong(errors: readonly OutputUnit[]): OutputUnit[] {
  const choices = errors.filter(({ keyword }) => /^(anyOf|oneOf|propertyNames)$/.test(keyword));
  const causes = errors.filter(
    ({ keyword, keywordLocation }) =>
      !SUMMARIES.test(keyword) && !choices.some((choice) => keywordLocation.startsWith(`${choice.keywordLocation}/`)),
  );
  const explains = (other: OutputUnit, { instanceLocation }: OutputUnit): boolean =>
    other.instanceLocation.startsWith(`${instanceLocation}/`) ||
    (other.instanceLocation === instanceLocation && other.keyword !== 'false');
  return causes.filter((cause) => cause.keyword !== 'false' || !causes.some((other) => explains(other, cause)));
}

/** Never quotes the value, which may be secret. */
function faultOf({ keyword, error }: OutputUnit, value: unknown): string {
  const [, wanted] = /(?:Expected|match(?: any of)?) (.*)\.$/s.exec(error) ?? [];
  if (keyword === 'type') return `must be of the type ${wanted}, but is ${describeType(value)}`;
  if (keyword === 'enum' || keyword === 'const') return `must be ${keyword === 'enum' ? 'one of ' : ''}${wanted}`;
  const [, limit] = /^\S+ (is (?:less|greater|not a multiple).*)\.$/.exec(error) ?? [];
  return limit ?? `does not meet the schema's ${keyword}`;
}

function indexed(value: unknown, [step, ...rest]: Location): Location {
  return step === undefined ? [] : [Array.isArray(value) ? Number(step) : step, ...indexed(child(value, step), rest)];
}
