import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { findPrograms } from '../../src/sandbox/install.ts';

/** For kubectl, Helm and tsc, which end before their garbage matters, and find no idle core for a second thread. */
export const LEAN_TOOL_ENV = { GOGC: '1000', GOMAXPROCS: '1' };

const SERVER_ENV = 'GOGC=400 GOMAXPROCS=1 GODEBUG=gcshrinkstackoff=1';
const FLAGS = {
  etcd: ['--unsafe-no-fsync'],
  'kube-apiserver': [
    // Tests get their 429s from the relay.
    '--enable-priority-and-fairness=false',
    '--max-requests-inflight=0',
    '--max-mutating-requests-inflight=0',
    '--etcd-count-metric-poll-period=0',
    '--etcd-db-metric-poll-interval=0',
  ],
  'kube-controller-manager': [],
};

const command = (...words) => `${words.map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(' ')} "$@"`;

/**
 * Fills `folder` with scripts that start the real servers, for KUBEBUILDER_ASSETS. They spend memory to save CPU, keep
 * no idle thread spinning, and leave out work that no test looks at.
 */
export async function writeLeanPrograms(folder) {
  const programs = await findPrograms({ env: process.env, version: process.env.TRUEUP_KUBERNETES, log: console.error });
  const makeCertificate = command(process.execPath, join(import.meta.dirname, 'serving-certificate.js'));
  mkdirSync(folder, { recursive: true });
  for (const [name, flags] of Object.entries(FLAGS)) {
    const lines = [
      '#!/bin/sh',
      ...(name === 'kube-apiserver' ? [makeCertificate] : []),
      `${SERVER_ENV} exec ${command(programs[name], ...flags)}`,
    ];
    writeFileSync(join(folder, name), `${lines.join('\n')}\n`, { mode: 0o755 });
  }
}
