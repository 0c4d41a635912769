// A reader of the manual: a folder with the files that its examples name, and a shell to type them into.

import {
  cpSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { afterAll, beforeAll, expect, inject } from 'vitest';
import { isolatedEnv } from '../../scripts/support/sandbox.js';
import { CACHE_HOME, ROOT, TRUEUP } from '../../scripts/support/tools.js';
import { runTrueup } from './command.js';
import { ok } from './fixture.js';
import { asText, eventually, run } from './process.js';
import { startService } from './service.js';

const SERVICE = /^trueup (sync|server|controller|hub|state watch)(?! (render|join|leave))/;

export const PAGES = [
  'README.md',
  ...readdirSync(join(ROOT, 'docs'), { recursive: true })
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`)
    .sort(),
];

export function blocksOf(page, language) {
  const text = readFileSync(join(ROOT, page), 'utf8');
  return [...text.matchAll(/^```(\w*)\n([^]*?)^```/gm)]
    .filter(([, written]) => written === language)
    .map(([, , code]) => code);
}

export function ownReader() {
  const r = { standIns: new Map([[' --listen :8080', '']]), tried: new Set() };

  /** Counts that one block as tried. */
  r.example = (page, language, index = 0) => {
    r.tried.add(`${page} ${language} ${index}`);
    return blocksOf(page, language)[index];
  };
  /** For a caller that uses every block. */
  r.examples = (page, language) => blocksOf(page, language).map((_, index) => r.example(page, language, index));

  r.write = (files) => {
    for (const [name, content] of Object.entries(files)) {
      mkdirSync(dirname(join(r.folder, name)), { recursive: true });
      writeFileSync(join(r.folder, name), asText(content));
    }
  };
  r.real = (text) => [...r.standIns].reduce((result, [written, real]) => result.replaceAll(written, real), text);
  r.shell = (line, options) =>
    run('bash', ['-o', 'pipefail', '-c', r.real(line)], {
      cwd: r.folder,
      ...options,
      env: { ...r.env, ...options?.env },
    });
  /** Quicker than the shell, for a line that is not from the manual. */
  r.trueup = (line) => runTrueup(line.split(' '), { cwd: r.folder, env: r.env });
  r.must = async (line, input) => ok(await r.shell(line, { input: input && `---\n${asText(input)}` }));
  r.start = (context, line) => startService(context, { trueup: (words) => r.shell(`exec ${words.join(' ')}`) }, [line]);

  /** Each line must succeed, and each service become ready. One that ends in & runs on until the block is over. */
  r.follow = async (context, block) => {
    const background = [];
    for (const written of block.replace(/\|\n/g, '|').trim().split('\n')) {
      const line = written.replace(/ +#.*| &$/, '');
      if (/^(npm|docker) /.test(line)) continue;
      if (SERVICE.test(line)) {
        const service = await r.start(context, line);
        await service.ready();
        if (written.endsWith('&')) background.push(service);
        else await service.stop();
      } else if (line.startsWith('trueup ui')) {
        const running = r.shell(`exec ${line}`, { env: { BROWSER: 'true' } });
        await eventually(() => running.output().includes('#token=') || running.child.exitCode !== null);
        running.child.kill('SIGTERM');
        ok(await running);
      } else {
        const { code, all } = await r.shell(line);
        expect(/^trueup (history )?diff/.test(line) ? [0, 1] : [0], `${line}\n${all}`).toContain(code);
      }
    }
    for (const service of background) await service.stop();
  };

  r.followPage = async (context, page) => {
    for (const block of r.examples(page, 'sh')) await r.follow(context, block);
  };

  beforeAll(() => {
    r.folder = realpathSync(mkdtempSync(join(tmpdir(), 'trueup-manual-')));
    const [bin, sandbox] = ['bin', 'sandbox'].map((name) => join(r.folder, name));
    mkdirSync(bin);
    mkdirSync(join(r.folder, 'node_modules'));
    symlinkSync(TRUEUP, join(bin, 'trueup'));
    for (const tool of ['kubectl', 'helm']) symlinkSync(inject('tools')[tool], join(bin, tool));
    symlinkSync(ROOT, join(r.folder, 'node_modules/trueup'));
    for (const [from, to] of [
      ['examples', 'examples'],
      ['examples/yaml', 'manifests'],
      ['examples/operator', '.'],
    ])
      cpSync(join(ROOT, from), join(r.folder, to), { recursive: true });
    r.env = {
      ...isolatedEnv(r.folder, join(sandbox, 'kubeconfig.yaml')),
      TRUEUP_SANDBOX_DIR: sandbox,
      XDG_CACHE_HOME: CACHE_HOME,
      PATH: [bin, dirname(process.execPath), process.env.PATH].join(delimiter),
    };
  });
  afterAll(async () => {
    await r.shell('trueup sandbox down');
    rmSync(r.folder, { recursive: true, force: true });
  });
  return r;
}
