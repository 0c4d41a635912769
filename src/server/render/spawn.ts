// Starts a renderer: with a folder of its own, next to no environment, limits on its memory, and a shell that ends it.

import { spawn, type ChildProcess } from 'node:child_process';
import { mkdtempSync, realpathSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { delimiter, join, resolve } from 'node:path';
import { distFile } from '../../base/package.ts';
import { pathFolders, type Environment } from '../../base/programs.ts';
import { RENDER_LIMITS } from './limits.ts';

const PROGRAMS = /^TRUEUP_(HELM|KUSTOMIZE|JSONNET|SOPS)$/;
const FOR_DOWNLOADS = /^((https?|all|no)_proxy|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS)$/i;

/** Later releases of Node map this much for compiled code as they start. The kernel counts it, although it is unused. */
const CODE_RANGE_MEBIBYTES = 512;
/** macOS counts every reserved address, of which Node has far more. */
const LIMIT_MEMORY =
  process.platform === 'linux' ? `ulimit -d ${(RENDER_LIMITS.processMebibytes + CODE_RANGE_MEBIBYTES) * 1024}` : '';

/**
 * A renderer that is stuck in a loop cannot notice that the server has gone. So a shell waits for the end of its standard
 * input, which comes however the server ends, and then kills the renderer and its whole process group. The programs that
 * the renderer starts inherit the limits. Descriptor 3 is the channel, which must close when the renderer dies.
 */
const SUPERVISOR = `
ulimit -c 0
${LIMIT_MEMORY}
"$@" &
exec 3>&-
read -r _
kill -s KILL $!
wait
command -p rm -rf "$HOME"
kill -s KILL 0
`;

/** A small young generation and no optimizing compiler keep a renderer small. Most jobs are too short to gain by either. */
const NODE_OPTIONS = [`--max-old-space-size=${RENDER_LIMITS.heapMebibytes}`, '--max-semi-space-size=1', '--no-opt'];

/** Ending the process's standard input ends it, and all that it has started. */
export function spawnRenderer(variables: Environment): ChildProcess {
  const entry = distFile('renderer', 'main.cjs');
  const home = realpathSync.native(mkdtempSync(join(tmpdir(), 'trueup-render-')));
  const child = spawn('/bin/sh', ['-c', SUPERVISOR, 'trueup-renderer', process.execPath, ...NODE_OPTIONS, entry], {
    cwd: home,
    env: { ...passedOn(variables), HOME: home, TMPDIR: home },
    detached: true,
    stdio: ['pipe', 'ignore', 'pipe', 'ipc'],
    serialization: 'advanced',
  });
  // A program may have written there between the shell's last two steps.
  const clean = (): void => void rm(home, { recursive: true, force: true }).catch(() => {});
  return child.once('exit', clean).once('error', () => child.pid === undefined && clean());
}

/** The renderer has another working folder, so relative paths are resolved. */
function passedOn(variables: Environment): Environment {
  const kept = Object.entries(variables).flatMap(([name, value = '']): [string, string][] => {
    if (PROGRAMS.test(name)) return [[name, value.includes('/') ? resolve(value) : value]];
    return FOR_DOWNLOADS.test(name) ? [[name, value]] : [];
  });
  const folders = pathFolders(variables).map((folder) => resolve(folder));
  return { ...Object.fromEntries(kept), ...(folders.length > 0 && { PATH: folders.join(delimiter) }) };
}
