import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { findPrograms } from '../../src/sandbox/install.ts';

/** For kubectl and Helm, which end before their garbage matters. */
export const LEAN_TOOL_ENV = { GOGC: '1000' };

/**
 * Fills `folder` with scripts that start the real servers, for KUBEBUILDER_ASSETS. They spend memory to save CPU, keep
 * no idle thread spinning, and etcd does not wait for the disk. What the servers answer is the same.
 */
export async function writeLeanPrograms(folder) {
  const programs = await findPrograms({ env: process.env, version: process.env.TRUEUP_KUBERNETES, log: console.error });
  const flags = { etcd: '--unsafe-no-fsync', 'kube-apiserver': '', 'kube-controller-manager': '' };
  mkdirSync(folder, { recursive: true });
  for (const [name, flag] of Object.entries(flags)) {
    const program = `'${programs[name].replaceAll("'", "'\\''")}'`;
    writeFileSync(join(folder, name), `#!/bin/sh\nGOGC=400 GOMAXPROCS=1 exec ${program} "$@" ${flag}\n`, {
      mode: 0o755,
    });
  }
}
