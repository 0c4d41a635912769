#!/usr/bin/env node
import { VERSION } from '../base/version.ts';
import type * as entry from './process.ts';

const argv = process.argv.slice(1);

async function run(): Promise<void> {
  const { BundleLoader } = await import('./code-cache.ts');
  const command = /^[a-z]{1,20}$/.exec(argv[1] ?? '')?.[0] ?? 'help';
  const loader = new BundleLoader(import.meta.dirname, command, process.env);
  // A command that has failed may not have come to most of its code.
  process.once('exit', (code) => code < 2 && loader.save());
  await (loader.load('process.cjs') as typeof entry).runAsProcess(argv);
}

// If the version cannot be written, the whole program fails in the same way, and says so.
if (argv.length === 2 && argv[1] === '--version') process.stdout.once('error', () => void run()).write(`${VERSION}\n`);
else void run();
