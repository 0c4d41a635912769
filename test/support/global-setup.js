import { startSandbox } from '../../scripts/support/sandbox.js';
import { findTool } from '../../scripts/support/tools.js';

/** One control plane for the tests that disturb nothing outside their own namespace. */
export default async function setup({ provide }) {
  const { down, folder, kubeconfig, port, env } = await startSandbox();
  provide('sandbox', { folder, kubeconfig, port, env });
  provide('tools', Object.fromEntries(['kubectl', 'helm'].map((name) => [name, findTool(name)])));
  return down;
}
