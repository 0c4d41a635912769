// The thread that evaluates TypeScript sources, as a module that exports its code. A program's own bundler
// can take that along, as it could not take a file that is found at run time.

/** jiti's usual entry finds Babel at run time, in its own folder. */
const alias = { jiti: 'jiti/static' };

const asText = {
  name: 'as-text',
  generateBundle(_, files) {
    for (const file of Object.values(files))
      file.code = `module.exports = ${JSON.stringify(`${file.code}\n//# sourceURL=trueup:module-worker`)};\n`;
  },
};

export const moduleWorkerBundle = {
  platform: 'node',
  input: 'src/sources/formats/module-worker.ts',
  resolve: { alias },
  plugins: [asText],
  output: { format: 'cjs', file: 'dist/module-worker.cjs', codeSplitting: false, minify: true, keepNames: true },
};
