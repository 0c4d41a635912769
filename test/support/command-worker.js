// A process that runs one command line after another, so that each finds the built code loaded and compiled.
// command.js starts it. Commands write to its real stdout and stderr, as do the programs that they start.

import { createRequire } from 'node:module';
import { Readable } from 'node:stream';

const { main } = createRequire(import.meta.url)('../../dist/cli/program.cjs');
const { stdout, stderr } = process;
// Every command listens for errors on the two streams.
for (const stream of [stdout, stderr]) stream.setMaxListeners(0);
const flush = (stream, text) => new Promise((resolve) => stream.write(text, resolve));
let interrupt;

async function runCommand({ args, cwd, env, input, timings, end }) {
  process.chdir(cwd);
  // For Node's own lookups, such as of the temporary folder, and for users' modules.
  for (const name of Object.keys(process.env)) if (!(name in env)) delete process.env[name];
  Object.assign(process.env, env);
  const { signal } = (interrupt = new AbortController());
  const stdin = Readable.from(input ? [Buffer.from(input)] : []);
  // An uncaught exception ends this process, and the test sees the stack and the exit code.
  const crashed = new Promise(() => {});
  const code = await main(['trueup', ...args], { env, stdin, stdout, stderr, signal, crashed, timings });
  interrupt.abort(new Error('the command has ended'));
  await Promise.all([flush(stdout, `${end}${code}\n`), flush(stderr, `${end}${code}\n`)]);
}

process.on('message', (message) =>
  message === 'interrupt' ? interrupt.abort(new Error('interrupted')) : void runCommand(message),
);
process.on('disconnect', () => process.exit());
