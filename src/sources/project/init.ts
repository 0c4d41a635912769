import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { TrueupError } from '../../base/errors.ts';
import { API_VERSION } from '../../base/formats.ts';
import { isDnsLabel } from '../../objects/identity.ts';
import { PROJECT_FILE } from '../files.ts';
import { jsonSchema } from './schema.ts';

const SCHEMA_FILE = '.trueup.schema.json';

const EXAMPLE = `// A component can also be a folder of YAML, a kustomization, a Helm chart or a Jsonnet file.
export default ({ params }: { params: { greeting: string } }) => [
  { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'hello' }, data: { greeting: params.greeting } },
];
`;

function projectText(name: string): string {
  const namespace = (ending: string): string => `${name.slice(0, 58)}-${ending}`;
  return `# yaml-language-server: $schema=${SCHEMA_FILE}
apiVersion: ${API_VERSION}
kind: Project
name: ${/^\d|^(y|n|yes|no|on|off|true|false|null)$/.test(name) ? `"${name}"` : name}
params:
  greeting: hello
components:
  hello:
    path: hello.ts
environments:
  dev:
    # context: my-dev-cluster    # without one, whichever context is current
    namespace: ${namespace('dev')}
  prod:
    context: prod
    namespace: ${namespace('prod')}
    params:
      greeting: good day
`;
}

/** Writes a project that works as it stands, and overwrites nothing. Returns the files. */
export function initProject(folder: string, name: string): string[] {
  if (!isDnsLabel(name))
    throw new TrueupError({
      code: 'InvalidAppName',
      message: `"${name}" is not a valid app name`,
      hint: 'use lower-case letters, digits and dashes',
    });
  const files = Object.entries({
    [PROJECT_FILE]: projectText(name),
    'hello.ts': EXAMPLE,
    [SCHEMA_FILE]: `${JSON.stringify(jsonSchema(), null, 2)}\n`,
  }).map(([file, text]) => [join(folder, file), text] as const);
  const existing = files.find(([file]) => existsSync(file));
  if (existing)
    throw new TrueupError({
      code: 'AlreadyExists',
      file: existing[0],
      message: 'exists already, and is left as it is',
    });
  mkdirSync(folder, { recursive: true });
  for (const [file, text] of files) writeFileSync(file, text, { flag: 'wx' });
  return files.map(([file]) => file);
}
