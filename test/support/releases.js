// Builds an earlier release of trueup from this repository's history.

import { spawnSync } from 'node:child_process';
import { mkdtempSync, realpathSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll } from 'vitest';
import { ROOT } from '../../scripts/support/tools.js';
import { ok } from './fixture.js';
import { run } from './process.js';

/** False in a shallow clone, in a tarball, and without git. */
export const isInHistory = (commit) => spawnSync('git', ['cat-file', '-e', commit], { cwd: ROOT }).status === 0;

/**
 * Builds the commit with its own build script and this checkout's packages, before the tests of the enclosing suite.
 * The result's `command` is the path of the built command.
 */
export function buildRelease(commit) {
  const build = {};
  let folder;
  beforeAll(async () => {
    folder = realpathSync(mkdtempSync(join(tmpdir(), 'trueup-release-')));
    const archive = join(folder, 'release.tar');
    ok(await run('git', ['archive', '--output', archive, commit], { cwd: ROOT }));
    ok(await run('tar', ['-xf', archive], { cwd: folder }));
    symlinkSync(join(ROOT, 'node_modules'), join(folder, 'node_modules'));
    ok(await run(process.execPath, ['scripts/bundle.js'], { cwd: folder }));
    build.command = join(folder, 'dist', 'cli', 'trueup.cjs');
  });
  afterAll(() => folder && rmSync(folder, { recursive: true, force: true }));
  return build;
}
