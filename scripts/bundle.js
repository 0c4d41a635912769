import { chmodSync, cpSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { build } from 'rolldown';
import { WEB_LIBRARIES, webBundle } from './support/bundle-web.js';

rmSync('dist', { recursive: true, force: true });
const shared = {
  platform: 'node',
  // This build uses the platform's TextDecoder. The default one loads tables of legacy encodings, at 3 ms a start.
  resolve: {
    alias: { '@exodus/bytes/encoding-browser.js': resolve('node_modules/@exodus/bytes/encoding-browser.browser.js') },
  },
  external: [
    '@cfworker/json-schema',
    '@marcbachmann/cel-js',
    '@peculiar/x509',
    'age-encryption',
    'croner',
    'diff',
    'fast-json-patch',
    'jiti',
    'js-yaml',
    'openid-client',
    'picomatch',
    'prom-client',
    're2js',
    'reflect-metadata',
    'semver',
    /^tar\//,
  ],
};

const commonJs = {
  format: 'cjs',
  strict: true,
  comments: false,
  entryFileNames: '[name].cjs',
  chunkFileNames: '[name]-[hash].cjs',
};

/** One other character would make V8 hold, and decode, the whole file at two bytes a character. */
const asciiOnly = {
  name: 'ascii-only',
  renderChunk: (code) =>
    code.replace(/[\u0080-\uffff]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`),
};

// What is bundled into the command must bring its licence along.
const notices = ['@exodus/bytes', 'commander', 'get-tsconfig', 'resolve-pkg-maps', 'zod', ...WEB_LIBRARIES].map(
  (name) => `${name}\n\n${readFileSync(`node_modules/${name}/LICENSE`, 'utf8')}`,
);
mkdirSync('dist');
writeFileSync('dist/THIRD-PARTY-NOTICES', notices.join('\n'));

// The compiler writes the other declarations, and passes over these.
cpSync('src/objects/built-in-kinds', 'dist/types/objects/built-in-kinds', { recursive: true });

// Loading a hundred small modules would take longer than planning an unchanged app, so both are bundled. The command
// is CommonJS because Node starts that some 40 ms sooner.
await build([
  webBundle,
  { ...shared, input: ['src/index.ts', 'src/controller.ts', 'src/testing.ts'], output: { dir: 'dist' } },
  // Only for Jest, whose own `require` cannot load an ES module. Node and bundlers take the other copy in both formats.
  {
    ...shared,
    input: ['src/index.ts', 'src/controller.ts', 'src/testing.ts'],
    output: { ...commonJs, dir: 'dist/commonjs', dynamicImportInCjs: false },
  },
  // The server's renderer has a bundle of its own, so that it loads nothing that only the command needs.
  {
    ...shared,
    input: { main: 'src/server/render/child/main.ts' },
    checks: { ineffectiveDynamicImport: false },
    output: { ...commonJs, dir: 'dist/renderer' },
  },
  {
    ...shared,
    input: {
      process: 'src/cli/process.ts',
      // For the tests, which call `main` in a process that is already warm.
      program: 'src/cli/program.ts',
      'module-worker': 'src/sources/formats/module-worker.ts',
      'sandbox-supervisor': 'src/sandbox/supervisor.ts',
      'simulated-node': 'src/sandbox/simulated-node.ts',
    },
    plugins: [asciiOnly],
    // src/cli/code-cache.ts runs these files as scripts, which have no `import()`.
    output: { ...commonJs, dir: 'dist/cli', dynamicImportInCjs: false },
  },
  {
    ...shared,
    input: { trueup: 'src/cli/main.ts' },
    plugins: [{ name: 'executable', writeBundle: () => chmodSync('dist/cli/trueup.cjs', 0o755) }],
    output: { ...commonJs, dir: 'dist/cli' },
  },
]);
