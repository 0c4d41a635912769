// What `trueup init --template` writes, besides the package's own settings.

export interface Template {
  readonly files: Readonly<Record<string, string>>;
  readonly scripts: Readonly<Record<string, string>>;
  readonly usesZod?: boolean;
}

/** It goes over a plain project, whose component is `hello.ts`. */
export const APP: Template = {
  scripts: { test: 'tsc && node --test dist/hello.test.js', types: 'trueup types --out kinds' },
  files: {
    'hello.ts': `import type { KnownObject, ModuleContext } from 'trueup';

export interface Params {
  greeting: string;
  replicas?: number;
}

// With this return type, each object is checked by its apiVersion and kind. \`npm run types\` adds your cluster's kinds.
export default ({ params }: ModuleContext<Params>): KnownObject[] => {
  const labels = { app: 'hello' };
  return [
    {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata: { name: 'hello' },
      spec: {
        replicas: params.replicas ?? 1,
        selector: { matchLabels: labels },
        template: {
          metadata: { labels },
          spec: {
            containers: [{ name: 'web', image: 'nginx:1.29', env: [{ name: 'GREETING', value: params.greeting }] }],
          },
        },
      },
    },
    {
      apiVersion: 'v1',
      kind: 'Service',
      metadata: { name: 'hello' },
      spec: { selector: labels, ports: [{ port: 80 }] },
    },
  ];
};
`,
    'hello.test.ts': `import assert from 'node:assert/strict';
import { test } from 'node:test';
import hello, { type Params } from './hello.ts';

const render = (params: Params) =>
  hello({ params, env: 'dev', cluster: { namespace: 'default', version: undefined, apiVersions: [] } });

test('the Deployment gets its replicas from the parameters', () => {
  const deployment = render({ greeting: 'hello', replicas: 3 }).find((object) => object.kind === 'Deployment');
  assert.equal(deployment?.spec?.replicas, 3);
});
`,
  },
};

export const OPERATOR: Template = {
  usesZod: true,
  scripts: {
    test: 'tsc && node --test dist/operator.test.js',
    'test:sandbox': 'tsc && node --test dist/sandbox.test.js',
    start: 'trueup controller -f operator.ts --watch',
    types: 'trueup types --out kinds',
  },
  files: {
    'operator.ts': `import { defineController, setConditions } from 'trueup/controller';
import { z } from 'zod';

export default defineController({
  // The CRD is generated from these schemas.
  parent: {
    apiVersion: 'example.com/v1',
    kind: 'Website',
    spec: z.object({ image: z.string(), replicas: z.int().min(0).default(1) }),
    status: z.object({ readyReplicas: z.int() }),
  },
  // An apiVersion and a kind give a child its type. \`npm run types\` adds your cluster's kinds.
  children: {
    deployments: { apiVersion: 'apps/v1', kind: 'Deployment' },
  },
  sync({ parent, children }) {
    const { name } = parent.metadata;
    const { image, replicas } = parent.spec;
    const labels = { website: name };
    const readyReplicas = children.deployments[name]?.status?.readyReplicas ?? 0;
    const isReady = readyReplicas >= replicas;
    return {
      status: {
        readyReplicas,
        conditions: setConditions(parent, { type: 'Ready', status: isReady, reason: isReady ? 'Serving' : 'Starting' }),
      },
      // A child that is left out of this list is deleted.
      children: [
        {
          apiVersion: 'apps/v1',
          kind: 'Deployment',
          metadata: { name },
          spec: {
            replicas,
            selector: { matchLabels: labels },
            template: { metadata: { labels }, spec: { containers: [{ name: 'web', image }] } },
          },
        },
      ],
    };
  },
});
`,
    'operator.test.ts': `// The hook, with no cluster.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { runSync } from 'trueup/testing';
import operator from './operator.ts';

const parent = { metadata: { name: 'blog' }, spec: { image: 'nginx:1.29' } };

test('a Website gets a Deployment', async () => {
  const { children, status } = await runSync(operator, { parent });
  assert.equal(children.deployments.blog?.spec?.template.spec?.containers[0]?.image, 'nginx:1.29');
  assert.equal(status?.conditions?.[0]?.status, 'False');
});

test('it is ready when its Pods are', async () => {
  const children = { deployments: { blog: { status: { readyReplicas: 1 } } } };
  const { status } = await runSync(operator, { parent, children });
  assert.equal(status?.conditions?.[0]?.status, 'True');
});
`,
    'sandbox.test.ts': `// The whole controller, against a real API server on this machine.

import { after, test } from 'node:test';
import { startSandbox } from 'trueup/testing';
import operator from './operator.ts';

const sandbox = await startSandbox();
after(() => sandbox.stop());

test('a Website becomes ready', async () => {
  await sandbox.start(operator);
  await sandbox.apply(operator, { metadata: { name: 'blog' }, spec: { image: 'nginx:1.29' } });
  await sandbox.waitFor(operator, 'blog', 'Ready');
});
`,
    'blog.yaml': `apiVersion: example.com/v1
kind: Website
metadata:
  name: blog
spec:
  image: nginx:1.29
`,
  },
};
