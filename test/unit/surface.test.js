// What programs and scripts rely on. `npx vitest run surface --update` rewrites the snapshots; only add to them.

import { readFileSync, symlinkSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { Command } from 'commander';
import { describe, expect, test } from 'vitest';
import { findTool, ROOT, TRUEUP } from '../../scripts/support/tools.js';
import { runTrueup } from '../support/command.js';
import { allCommands, commandIn } from '../support/commands.js';
import { declarationsOf } from '../support/declarations.js';
import { run, scratchFolder } from '../support/process.js';

const doc = (name) => readFileSync(join(ROOT, 'docs/reference', name), 'utf8');

describe.for(['index', 'state', 'controller', 'testing'])('the entry %s', (entry) => {
  const { exported, reached } = declarationsOf(join(ROOT, 'dist/types', `${entry}.d.ts`));

  test('is as in its snapshot', async () => {
    const text = (some) => some.map(({ code }) => `${code}\n`).join('\n');
    await expect(`${text(exported)}\n// Mentioned by those, and not exported.\n\n${text(reached)}`).toMatchFileSnapshot(
      `../snapshots/${entry}.txt`,
    );
  });

  test('documents every export, in its types and in the manual', () => {
    const undocumented = exported.filter(
      ({ name, comment }) =>
        !comment ||
        !new RegExp(`\`${name}[\`(<]`).test(doc(['index', 'state'].includes(entry) ? 'library.md' : 'operator-api.md')),
    );
    expect(undocumented.map(({ name }) => name)).toEqual([]);
  });

  test('has at run time just what it declares', async () => {
    const values = exported.filter(({ code }) => /^(function|class (\w*Error))/.test(code)).map(({ name }) => name);
    expect(Object.keys(await import(join(ROOT, 'dist', `${entry}.js`))).sort()).toEqual(values);
  });
});

describe('the command line', () => {
  test('has the help of its snapshot', async () => {
    const pages = [];
    for (const name of ['', ...allCommands().keys()]) {
      const { stdout } = await runTrueup([...name.split(' ').filter(Boolean), '--help'], { env: {} });
      expect(stdout).toMatch(new RegExp(`^Examples:\n  trueup ${name}`, 'm'));
      pages.push(stdout);
    }
    await expect(pages.join(`\n${'='.repeat(80)}\n\n`)).toMatchFileSnapshot('../snapshots/help.txt');
  });

  test('has the flags of its snapshot, hidden ones too', async () => {
    const lines = [...allCommands()].map(
      ([name, { options }]) =>
        `${name}: ${options
          .map(({ flags }) => flags)
          .sort()
          .join('; ')}\n`,
    );
    await expect(lines.join('')).toMatchFileSnapshot('../snapshots/flags.txt');
  });

  test('spells each flag in one way', () => {
    const options = [...allCommands().values()].flatMap((definition) => definition.options);
    const spellings = new Set(options.map(({ long, flags }) => `${long} ${flags}`));
    // A server has many tenants, so it is told whose code to allow.
    spellings.delete('--allow-code --allow-code <namespaces>');
    // Types are many files.
    spellings.delete('--out --out <folder>');
    expect(
      [...spellings].filter((one) =>
        [...spellings].some((other) => other !== one && other.split(' ')[0] === one.split(' ')[0]),
      ),
    ).toEqual([]);
  });

  test.for([...allCommands().values()].flatMap(({ examples, handler }) => (handler ? examples : [])))(
    'accepts its example %s',
    (example) => {
      const words = example.split(' > ')[0].match(/"[^"]*"|\S+/g);
      const name = commandIn(words);
      const { usage, options } = allCommands().get(name);
      const command = new Command().exitOverride().command(usage);
      for (const option of options) command.addOption(option);
      expect(() => command.parse(words.slice(name.split(' ').length), { from: 'user' })).not.toThrow();
    },
  );
});

describe('completion', () => {
  const LINES = [
    ['trueup roll', 'rollback'],
    ['trueup state mo', 'move'],
    ['trueup apply --revert', '--revert-edits'],
    ['trueup diff -o mar', 'markdown'],
    ['trueup apply -e prod --cluster eu', 'eu-1'],
    ['trueup state move x --to ar', 'arn:aws:eks'],
  ];
  const SHELLS = {
    bash: (line) =>
      `source <(trueup completion bash); COMP_LINE='${line}' COMP_POINT=${line.length} _trueup; echo "\${COMPREPLY[@]}"`,
    fish: (line) => `trueup completion fish | source; complete -C '${line}' | cut -f 1`,
    // Its completion needs a terminal, so the function that would show the candidates prints them.
    zsh: (
      line,
    ) => `compdef() {}; _describe() { print -r -- "\${\${candidates[1]%%(#b)([^\\\\]):*}//\\\\}$match[1]" }; setopt extendedglob
      source <(trueup completion zsh); words=(${line}); CURRENT=$#words; _trueup`,
  };

  test.for(Object.keys(SHELLS))('works in %s', async (shell, context) => {
    const program = findTool(shell);
    context.skip(!program && !process.env.CI, `${shell} is not installed`);
    const { folder, write } = scratchFolder(context);
    const environments = { prod: { clusters: { 'eu-1': {}, 'us-1': {} } } };
    write({
      'trueup.yaml': { apiVersion: 'trueup.dev/v1', kind: 'Project', name: 'app', components: {}, environments },
      config: { contexts: [{ name: 'arn:aws:eks', context: {} }] },
    });
    symlinkSync(TRUEUP, join(folder, 'trueup'));
    const env = {
      HOME: folder,
      KUBECONFIG: 'config',
      PATH: [folder, dirname(process.execPath), process.env.PATH].join(delimiter),
    };
    for (const [line, completed] of LINES)
      expect((await run(program, ['-c', SHELLS[shell](line)], { cwd: folder, env })).all.trim(), line).toBe(completed);
  });
});
