import { spawn } from 'node:child_process';
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { stringifyJson } from '../../src/objects/data/json.ts';

/** Resolves, whatever the exit code, to what the program printed. `.child` and `.output()` serve while it runs. */
export function run(program, args, { input, ...options } = {}) {
  const child = spawn(program, args, options);
  const result = { stdout: '', stderr: '', all: '' };
  for (const name of ['stdout', 'stderr']) {
    child[name].setEncoding('utf8').on('data', (text) => {
      result[name] += text;
      result.all += text;
    });
  }
  child.stdin.on('error', () => {});
  // With null, the caller types later.
  if (input !== null) child.stdin.end(input);
  const done = new Promise((resolve, reject) =>
    child.on('error', reject).on('close', (code) => resolve({ ...result, code })),
  );
  return Object.assign(done, { child, output: () => result.all });
}

/** Polls until `probe` gives something truthy, and returns that. It slows down, as polls cost CPU that others need. */
export async function eventually(probe, patience = 60_000) {
  const start = Date.now();
  const pause = () => Math.min(25 + (Date.now() - start) / 4, 300);
  for (; Date.now() < start + patience; await sleep(pause())) {
    const value = await probe();
    if (value) return value;
  }
  throw new Error(`never came true: ${probe}`);
}

/**
 * Runs a command that waits in vain, with a short `--timeout`. On a busy machine the time may be up before the command
 * has got that far, so it is repeated with twice as long until its errors match every pattern. Returns the last result.
 */
export async function timedOut(start, patterns, seconds = 1) {
  const result = await start(`--timeout ${seconds}s`);
  const hasGotThere = patterns.every((pattern) => pattern.test(result.stderr));
  return hasGotThere || result.code !== 2 || seconds >= 16 ? result : timedOut(start, patterns, seconds * 2);
}

/** Objects, or an array of them, as the text of a file. */
export function asText(content) {
  if (typeof content === 'string' || Buffer.isBuffer(content)) return content;
  return [content]
    .flat()
    .map((object) => `${stringifyJson(object, 2)}\n`)
    .join('---\n');
}

/** A temporary folder that lasts for one test. `write` takes a map of paths to contents, and returns the folder. */
export function scratchFolder({ onTestFinished }) {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'trueup-test-')));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  const write = (files) => {
    for (const [name, content] of Object.entries(files)) {
      mkdirSync(dirname(join(folder, name)), { recursive: true });
      writeFileSync(join(folder, name), asText(content));
    }
    return folder;
  };
  return { folder, write };
}
