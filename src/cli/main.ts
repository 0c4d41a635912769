#!/usr/bin/env node
import { VERSION } from '../base/version.ts';

const argv = process.argv.slice(1);
const run = (): void => void import('./process.ts').then(({ runAsProcess }) => runAsProcess(argv));
// If the version cannot be written, the whole program fails in the same way, and says so.
if (argv.length === 2 && argv[1] === '--version') process.stdout.once('error', run).write(`${VERSION}\n`);
else run();
