// A terminal for the tutorials that start background jobs and change folder: one bash, into which a page is typed.

import { mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { ROOT } from '../../scripts/support/tools.js';
import { eventually } from './process.js';
import { expectShown } from './reader.js';

/** A reader types such a line again if a service has not caught up yet. */
const LOOKS = /^(trueup (status|list|history)|kubectl .*\bget|grep) /;
const GIT_USER = { NAME: 'You', EMAIL: 'you@example.com' };

const withoutClock = (text) =>
  text.replace(/^\d\d:\d\d:\d\d |milliseconds=\d+/gm, '').replace(/\b\d+m(\d+s)?\b/g, '1s');

/** It has a home and a kubeconfig of its own, in which the context `sandbox` is the reader's cluster eu-1. */
export async function openTerminal(context, r) {
  const HOME = mkdtempSync(join(r.folder, 'home-'));
  const env = { HOME, KUBECONFIG: join(HOME, 'kubeconfig.yaml'), BROWSER: 'true' };
  for (const role of ['AUTHOR', 'COMMITTER'])
    for (const [key, value] of Object.entries(GIT_USER)) env[`GIT_${role}_${key}`] = value;
  const config = JSON.parse(await r.must('kubectl config view --raw --flatten -o json'));
  config.contexts.push({ name: 'sandbox', context: { cluster: 'eu-1', user: 'eu-1' } });
  writeFileSync(env.KUBECONFIG, JSON.stringify({ ...config, 'current-context': 'sandbox' }));

  const shell = r.shell('exec bash 2>&1', { input: null, env });
  const standIns = new Map();
  const real = (text) => [...standIns].reduce((result, pair) => result.replaceAll(...pair), text);
  context.onTestFinished(() => (shell.child.stdin.end('kill $(jobs -p); wait\n'), shell.then(() => {})));

  /** Resolves to the line's exit code, and to a function that gives all that has been printed since. */
  async function type(line) {
    const from = shell.output().length;
    const printed = () => shell.output().slice(from);
    shell.child.stdin.write(`{ ${real(line)}\n} </dev/null; echo "exit code $?"\n`);
    const [, code] = await eventually(() => /exit code (\d+)\n/.exec(printed()));
    return { code: Number(code), printed: () => printed().replace(/exit code \d+\n/g, '') };
  }

  async function typeBlock(block, { shown, exitCode }, instead) {
    // The reader's control planes are running already.
    const lines = block.split('\n').filter((line) => line && !line.startsWith('trueup sandbox '));
    const attempt = async () => {
      let first;
      for (const line of lines) {
        const { code, printed } = await (instead[line]?.() ?? type(line));
        first ??= printed;
        expect(code, `${line}\n${printed()}`).toBe(exitCode);
      }
      if (shown) expectShown(withoutClock(shown), withoutClock(first()));
    };
    if (lines.every((line) => LOOKS.test(line)))
      await expect.poll(() => attempt().then(() => true), { timeout: 60_000, interval: 1000 }).toBe(true);
    else await attempt();
  }

  /**
   * Types a page's `sh` blocks, compares the `text` block after each with its output, and saves each block that opens
   * with a file's name. A line must succeed, unless the prose before its block says that it "exits with N".
   * `instead` maps a line to a function that types it in another way.
   */
  async function follow(page, instead = {}) {
    const blocks = [...readFileSync(join(ROOT, page), 'utf8').matchAll(/([^]*?)^```(\w*)\n([^]*?)^```/gm)];
    const counts = { sh: 0, yaml: 0 };
    for (const [index, [, prose, language]] of blocks.entries()) {
      if (!(language in counts)) continue;
      const code = r.example(page, language, counts[language]++);
      const [, , next, shown] = blocks[index + 1] ?? [];
      // Not in a comment, which zsh would take for arguments.
      const exitCode = Number(/exits\s+with\s+(\d)/.exec(prose)?.[1] ?? 0);
      if (language === 'sh') await typeBlock(code, { shown: next === 'text' && shown, exitCode }, instead);
      else await type(`cat > ${/^# (\S+)\n/.exec(code)[1]} <<'END'\n${code}END`);
    }
  }

  return { type, follow, standIns };
}
