#!/usr/bin/env node
import { VERSION } from '../base/version.ts';

const args = process.argv.slice(2);
if (args.length === 1 && args[0] === '--version') {
  process.stdout.write(`${VERSION}\n`);
} else {
  void import('./program.ts').then(async ({ runCommandLine }) => {
    const code = await runCommandLine(args);
    // Ending by itself, Node would first tidy a heap that nobody needs.
    process.stderr.write('', () => process.stdout.write('', () => process.exit(code)));
  });
}
