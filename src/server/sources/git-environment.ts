// All that git is told when it fetches for a tenant. It has none of the server's own settings, logins or keys.

import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { TrueupError } from '../../base/errors.ts';
import type { Environment } from '../../base/programs.ts';
import type { RemoteOptions } from './remote.ts';

const PASSED_ON =
  /^(PATH|TRUEUP_GIT|(https?|all|no)_proxy|(HTTPS?|ALL|NO)_PROXY|SSL_CERT_(FILE|DIR)|GIT_SSL_CA(INFO|PATH))$/;

/** Git hands it to a shell. ssh itself would find the server's home, whatever HOME says. */
const SSH_COMMAND = [
  'ssh -F /dev/null',
  'BatchMode=yes',
  'ConnectTimeout=30',
  'IdentitiesOnly=yes',
  'IdentityAgent=none',
  'PreferredAuthentications=publickey',
  'StrictHostKeyChecking=yes',
  'GlobalKnownHostsFile=/dev/null',
  String.raw`"IdentityFile=\"$HOME/identity\""`,
  String.raw`"UserKnownHostsFile=\"$HOME/known_hosts\""`,
].join(' -o ');

/** Writes the files that the variables name into the remote's folder. */
export async function gitEnvironment(
  server: URL,
  { credentials, folder, variables, limits }: RemoteOptions,
): Promise<Environment> {
  const { authorization, identity, knownHosts, ca } = credentials;
  if (server.protocol === 'ssh:' && !(identity && knownHosts))
    throw new TrueupError({
      code: 'InvalidCredentials',
      message: 'a repository that is reached by SSH needs a Secret with identity and known_hosts',
      hint: 'name it in source.secretRef; `ssh-keyscan HOST` prints known_hosts',
    });
  for (const [name, text] of Object.entries({ identity, known_hosts: knownHosts, 'ca.crt': ca }))
    if (text) await writeFile(join(folder, name), `${text}\n`, { mode: 0o600 });

  // Git cannot be told to follow only the redirects that stay on the host.
  const settings = [['http.followRedirects', 'false']];
  if (authorization) settings.push(['http.extraHeader', `Authorization: ${authorization}`]);
  return {
    ...Object.fromEntries(Object.entries(variables).filter(([name]) => PASSED_ON.test(name))),
    HOME: folder,
    LC_ALL: 'C',
    GIT_CONFIG_NOSYSTEM: '1',
    GIT_ATTR_NOSYSTEM: '1',
    GIT_ALLOW_PROTOCOL: server.protocol.slice(0, -1),
    // A small pack can describe an object of any size.
    GIT_ALLOC_LIMIT: String(Math.max(limits.treeBytes, 2 ** 26)),
    GIT_SSH_COMMAND: SSH_COMMAND,
    GIT_SSH_VARIANT: 'ssh',
    GIT_SSL_CAINFO: ca ? join(folder, 'ca.crt') : variables.GIT_SSL_CAINFO || variables.SSL_CERT_FILE || undefined,
    GIT_CONFIG_COUNT: String(settings.length),
    ...Object.fromEntries(
      settings.flatMap(([key, value], index) => [
        [`GIT_CONFIG_KEY_${index}`, key],
        [`GIT_CONFIG_VALUE_${index}`, value],
      ]),
    ),
  };
}
