#!/usr/bin/env node
import { VERSION } from '../base/version.ts';

const args = process.argv.slice(2);
if (args.length === 1 && args[0] === '--version') {
  process.stdout.write(`${VERSION}\n`);
} else {
  const { runCommandLine } = await import('./program.ts');
  process.exitCode = await runCommandLine(args);
}
