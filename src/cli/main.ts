#!/usr/bin/env node
import { VERSION } from '../base/version.ts';

async function main(args: readonly string[]): Promise<void> {
  const code = await (await import('./program.ts')).runCommandLine(args);
  // Ending by itself, Node would first tidy a heap that nobody needs, and wait for any timer that a module left.
  process.stderr.write('', () => process.stdout.write('', () => process.exit(code)));
}

const args = process.argv.slice(2);
if (args.length === 1 && args[0] === '--version') process.stdout.write(`${VERSION}\n`);
else void main(args);
