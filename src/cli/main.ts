#!/usr/bin/env node
import { VERSION } from '../base/version.ts';

const argv = process.argv.slice(1);
if (argv.length === 2 && argv[1] === '--version') process.stdout.write(`${VERSION}\n`);
else void import('./process.ts').then(({ runAsProcess }) => runAsProcess(argv));
