import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { startSandbox } from '../../scripts/support/sandbox.js';
import { findTool } from '../../scripts/support/tools.js';
import { authority, certificate } from './certificates.js';
import { LEAN_TOOL_ENV, writeLeanPrograms } from './lean-programs.js';

const TOOLS = [
  'kubectl',
  'helm',
  'kustomize',
  'jsonnet',
  'sops',
  'age-keygen',
  'docker-registry',
  'gitea',
  'esbuild',
  'actionlint',
  'shellcheck',
];

/** Lets the administrator alice log in with `alice.crt` and `alice.key`. */
function clientAuthority(folder) {
  const issuer = authority('clients');
  const alice = certificate({ name: 'alice', organization: 'system:masters', hosts: [], issuer });
  for (const [name, text] of Object.entries({ 'ca.crt': issuer.cert, 'alice.crt': alice.cert, 'alice.key': alice.key }))
    writeFileSync(join(folder, name), text);
  return [`--client-ca-file=${join(folder, 'ca.crt')}`];
}

/** One control plane for all the tests that neither stop it nor break its APIs. */
export default async function setup({ provide }) {
  const programs = mkdtempSync(join(tmpdir(), 'trueup-programs-'));
  await writeLeanPrograms(programs);
  const tools = Object.fromEntries(TOOLS.map((name) => [name, findTool(name)]));
  const missing = TOOLS.filter((name) => !tools[name]);
  if (missing.length > 0 && (process.env.CI || !tools.kubectl))
    throw new Error(`The tests need ${missing.join(', ')} on PATH. With micromamba there, they install most of them.`);
  if (missing.length > 0) console.warn(`Skipping the tests that need ${missing.join(', ')}.`);
  provide('tools', tools);

  const { KUBEBUILDER_ASSETS = '', TRUEUP_KUBERNETES = '' } = process.env;
  provide('originalEnv', { KUBEBUILDER_ASSETS, TRUEUP_KUBERNETES });
  // Every test inherits these. The version has chosen the programs, and as a flag it would pass them over.
  Object.assign(process.env, LEAN_TOOL_ENV, { KUBEBUILDER_ASSETS: programs });
  delete process.env.TRUEUP_KUBERNETES;
  const { down, folder, kubeconfig, port, env } = await startSandbox({ apiServerArgs: clientAuthority });
  provide('sandbox', { folder, kubeconfig, port, env });
  return () => down().finally(() => rmSync(programs, { recursive: true }));
}
