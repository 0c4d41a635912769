// Checks that a commit, or the tag that names it, is signed by one of the user's keys. Git does the checking, with
// `ssh-keygen` or `gpg`, but with none of this machine's settings or keyrings.

import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { TrueupError, type Problem } from '../../base/errors.ts';
import { findIn, pathFolders, runProgram } from '../../base/programs.ts';
import type { KeyFile } from './keys.ts';
import { runGit, type GitContext } from './program.ts';
import { tagOf } from './refs.ts';
import type { FetchedRef, GitStore } from './store.ts';

export interface Signers {
  /** Files of public keys. They are read for each commit, so a key can be added or withdrawn under a running sync. */
  readonly keyFiles: readonly string[];
  /** What must be signed. By default either will do. */
  readonly signed?: 'commit' | 'tag' | 'both' | undefined;
}

type Format = KeyFile['format'];

const FORMATS = {
  ssh: { name: 'SSH', program: 'ssh-keygen', armour: '-----BEGIN SSH SIGNATURE-----' },
  openpgp: { name: 'OpenPGP', program: 'gpg', armour: '-----BEGIN PGP SIGNATURE-----' },
} as const;
const GPG_SETTINGS = 'batch\nno-autostart\nno-auto-key-retrieve\ntrust-model always\n';

export async function verifySignatures(
  store: GitStore,
  fetched: FetchedRef,
  keys: readonly KeyFile[],
  signed: Signers['signed'],
): Promise<void> {
  const home = await mkdtemp(join(dirname(store.folder), 'keys-'));
  try {
    await judge(new Verifier(store, fetched, keys, home), signed, tagOf(fetched.name) !== undefined);
  } finally {
    await rm(home, { recursive: true, force: true });
  }
}

async function judge(verifier: Verifier, signed: Signers['signed'], isTag: boolean): Promise<void> {
  const wanted = signed === 'tag' || signed === 'commit' ? [signed] : (['tag', 'commit'] as const);
  const problems: Problem[] = [];
  for (const kind of wanted) {
    if (kind === 'tag' && !signed && !isTag) continue;
    const message = await (kind === 'tag' ? verifier.faultOfTag() : verifier.faultOfCommit());
    if (message) problems.push({ code: 'UntrustedCommit', message });
    else if (!signed) return;
  }
  if (problems.length > 0) throw new TrueupError(problems);
}

/** Each fault is a sentence, or undefined for a good signature. */
class Verifier {
  readonly #context: GitContext;
  readonly #keys: readonly KeyFile[];
  readonly #store: GitStore;
  readonly #fetched: FetchedRef;
  readonly #home: string;

  constructor(store: GitStore, fetched: FetchedRef, keys: readonly KeyFile[], home: string) {
    this.#home = home;
    const { PATH, TRUEUP_GIT, TMPDIR, TZ } = store.context.env;
    const isolated = { HOME: this.#home, GNUPGHOME: this.#home, GIT_CONFIG_NOSYSTEM: '1', LC_ALL: 'C' };
    this.#context = { ...store.context, env: { PATH, TRUEUP_GIT, TMPDIR, TZ, ...isolated } };
    this.#store = store;
    this.#keys = keys;
    this.#fetched = fetched;
  }

  async faultOfCommit(): Promise<string | undefined> {
    const [{ git }, commit] = [this.#store, this.#fetched.commit.id];
    const [headers = ''] = (await git('cat-file', 'commit', commit)).split('\n\n', 1);
    const fault = await this.#faultOf('verify-commit', commit, /^gpgsig(?:-sha256)? (.*)/m.exec(headers)?.[1]);
    return fault && `the commit ${commit} ${fault}`;
  }

  async faultOfTag(): Promise<string | undefined> {
    const [{ git }, { id }, tag] = [this.#store, this.#fetched, tagOf(this.#fetched.name)];
    if (tag === undefined) return 'a signed tag is required, and the ref is not a tag';
    const isAnnotated = (await git('cat-file', '-t', id)).trim() === 'tag';
    const text = isAnnotated ? await git('cat-file', 'tag', id) : '';
    const fault = await this.#faultOf('verify-tag', id, text.match(/^-----BEGIN .*/gm)?.at(-1));
    if (fault) return `the tag ${tag} ${fault}`;
    // Anybody who may push can store an old signed tag under a newer version's name.
    const signedAs = /^tag (.*)/m.exec(text)?.[1];
    return signedAs === tag ? undefined : `the tag ${tag} was signed under another name, ${signedAs}`;
  }

  async #faultOf(command: string, object: string, armour: string | undefined): Promise<string | undefined> {
    if (armour === undefined) return 'is not signed';
    const format = (['ssh', 'openpgp'] as const).find((one) => FORMATS[one].armour === armour);
    if (!format) return 'has a signature that is neither SSH nor OpenPGP';
    if (!this.#keys.some((key) => key.format === format))
      return `is signed with ${FORMATS[format].name}, and none of the trusted keys is of that kind`;
    await this.#install(format);
    const settings = [`gpg.ssh.allowedSignersFile=${join(this.#home, 'signers')}`, 'gpg.minTrustLevel=undefined'];
    const { succeeded, stderr } = await runGit(this.#context, [
      ...settings.flatMap((setting) => ['-c', setting]),
      `--git-dir=${this.#store.folder}`,
      command,
      '--raw',
      object,
    ]);
    const isGood = /^(\[GNUPG:\] GOODSIG |Good "git" signature for )/m.test(stderr);
    return succeeded && isGood ? undefined : describeFailure(stderr);
  }

  async #install(format: Format): Promise<void> {
    const { env, signal } = this.#context;
    const { name, program } = FORMATS[format];
    if (!findIn(pathFolders(env), program))
      throw new TrueupError({
        code: 'ProgramNotFound',
        message: `checking an ${name} signature needs the program ${program}, which is not on the PATH`,
      });
    const keys = this.#keys.filter((key) => key.format === format);
    if (format === 'ssh') return writeFile(join(this.#home, 'signers'), keys.map(({ text }) => text).join(''));
    await writeFile(join(this.#home, 'gpg.conf'), GPG_SETTINGS);
    for (const { file, text, bytes } of keys) {
      const { succeeded, stderr } = await runProgram(program, ['--quiet', '--import'], {
        env,
        signal,
        input: text ?? bytes,
      });
      if (!succeeded) throw new TrueupError({ code: 'InvalidKeys', file, message: `cannot be imported: ${stderr}` });
    }
  }
}

function describeFailure(output: string): string {
  const [, status, id] = /^\[GNUPG:\] (NO_PUBKEY|EXPKEYSIG|REVKEYSIG) (\w+)/m.exec(output) ?? [];
  const key = id ?? /^Good "git" signature with \S+ key (\S+)/m.exec(output)?.[1];
  if (!key)
    return `has a signature that does not verify: ${output.replace(/^\[GNUPG:\] (NEWSIG|KEY_CONSIDERED).*\n/gm, '')}`;
  const hasExpired = status === 'EXPKEYSIG' || output.includes('key has expired');
  const why = status === 'REVKEYSIG' ? 'has been revoked' : hasExpired ? 'has expired' : 'is not a trusted one';
  return `is signed by the key ${key}, which ${why}`;
}
