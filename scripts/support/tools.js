// The programs that the tests and the benchmark run beside trueup.

import { spawnSync } from 'node:child_process';
import { existsSync, readdirSync, rmSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
export const TRUEUP = join(ROOT, 'dist', 'cli', 'trueup.cjs');
export const CACHE_HOME = process.env.XDG_CACHE_HOME || join(homedir(), '.cache');

const CACHE = join(CACHE_HOME, 'trueup');
const CONDA_PACKAGES = {
  kubectl: 'kubernetes-client=1.34',
  helm: 'kubernetes-helm',
  kustomize: 'kustomize',
  sops: 'go-sops',
  'age-keygen': 'age',
  gitea: 'gitea=1.25',
  esbuild: 'esbuild',
  actionlint: 'actionlint=1.7',
  shellcheck: 'shellcheck',
};

function findIn(folders, name) {
  return folders
    .filter(Boolean)
    .map((folder) => join(folder, name))
    .find((path) => existsSync(path));
}

/** From conda-forge or beside the sandbox's programs, so that its version is known; else from PATH, if it is there. */
export function findTool(name) {
  const path = process.env.PATH.split(delimiter);
  const installed = () =>
    existsSync(CACHE)
      ? readdirSync(CACHE)
          .filter((prefix) => /^(tool-|kubernetes-1\.34)/.test(prefix))
          .sort()
          .reverse()
          .map((prefix) => join(CACHE, prefix, 'bin'))
      : [];
  const found = findIn(installed(), name);
  const onPath = findIn([process.env.KUBEBUILDER_ASSETS, ...path], name);
  const conda = ['micromamba', 'mamba', 'conda'].map((manager) => findIn(path, manager)).find(Boolean);
  if (found || !conda || !CONDA_PACKAGES[name]) return found ?? onPath;

  console.error(`Installing ${name} from conda-forge`);
  const prefix = join(CACHE, `tool-${name}`);
  rmSync(prefix, { recursive: true, force: true });
  spawnSync(
    conda,
    ['create', '-y', '-q', '-p', prefix, '--override-channels', '-c', 'conda-forge', CONDA_PACKAGES[name]],
    { stdio: ['ignore', 2, 2] },
  );
  return findIn([join(prefix, 'bin')], name) ?? onPath;
}
