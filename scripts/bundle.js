import { chmodSync, cpSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { builtinModules } from 'node:module';
import { resolve } from 'node:path';
import { build } from 'rolldown';
import { esmExternalRequirePlugin } from 'rolldown/plugins';
import { moduleWorkerBundle } from './support/bundle-module-worker.js';
import { WEB_LIBRARIES, webBundle } from './support/bundle-web.js';

rmSync('dist', { recursive: true, force: true });
const shared = {
  platform: 'node',
  // This build uses the platform's TextDecoder. The default one loads tables of legacy encodings, at 3 ms a start.
  resolve: {
    alias: { '@exodus/bytes/encoding-browser.js': resolve('node_modules/@exodus/bytes/encoding-browser.browser.js') },
  },
  external: [
    '#module-worker',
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

// prom-client requires Node's own modules, which fails once esbuild has made ESM of a program. Here it imports them.
const library = {
  ...shared,
  input: ['src/index.ts', 'src/controller.ts', 'src/state.ts', 'src/testing.ts'],
  external: shared.external.filter((name) => name !== 'prom-client'),
  plugins: [esmExternalRequirePlugin({ external: builtinModules })],
  output: { dir: 'dist' },
};
const METRICS_LIBRARIES = ['prom-client', '@opentelemetry/api', 'bintrees', 'tdigest'];

// Only for Jest, whose own `require` cannot load an ES module. Node and bundlers take the other copy in both formats.
const ESM_ONLY_LIBRARIES = ['@marcbachmann/cel-js', '@peculiar/x509', 'age-encryption'];
const jestLibrary = {
  ...shared,
  input: library.input,
  external: shared.external.filter((name) => !ESM_ONLY_LIBRARIES.includes(name)),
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

function withDependencies(name) {
  const { dependencies = {} } = JSON.parse(readFileSync(`node_modules/${name}/package.json`, 'utf8'));
  return [name, ...Object.keys(dependencies).flatMap(withDependencies)];
}

// What is bundled must bring its licence along.
const notices = [
  '@exodus/bytes',
  'commander',
  'get-tsconfig',
  'jiti',
  'resolve-pkg-maps',
  'zod',
  ...METRICS_LIBRARIES,
  ...WEB_LIBRARIES,
  ...new Set(ESM_ONLY_LIBRARIES.flatMap(withDependencies)),
].map((name) => {
  const file = readdirSync(`node_modules/${name}`).find((one) => /^licen[cs]e/i.test(one));
  return `${name}\n\n${readFileSync(`node_modules/${name}/${file}`, 'utf8')}`;
});
mkdirSync('dist/types', { recursive: true });
writeFileSync('dist/THIRD-PARTY-NOTICES', notices.join('\n'));

// The compiler writes the other declarations, and passes over these.
cpSync('src/objects/built-in-kinds', 'dist/types/objects/built-in-kinds', { recursive: true });

// Node can require an ES module, but under `module: node16` the compiler does not know that. Declarations that count
// as CommonJS can be imported from both formats, and as there is one copy, a type is the same in both.
writeFileSync('dist/types/package.json', '{ "type": "commonjs" }\n');

// Loading a hundred small modules would take longer than planning an unchanged app, so both are bundled. The command
// is CommonJS because Node starts that some 40 ms sooner.
await build([
  webBundle,
  moduleWorkerBundle,
  library,
  { ...jestLibrary, output: { ...commonJs, dir: 'dist/commonjs', dynamicImportInCjs: false } },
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
