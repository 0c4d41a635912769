import { defineConfig } from 'rolldown';

// Bundled because loading a hundred small modules would take longer than planning an unchanged app.
export default defineConfig({
  input: { trueup: 'src/cli/main.ts', index: 'src/index.ts', 'simulated-node': 'src/sandbox/simulated-node.ts' },
  platform: 'node',
  external: ['commander', 'diff', 'js-yaml'],
  output: { dir: 'dist', cleanDir: true },
});
