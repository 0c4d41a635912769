import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { inject } from 'vitest';

/** Makes a key that the fixture's trueup will find, and returns a function that encrypts a Secret's text to it. */
export function encrypter(t, keys = '^(data|stringData)$') {
  const { sops, 'age-keygen': keygen } = inject('tools');
  const output = (program, ...args) => execFileSync(program, args, { env: t.env, encoding: 'utf8', stdio: 'pipe' });
  t.env.SOPS_AGE_KEY_FILE = join(t.folder, '.key');
  output(keygen, '-o', t.env.SOPS_AGE_KEY_FILE);
  const recipient = output(keygen, '-y', t.env.SOPS_AGE_KEY_FILE).trim();
  return (text, type) =>
    output(
      sops,
      '--encrypt',
      '--age',
      recipient,
      '--encrypted-regex',
      keys,
      join(t.write({ [`.plain.${type}`]: text }), `.plain.${type}`),
    );
}
