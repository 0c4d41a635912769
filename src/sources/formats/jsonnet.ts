import { dirname, join, resolve } from 'node:path';
import { attempt, TrueupError } from '../../base/errors.ts';
import { parseJson, stringifyJson } from '../../objects/data/json.ts';
import type { SourceContext } from '../context.ts';
import { findUpwards } from '../files.ts';
import { codeInputs } from './code-inputs.ts';
import { nestedObjects } from './nested.ts';
import { programFor, runTool, withPrivateFile } from './programs.ts';

const RESERVED = ['params', 'env', 'namespace'];

export async function loadJsonnet(file: string, context: SourceContext): Promise<object[]> {
  const folder = dirname(resolve(file));
  const bundle = findUpwards(folder, 'jsonnetfile.json');
  // Jsonnet prefers later -J paths, so the nearest folder comes last, and `lib` after `vendor`.
  const roots = new Set([resolve(context.root), dirname(bundle ?? folder), folder]);
  const libraries = [...roots].flatMap((root) => [join(root, 'vendor'), join(root, 'lib')]);
  context.access?.run(file, 'Jsonnet can read any file');
  const inputs = codeInputs(file, libraries.toReversed(), context.access);
  inputs.addParams(context.params);
  return inputs.render(() => evaluate(file, libraries, context));
}

async function evaluate(file: string, libraries: readonly string[], context: SourceContext): Promise<object[]> {
  const paths = libraries.flatMap((library) => ['-J', library]);
  const text = await withPrivateFile('params.json', stringifyJson(context.params), (params) => {
    const strings = [`env=${context.environment}`, `namespace=${context.namespace}`];
    // Each parameter is also a variable of its own. It refers to the file, so that no value is on the command line.
    const names = Object.keys(context.params).filter((name) => /^\w[\w.-]*$/.test(name) && !RESERVED.includes(name));
    const variables = [
      ['--ext-code-file', `params=${params}`],
      ...strings.map((variable) => ['--ext-str', variable]),
      ...names.map((name) => ['--ext-code', `${name}=std.extVar("params")["${name}"]`]),
    ].flat();
    return runTool('jsonnet', [programFor('jsonnet', context), ...paths, ...variables, resolve(file)], file, context);
  });
  const value = attempt(() => parseJson(text));
  if (value === undefined) throw new TrueupError({ code: 'RenderFailed', file, message: 'jsonnet did not print JSON' });
  return nestedObjects(value, file, context);
}
