// The thread that evaluates TypeScript sources, as a module that exports its code. A program's own bundler
// can take that along, as it could not take a file that is found at run time.

import { gzipSync } from 'node:zlib';

/** jiti's usual entry finds Babel at run time, in its own folder. */
const alias = { jiti: 'jiti/static' };

/** Babel would be nine tenths of the code, and is not needed when all modules are cached. So it is unpacked on demand. */
const lazyBabel = {
  name: 'lazy-babel',
  transform: {
    filter: { id: /jiti[\\/]dist[\\/]babel\.cjs$/ },
    handler: (code) => `let babel;
      module.exports = (options) => {
        if (!babel) {
          const code = require('node:zlib').gunzipSync(Buffer.from('${gzipSync(code).toString('base64')}', 'base64'));
          new Function('module', 'require', code.toString())((babel = {}), require);
        }
        return babel.exports(options);
      };`,
  },
};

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
  plugins: [lazyBabel, asText],
  output: { format: 'cjs', file: 'dist/module-worker.cjs', codeSplitting: false, minify: true, keepNames: true },
};
