import { API_VERSION } from '../../base/formats.ts';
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

/** A project that works as it stands, by the names of its files. */
export function projectFiles(name: string): Record<string, string> {
  return {
    [PROJECT_FILE]: projectText(name),
    'hello.ts': EXAMPLE,
    [SCHEMA_FILE]: `${JSON.stringify(jsonSchema(), null, 2)}\n`,
  };
}
