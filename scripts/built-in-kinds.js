// Writes the package's types of the built-in kinds, from a new sandbox. Run it when the sandbox's Kubernetes changes.

import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { BUILT_IN_KINDS, structureOf } from './support/built-in-kinds.js';
import { startSandbox } from './support/sandbox.js';
import { TRUEUP } from './support/tools.js';

const sandbox = await startSandbox();
try {
  execFileSync(process.execPath, [TRUEUP, 'types', '--out', BUILT_IN_KINDS], { env: sandbox.env });
} finally {
  await sandbox.down();
}
for (const file of readdirSync(BUILT_IN_KINDS).map((name) => join(BUILT_IN_KINDS, name)))
  writeFileSync(file, structureOf(readFileSync(file, 'utf8')));
