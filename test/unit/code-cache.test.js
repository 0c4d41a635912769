import { chmodSync, readdirSync, readFileSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { TRUEUP } from '../../scripts/support/tools.js';
import { secret } from '../support/objects.js';
import { asText, run, scratchFolder } from '../support/process.js';

test('the code cache is private, holds no value, and may be damaged or missing', async (context) => {
  const { folder } = scratchFolder(context);
  const render = async (XDG_CACHE_HOME = folder) => {
    const input = asText(secret('login', { password: 'correct-horse' }));
    const { code, stdout, stderr } = await run(process.execPath, [TRUEUP, 'render', '-f', '-'], {
      env: { XDG_CACHE_HOME },
      input,
    });
    return { code, stdout, stderr };
  };
  const stored = () =>
    Object.fromEntries(
      readdirSync(folder, { recursive: true })
        .filter((name) => name.endsWith('.cjs'))
        .map((name) => [join(folder, name), statSync(join(folder, name)).ino]),
    );

  const expected = await render('/dev/null');
  expect(expected).toMatchObject({ code: 0, stdout: expect.stringContaining('kind: Secret') });
  expect(await render()).toEqual(expected);
  const first = stored();
  const [flipped, cut, shared, ...intact] = Object.keys(first).sort((a, b) => statSync(b).size - statSync(a).size);
  expect(statSync(join(folder, 'trueup')).mode & 0o777).toBe(0o700);
  for (const file of Object.keys(first))
    for (const value of ['correct-horse', btoa('correct-horse')])
      expect(readFileSync(file).includes(value)).toBe(false);

  const bytes = readFileSync(flipped);
  writeFileSync(flipped, bytes.fill(7, bytes.length >> 1, (bytes.length >> 1) + 64));
  truncateSync(cut, 2);
  chmodSync(shared, 0o666);
  writeFileSync(join(dirname(cut), 'of-another-release.cjs'), '');
  expect(await render()).toEqual(expected);
  const second = stored();
  expect(Object.keys(second).sort()).toEqual(Object.keys(first).sort());
  expect([statSync(cut).size > 2, statSync(shared).mode & 0o777]).toEqual([true, 0o600]);
  expect(readFileSync(flipped).equals(bytes)).toBe(false);
  expect(intact.map((file) => second[file])).toEqual(intact.map((file) => first[file]));
});
