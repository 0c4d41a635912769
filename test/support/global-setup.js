import { startSandbox } from '../../scripts/support/sandbox.js';
import { findTool } from '../../scripts/support/tools.js';

const TOOLS = ['kubectl', 'helm', 'kustomize', 'jsonnet', 'sops', 'age-keygen'];

/** One control plane for the tests that disturb nothing outside their own namespace. */
export default async function setup({ provide }) {
  const { down, folder, kubeconfig, port, env } = await startSandbox();
  provide('sandbox', { folder, kubeconfig, port, env });
  const tools = Object.fromEntries(TOOLS.map((name) => [name, findTool(name)]));
  const missing = TOOLS.filter((name) => !tools[name]);
  if (missing.length > 0 && (process.env.CI || !tools.kubectl)) {
    await down();
    throw new Error(`The tests need ${missing.join(', ')} on PATH.`);
  }
  if (missing.length > 0) console.warn(`Skipping the tests that need ${missing.join(', ')}.`);
  provide('tools', tools);
  return down;
}
