import { existsSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { attempt, TrueupError } from '../../base/errors.ts';
import { parseJson, stringifyJson } from '../../objects/data/json.ts';
import { stringAt } from '../../objects/data/values.ts';
import type { SourceAccess, SourceContext } from '../context.ts';
import { findUpwards } from '../files.ts';
import type { Inputs } from '../inputs.ts';
import { codeInputs } from './code-inputs.ts';
import { loadNested } from './load-nested.ts';
import { findNested } from './nested.ts';
import { programFor, runTool, withPrivateFolder } from './programs.ts';
import type { Evaluate } from './tanka/native-calls.ts';

const RESERVED = ['params', 'env', 'namespace'];
const KEYWORDS =
  /^(assert|else|error|false|for|function|if|import(str|bin)?|in|local|null|self|super|tailstrict|then|true)$/;
const USES_NATIVES = /\bstd\s*(\.\s*native\b|\[\s*['"]native['"])/;
const TANKA_API = 'tanka.dev/v1alpha1';

/** A Jsonnet file, and all that it imports. */
interface JsonnetProgram {
  readonly file: string;
  /** The folders to search. Jsonnet prefers the later ones. */
  readonly libraries: readonly string[];
  /** The code of each file, by its absolute path. Data has none. */
  readonly sources: ReadonlyMap<string, string>;
  readonly inputs: Inputs;
}

export async function loadJsonnet(file: string, context: SourceContext): Promise<object[]> {
  const { access, params } = context;
  access?.run(file, 'Jsonnet can read any file');
  const folder = dirname(resolve(file));
  const roots = new Set([resolve(context.root), dirname(findUpwards(folder, 'jsonnetfile.json') ?? folder), folder]);
  const libraries = [...roots].flatMap((root) => [join(root, 'vendor'), join(root, 'lib')]);
  const root = isTankaEnvironment(file, access) ? tankaRootOf(file) : undefined;
  const program = programAt(file, root ? [...libraries, ...tankaLibraries(root, folder)] : libraries, access);
  program.inputs.addParams(params);
  const evaluated = (script: (main: string) => string, flags: readonly string[]): Promise<unknown> =>
    evaluate(program, script, flags, context);
  return program.inputs.render(async () => {
    if (!root) return loadNested(findNested(await evaluated(String, []), file), context, await context.documentLookup);
    const { environmentObjects } = await import('./tanka/environment.ts');
    return environmentObjects(program, root, evaluated, context);
  });
}

/** Other tools have a main.jsonnet and a jsonnetfile.json too, so without a spec.json the code must name Tanka's API. */
export function isTankaEnvironment(file: string, access: SourceAccess | undefined): boolean {
  const [root, folder] = [tankaRootOf(file), dirname(resolve(file))];
  if (!root) return false;
  access?.read(join(folder, 'spec.json'));
  if (existsSync(join(folder, 'spec.json'))) return true;
  if (basename(file) !== 'main.jsonnet') return false;
  return [...programAt(file, tankaLibraries(root, folder), access).sources.values()].some((code) =>
    code.includes(TANKA_API),
  );
}

function tankaRootOf(file: string): string | undefined {
  const folder = dirname(resolve(file));
  const marker = findUpwards(folder, 'tkrc.yaml') ?? findUpwards(folder, 'jsonnetfile.json');
  return marker && dirname(marker);
}

function tankaLibraries(root: string, folder: string): string[] {
  return [join(root, 'vendor'), join(folder, 'vendor'), join(root, 'lib'), folder];
}

function programAt(file: string, libraries: readonly string[], access: SourceAccess | undefined): JsonnetProgram {
  const sources = new Map<string, string>();
  const inputs = codeInputs(file, libraries.toReversed(), access, (path, code) => {
    if (!sources.get(path)) sources.set(path, code);
  });
  return { file, libraries, sources, inputs };
}

/** `script` makes the expression to print out of the one for the file's value. */
async function evaluate(
  program: JsonnetProgram,
  script: (main: string) => string,
  flags: readonly string[],
  context: SourceContext,
): Promise<unknown> {
  const { file, libraries, sources } = program;
  const codes = [...sources.values()];
  const text = await withPrivateFolder((folder) =>
    withVariables(folder, context, (variables, serving) => {
      writeFileSync(join(folder, 'tk'), '{ env: std.extVar("tanka.dev/environment") }');
      const evaluateIn: Evaluate = (root, run) => {
        const paths = [folder, ...libraries.map((library) => root + library)].flatMap((path) => ['-J', path]);
        const command = [programFor('jsonnet', context), ...paths, ...variables, ...flags, '--exec'];
        const names = Object.keys(context.params).filter((name) => mayBeArgument(name, codes));
        return withArguments(names, (args) => {
          const main = `import ${JSON.stringify(root + resolve(file))}`;
          return run([
            ...command,
            script(`local main = ${main}; if std.isFunction(main) then main(${args}) else main`),
          ]);
        });
      };
      if (!codes.some((code) => USES_NATIVES.test(code)))
        return evaluateIn('', (command) => runTool('jsonnet', command, file, serving));
      return import('./tanka/native-calls.ts').then(({ withNatives }) =>
        withNatives(program, USES_NATIVES, folder, evaluateIn, serving),
      );
    }),
  );
  const value = attempt(() => parseJson(text));
  if (value === undefined) throw new TrueupError({ code: 'RenderFailed', file, message: 'jsonnet did not print JSON' });
  return value;
}

/** Runs `task` with the flags that define the external variables. No parameter's value is on the command line. */
async function withVariables(
  folder: string,
  context: SourceContext,
  task: (flags: string[], context: SourceContext) => Promise<string>,
): Promise<string> {
  const [path, json] = [join(folder, 'params.json'), stringifyJson(context.params)];
  const names = Object.keys(context.params).filter((name) => /^\w[\w.-]*$/.test(name) && !RESERVED.includes(name));
  const flags = [
    ['--ext-code-file', `params=${path}`],
    ...[`env=${context.environment}`, `namespace=${context.namespace}`].map((variable) => ['--ext-str', variable]),
    ...names.map((name) => ['--ext-code', `${name}=std.extVar("params")["${name}"]`]),
  ].flat();
  if (context.decrypted?.length) {
    const { withPipedFiles } = await import('./pipes.ts');
    return withPipedFiles(new Map([[path, json]]), context, (serving) => task(flags, serving));
  }
  writeFileSync(path, json);
  return task(flags, context);
}

function mayBeArgument(name: string, codes: readonly string[]): boolean {
  if (!/^[a-z_]\w*$/i.test(name) || KEYWORDS.test(name)) return false;
  const declaration = new RegExp(`\\b${name}\\s*[,=)/#]`);
  return codes.some((code) => declaration.test(code));
}

/**
 * Passes the parameters that the file's function has. Jsonnet cannot list those, but names one that the function lacks
 * before it runs any of it.
 */
async function withArguments(names: readonly string[], run: (args: string) => Promise<string>): Promise<string> {
  try {
    return await run(names.map((name) => `${name}=std.extVar("params").${name}`).join(', '));
  } catch (error) {
    const said = stringAt(error instanceof TrueupError && error.problems[0], 'message') ?? '';
    const [, name = '', place] = /function has no parameter (\w+)\s+(?:at )?(\S+)/i.exec(said) ?? [];
    if (!names.includes(name) || !place?.startsWith('<cmdline>')) throw error;
    return withArguments(names.toSpliced(names.indexOf(name), 1), run);
  }
}
