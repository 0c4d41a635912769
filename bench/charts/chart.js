// A chart in a folder, and the commands that each tool has for it.

import { execFile } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { promisify } from 'node:util';
import { load, loadAll } from 'js-yaml';
import { findTool, TRUEUP } from '../../scripts/support/tools.js';
import { describeChart } from './compare.js';

export const HELM = process.env.HELM || process.env.TRUEUP_HELM || findTool('helm');

export const output = async ([program, ...args], env) =>
  (await promisify(execFile)(program, args, { env, maxBuffer: Infinity })).stdout;

export function openChart(folder, name, { release = name, namespace = release } = {}) {
  const path = resolve(folder, name);
  const base = existsSync(`${path}.values.yaml`) ? ['--values', `${path}.values.yaml`] : [];
  const changed = [...base, '--values', `${path}.upgrade.yaml`];
  const helm = (verb, ...args) => [HELM, verb, release, ...args, '-n', namespace];
  const trueup = (verb, ...args) => [process.execPath, TRUEUP, verb, '-a', release, '-n', namespace, '-y', ...args];
  const apply = (values) => trueup('apply', '-f', path, ...values, '--create-namespace');
  return {
    version: load(readFileSync(resolve(path, 'Chart.yaml'), 'utf8')).version,
    helm: {
      install: helm('install', path, ...base, '--create-namespace'),
      repeat: helm('upgrade', path, ...base),
      upgrade: helm('upgrade', path, ...changed),
      rollback: helm('rollback'),
      delete: helm('uninstall'),
      list: [HELM, 'list', '--short', '-n', namespace],
    },
    trueup: { install: apply(base), upgrade: apply(changed), rollback: trueup('rollback'), delete: trueup('delete') },

    async describe(cluster) {
      const [{ gitVersion }] = await cluster.get(['/version']);
      const render = async (values) => {
        const command = helm('template', path, ...values, '--skip-tests', `--kube-version=${gitVersion}`);
        // With `json`, a repeated key is no error, as for Helm.
        return loadAll(await output(command, cluster.env), { json: true }).filter((object) => object?.kind);
      };
      const twice = (values) => Promise.all([render(values), render(values)]);
      return describeChart([await twice(base), await twice(changed)]);
    },
  };
}
