import { dirname, join, resolve } from 'node:path';
import { TrueupError } from '../../base/errors.ts';
import { parseJson, stringifyJson } from '../../objects/data/json.ts';
import type { SourceContext } from '../context.ts';
import { findUpwards } from '../files.ts';
import { nestedObjects } from './nested.ts';
import { runTool, programFor, withPrivateFile } from './programs.ts';
import { reportImports } from '../references.ts';

const OWN_VARIABLES = ['params', 'env', 'namespace'];

export async function loadJsonnet(file: string, context: SourceContext): Promise<object[]> {
  const folder = dirname(resolve(file));
  const bundle = findUpwards(folder, 'jsonnetfile.json');
  // The last path wins: the nearer folder, and `lib` over `vendor`.
  const roots = new Set([resolve(context.root), ...(bundle ? [dirname(bundle)] : [dirname(folder)]), folder]);
  const libraries = [...roots].flatMap((root) => [join(root, 'vendor'), join(root, 'lib')]);
  const paths = libraries.flatMap((library) => ['-J', library]);
  context.access?.run(file, 'Jsonnet can read any file');
  if (context.access) reportImports(resolve(file), libraries.toReversed(), context.access);
  const text = await withPrivateFile('params.json', stringifyJson(context.params), (params) => {
    const variables = [
      '--ext-code-file',
      `params=${params}`,
      '--ext-str',
      `env=${context.environment}`,
      '--ext-str',
      `namespace=${context.namespace}`,
      // By reference, so that no value is on the command line.
      ...Object.keys(context.params)
        .filter((name) => /^\w[\w.-]*$/.test(name) && !OWN_VARIABLES.includes(name))
        .flatMap((name) => ['--ext-code', `${name}=std.extVar("params")["${name}"]`]),
    ];
    return runTool('jsonnet', [programFor('jsonnet', context), ...paths, ...variables, resolve(file)], file, context);
  });
  let value: unknown;
  try {
    value = parseJson(text);
  } catch {
    throw new TrueupError({ code: 'RenderFailed', file, message: 'jsonnet did not print JSON' });
  }
  return nestedObjects(value, file, context);
}
