// A git repository as a source.

import { hash } from 'node:crypto';
import { join } from 'node:path';
import { getOrSet } from '../../base/collections.ts';
import { problemsOf, TrueupError } from '../../base/errors.ts';
import { mapAt } from '../../objects/data/values.ts';
import { bytesIn } from '../../objects/redact.ts';
import {
  hasPassword,
  loadGitMirror,
  parseKeyFile,
  serverOf,
  type KeyFile,
  type MirroredRef,
} from '../../sources/index.ts';
import { LOGIN_HINT, loginInUrl } from './credentials.ts';
import { gitEnvironment } from './git-environment.ts';
import type { FetchedVersion, RemoteOptions, SourceRemote } from './remote.ts';
import type { SourceLocator } from './types.ts';

const REDIRECT_HINT = 'redirects are not followed, so give the URL that it leads to, which may end in .git';
/** Git would next ask a person for a login, and complains that it cannot. */
const UNAUTHORIZED = /fatal: (could not read Username|Authentication failed)/;
const LOGIN_REFUSED = { pattern: UNAUTHORIZED, cause: 'the host refuses the login', hint: LOGIN_HINT };
const LOGIN_MISSING = {
  pattern: UNAUTHORIZED,
  cause: 'the host asks for a login',
  hint: 'check the URL, or put credentials in a Secret, and name the Secret in source.secretRef',
};
/** ssh's own words are for somebody at a terminal, and name the server's files. The first that matches counts. */
const SSH_REFUSALS = [
  {
    pattern: /Host key verification failed/,
    cause: "the host's key is not the one in the Secret's known_hosts",
    hint: 'find out why it is missing or has changed; `ssh-keyscan -p PORT HOST` prints the present one',
  },
  {
    pattern: /Load key "/,
    cause: "the Secret's identity is not a private key",
    hint: 'store the file that does not end in .pub',
  },
  {
    pattern: /Permission denied \(publickey/,
    cause: "the host does not accept the Secret's identity",
    hint: 'add its public key there; it must have no passphrase',
  },
];

export function gitServerOf(url: string): URL {
  if (hasPassword(url)) throw loginInUrl();
  const server = serverOf(url);
  if (server) return server;
  const message = "a repository's URL must be https://HOST/PATH, ssh://HOST/PATH or USER@HOST:PATH, with no query";
  throw new TrueupError({ code: 'InvalidSource', message });
}

export async function openGit(options: RemoteOptions): Promise<SourceRemote> {
  const { url, folder, limits, signal, inUse } = options;
  const [{ GitMirror }, env] = await Promise.all([loadGitMirror(), gitEnvironment(gitServerOf(url), options)]);
  const mirror = new GitMirror({ env, signal, limits }, { url, name: url }, join(folder, 'git'), inUse);
  const versions = new WeakMap<MirroredRef, FetchedVersion>();
  const known = (ref: MirroredRef): FetchedVersion => {
    const version = versions.get(ref) ?? versionOf(ref);
    versions.set(ref, version);
    return version;
  };
  return {
    async fetch(refs, expectsNews) {
      const outcomes = await mirror
        .update(refs, expectsNews)
        .catch((error: unknown) =>
          Promise.reject(explained(error, url, options.credentials.authorization !== undefined)),
        );
      return new Map([...outcomes].map(([ref, one]) => [ref, one instanceof Error ? one : known(one)]));
    },
    tidy: () => mirror.tidy(),
  };
}

function explained(error: unknown, url: string, hasLogin: boolean): unknown {
  if (!(error instanceof TrueupError)) return error;
  const refusals = [hasLogin ? LOGIN_REFUSED : LOGIN_MISSING, ...SSH_REFUSALS];
  return new TrueupError(
    error.problems.map((problem) => {
      const refusal = refusals.find(({ pattern }) => pattern.test(problem.message));
      if (refusal) return { ...problem, message: `cannot fetch ${url}: ${refusal.cause}`, hint: refusal.hint };
      return /returned error: 30\d/.test(problem.message) ? { ...problem, hint: REDIRECT_HINT } : problem;
    }),
  );
}

function versionOf(ref: MirroredRef): FetchedVersion {
  const { commit } = ref;
  /** By the keys and what they must have signed. */
  const verdicts = new Map<string, Promise<void>>();
  return {
    version: commit.id,
    content: commit.id,
    commit,
    write: (place) => ref.write(place),
    touches: async (version, paths) => paths.some(await ref.changesSince(version)),
    async verify({ source, signers }) {
      const { verify } = source.git ?? {};
      if (!verify) return;
      const key = hash('sha256', JSON.stringify([verify.signed, signers?.data]), 'hex');
      await getOrSet(verdicts, key, () =>
        ref.verify(keysIn(signers), verify.signed).catch((error: unknown) => {
          if (problemsOf(error)[0]?.code !== 'UntrustedCommit') verdicts.delete(key);
          throw error;
        }),
      );
    },
  };
}

function keysIn(secret: SourceLocator['signers']): KeyFile[] {
  const keys = Object.keys(mapAt(secret, 'data')).map((key) =>
    parseKeyFile(bytesIn(secret, key) ?? Buffer.alloc(0), key),
  );
  if (keys.length > 0) return keys;
  throw new TrueupError({ code: 'InvalidKeys', message: 'the Secret that git.verify names holds no key' });
}
