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

function allBlocksOf(page) {
  const text = readFileSync(join(ROOT, page), 'utf8');
  return [...text.matchAll(/^```(\w*)\n([^]*?)^```/gm)].map(([, language, code]) => ({ language, code }));
}

export function blocksOf(page, language) {
  return allBlocksOf(page).flatMap((block) => (block.language === language ? block.code : []));
}

/** Without what differs from run to run: ports, times, durations, hashes and the width of columns. */
function steadyLines(text) {
  return text
    .replace(/(?<=127\.0\.0\.1:)\d+/g, 'PORT')
    .replace(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, 'TIME')
    .replace(/\b\d+(\.\d+)? ?m?s\b/g, 'DURATION')
    .replace(/\b[\da-f]{8,}\b/g, 'HASH')
    .split('\n')
    .map((line) => line.trim().replace(/ +/g, ' '))
    .filter(Boolean);
}

/** Each line of `shown` was printed, in any order, as concurrent writes have none. A `…` stands for any text. */
export function expectShown(shown, printed) {
  const lines = steadyLines(printed);
  const isPrinted = (line) => {
    const parts = line.split('…').map((part) => part.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'));
    return lines.some((candidate) => new RegExp(`^${parts.join('.*')}$`).test(candidate));
  };
  expect(
    steadyLines(shown).filter((line) => !isPrinted(line)),
    `lines that are shown, but not in:\n${printed}`,
  ).toEqual([]);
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

  /**
   * Each line must succeed, unless it ends in `# exits with N`, and each service become ready. One that ends in & runs
   * on until the block is over. Returns what the other lines printed.
   */
  r.follow = async (context, block, options) => {
    const background = [];
    let printed = '';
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
        const { code, all } = await r.shell(line, options);
        const stated = /# exits with (\d)$/.exec(written)?.[1];
        const usual = /^trueup (history )?diff/.test(line) ? [0, 1] : [0];
        expect(stated ? [Number(stated)] : usual, `${line}\n${all}`).toContain(code);
        printed += all;
      }
    }
    for (const service of background) await service.stop();
    return printed;
  };

  r.followPage = async (context, page) => {
    for (const block of r.examples(page, 'sh')) await r.follow(context, block);
  };

  /**
   * Follows a page from top to bottom, in `folder`. A block that opens with a comment such as `# web/app.yaml` is saved
   * as that file, and a `text` block right after an `sh` block must be its output. Lines that match `skip` are not run.
   */
  r.followAndCompare = async (context, page, { folder = '.', env, skip } = {}) => {
    const cwd = join(r.folder, folder);
    mkdirSync(cwd, { recursive: true });
    const counts = {};
    let printed;
    for (const { language, code } of allBlocksOf(page)) {
      const index = (counts[language] = (counts[language] ?? -1) + 1);
      const file = /^(?:#|\/\/) ([\w./-]+\.\w+)\n/.exec(code)?.[1];
      if (language === 'text' && printed !== undefined) expectShown(code, printed);
      printed = undefined;
      if (language === 'sh') {
        const lines = r.example(page, language, index).split('\n');
        const block = lines.filter((line) => !skip?.test(line)).join('\n');
        if (block.trim()) printed = await r.follow(context, block, { cwd, env });
      } else if (file) r.write({ [join(folder, file)]: r.real(r.example(page, language, index)) });
    }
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
