// The files that are generated from the commands' definitions and the schemas. `npm run docs` rewrites them.

import { join } from 'node:path';
import { expect, test } from 'vitest';
import * as z from 'zod';
import { commandsPage } from '../../scripts/reference/commands.js';
import { crdsPage } from '../../scripts/reference/crds.js';
import { projectFilePage } from '../../scripts/reference/project-file.js';
import { ROOT } from '../../scripts/support/tools.js';
import { commands } from '../../src/cli/definitions/commands.ts';
import { hubCrds } from '../../src/hub/api/crds.ts';
import { serverCrds } from '../../src/server/api/crds.ts';
import { jsonSchema } from '../../src/sources/project/schema.ts';
import { statePolicySchema } from '../../src/state/policy/schema.ts';

test.for([
  ['docs/reference/commands.md', () => commandsPage(commands())],
  ['docs/reference/project-file.md', () => projectFilePage(jsonSchema())],
  ['docs/reference/crds.md', () => crdsPage([...serverCrds(), ...hubCrds()], z.toJSONSchema(statePolicySchema))],
  ['schema/project.json', () => `${JSON.stringify(jsonSchema(), null, 2)}\n`],
])('%s is up to date', async ([file, generate]) => {
  await expect(generate(), '`npm run docs` updates it').toMatchFileSnapshot(join(ROOT, file));
});

test('a field with no description is refused', () => {
  const schema = { properties: { a: { description: 'A.', items: { properties: { b: { type: 'string' } } } } } };
  expect(() => projectFilePage(schema)).toThrow('a[].b of Project has no description');
});
