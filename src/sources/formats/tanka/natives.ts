// Tanka's native functions.

import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { dirname, isAbsolute, join, relative, resolve } from 'node:path';
import { messageOf } from '../../../base/errors.ts';
import { jsonForYaml } from '../../../objects/data/json.ts';
import { describeType, isMap, type JsonObject } from '../../../objects/data/values.ts';
import type { SourceContext } from '../../context.ts';
import { edited } from '../../edits.ts';
import { isFolder } from '../../files.ts';
import { hiding } from '../../hiding.ts';
import type { Inputs } from '../../inputs.ts';
import { programFor, runTool } from '../programs.ts';
import { parseGoYaml, toGoYaml } from './go-yaml.ts';
import { byName } from './names.ts';

/** The Jsonnet program that calls a function. */
export interface Caller {
  readonly file: string;
  readonly context: SourceContext;
  readonly inputs: Inputs;
  /** Decrypted values that it was given, which its errors must not show. */
  readonly secrets: unknown[];
}

interface Native {
  /** As they are declared in Jsonnet. */
  readonly params: string;
  call(args: unknown[], caller: Caller): unknown;
}

export const NATIVES: Readonly<Record<string, Native>> = {
  parseJson: { params: 'json', call: ([json]) => parsedJson(json) },
  parseYaml: { params: 'yaml', call: ([yaml]) => parsedYaml(text(yaml)) },
  manifestJsonFromJson: { params: 'json, indent', call: ([json, indent]) => indented(text(json), Number(indent)) },
  manifestYamlFromJson: { params: 'json', call: ([json]) => toGoYaml(parsedJson(json)) },
  escapeStringRegex: { params: 'str', call: ([value]) => text(value).replace(/[\\.+*?()|[\]{}^$]/g, '\\$&') },
  regexMatch: { params: 'regex, string', call: async ([regex, value]) => (await matcherFor(regex, value)).find() },
  regexSubst: { params: 'regex, src, repl', call: ([regex, value, template]) => replaced(regex, value, template) },
  sha256: { params: 'str', call: ([value]) => createHash('sha256').update(text(value)).digest('hex') },
  helmTemplate: { params: 'name, chart, opts', call: helmTemplate },
  kustomizeBuild: { params: 'path, opts', call: kustomizeBuild },
};

function text(value: unknown): string {
  if (typeof value !== 'string') throw new Error(`expected a string, but got ${describeType(value)}`);
  return value;
}

function parsedJson(json: unknown): unknown {
  const source = text(json);
  try {
    return JSON.parse(source);
  } catch {
    // The parser's own message quotes the text, which may be secret.
    throw new Error('the text is not valid JSON');
  }
}

function parsedYaml(yaml: string): unknown[] {
  try {
    return parseGoYaml(yaml, 'the text');
  } catch (error) {
    throw new Error(messageOf(error), { cause: error });
  }
}

/** Changes only white space, so that keys keep their order, and numbers their spelling. */
function indented(json: string, width: number): string {
  parsedJson(json);
  let depth = 0;
  const newLine = (step: number): string => `\n${' '.repeat((depth += step) * width)}`;
  const laidOut = json.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\[\s*\]|\{\s*\}|[[\]{},:]|\s+/g, (token) => {
    if (token === '[' || token === '{') return token + newLine(1);
    if (token === ']' || token === '}') return newLine(-1) + token;
    if (token === ',') return token + newLine(0);
    return token === ':' ? ': ' : token.startsWith('"') ? token : token.replace(/\s/g, '');
  });
  return `${laidOut}\n`;
}

async function matcherFor(regex: unknown, value: unknown) {
  const { RE2JS } = await import('re2js');
  return RE2JS.compile(text(regex)).matcher(text(value));
}

/** As Go's `ReplaceAllString`: a group that does not exist is empty, and so is `$1x`. */
async function replaced(regex: unknown, value: unknown, template: unknown): Promise<string> {
  const matcher = await matcherFor(regex, value);
  const names = matcher.pattern().namedGroups() as Record<string, number>;
  const group = (name: string): string => {
    const index = /^(0|[1-9]\d*)$/.test(name) ? Number(name) : (names[name] ?? Infinity);
    return (index <= matcher.groupCount() && matcher.group(index)) || '';
  };
  let [result, done] = ['', -1];
  while (matcher.find()) {
    // An empty match just after another match does not count.
    if (matcher.end() === done) continue;
    result += text(value).slice(Math.max(done, 0), matcher.start());
    result += text(template).replace(/\$(?:\$|\{(\w+)\}|(\w+))/g, (all, braced?: string, bare?: string) =>
      all === '$$' ? '$' : group(braced ?? bare ?? ''),
    );
    done = matcher.end();
  }
  return result + text(value).slice(Math.max(done, 0));
}

async function helmTemplate([name, chart, given]: unknown[], caller: Caller): Promise<JsonObject> {
  const { context, inputs } = caller;
  const options = optionsOf(given);
  const path = pathFrom(options, text(chart), caller);
  const values = isMap(options.values) ? options.values : {};
  const { chartInputs } = await import('../helm/inputs.ts');
  inputs.include(chartInputs(path, values).inputs);
  const flags = [
    `--namespace=${text(options.namespace || context.namespace)}`,
    ...[options.apiversions ?? []].flat().map((version) => `--api-versions=${text(version)}`),
    options.kubeversion && `--kube-version=${text(options.kubeversion)}`,
    options.includecrds !== false && '--include-crds',
    options.skiptests && '--skip-tests',
    options.nohooks && '--no-hooks',
  ].filter((flag): flag is string => Boolean(flag));
  const command = [programFor('helm', context), 'template', '--values=-', ...flags, '--', text(name), resolve(path)];
  const output = await runTool('helm', command, path, context, `${jsonForYaml(values)}\n`);
  return byName(parseGoYaml(output, path), text(options.nameformat ?? ''), path, context);
}

async function kustomizeBuild([folder, given]: unknown[], caller: Caller): Promise<JsonObject> {
  const { context, inputs, secrets } = caller;
  const options = optionsOf(given);
  const path = pathFrom(options, text(folder), caller);
  if (!isFolder(path)) throw new Error(`${path} is not a folder`);
  const { buildKustomization } = await import('../kustomize/load.ts');
  const built = await buildKustomization(path, context, inputs);
  secrets.push(built.secrets);
  const objects = parseGoYaml(built.text, path) as object[];
  const marked = built.outsideSecrets.length > 0 ? edited(objects, hiding(built.outsideSecrets)) : objects;
  return byName(marked, text(options.nameformat ?? ''), path, context);
}

/** Go matches keys in any case. */
function optionsOf(given: unknown): JsonObject {
  return Object.fromEntries(
    Object.entries(isMap(given) ? given : {}).map(([key, value]) => [key.toLowerCase(), value]),
  );
}

function pathFrom({ calledfrom }: JsonObject, path: string, { file, context }: Caller): string {
  if (!calledfrom) throw new Error('opts.calledFrom is not set; it should be std.thisFile');
  const found = join(dirname(text(calledfrom)), path);
  context.access?.read(found);
  if (!existsSync(found)) throw new Error(`there is nothing at ${found}`);
  // The inventory records the names of inputs, and the folder may be elsewhere on the next run.
  return isAbsolute(file) ? found : relative('.', found) || '.';
}
