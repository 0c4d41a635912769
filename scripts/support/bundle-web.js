// Builds the web page into dist/web. Every asset has a hash in its name, so that browsers may keep it for ever.

import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';

const read = (path) => readFileSync(`web/${path}`, 'utf8');

/** Their licences go into the package's notices. */
export const WEB_LIBRARIES = ['@dagrejs/dagre', '@dagrejs/graphlib', 'diff', 'preact'];

const page = {
  name: 'page',
  generateBundle(_, bundle) {
    const emit = (extension, source) => {
      const fileName = `assets/${createHash('sha256').update(source).digest('hex').slice(0, 10)}.${extension}`;
      this.emitFile({ type: 'asset', fileName, source });
      return fileName;
    };
    // Each sheet names its cascade layer, so their order does not matter.
    const sheets = readdirSync('web', { recursive: true }).filter((path) => path.endsWith('.css'));
    const html = read('index.html')
      .replace('assets/icon.svg', emit('svg', read('icon.svg')))
      .replace('assets/main.css', emit('css', ['@layer base, ui, screens;', ...sheets.sort().map(read)].join('\n')))
      .replace('assets/main.js', Object.values(bundle).find(({ isEntry }) => isEntry).fileName);
    this.emitFile({ type: 'asset', fileName: 'index.html', source: html });
  },
};

export const webBundle = {
  input: 'web/main.tsx',
  platform: 'browser',
  tsconfig: 'web/tsconfig.json',
  plugins: [page],
  output: {
    dir: 'dist/web',
    minify: true,
    entryFileNames: 'assets/[name]-[hash].js',
    chunkFileNames: 'assets/[name]-[hash].js',
  },
};
