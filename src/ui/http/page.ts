// Serves the page's files. They are read once, so no request's path ever reaches the file system.

import { readdirSync, readFileSync } from 'node:fs';
import type { ServerResponse } from 'node:http';
import { extname, join, sep } from 'node:path';
import { gzipSync } from 'node:zlib';
import { attempt, TrueupError } from '../../base/errors.ts';
import { distFile } from '../../base/package.ts';
import { send, takesGzip } from './respond.ts';

const TYPES: Readonly<Record<string, string>> = {
  '.css': 'text/css; charset=utf-8',
  '.html': 'text/html; charset=utf-8',
  '.ico': 'image/x-icon',
  '.js': 'text/javascript; charset=utf-8',
  '.png': 'image/png',
  '.svg': 'image/svg+xml',
  '.woff2': 'font/woff2',
};

/** These have a hash of their content in their name. */
const ASSETS = '/assets/';

export class Page {
  readonly #files = new Map<string, { type: string; bytes: Buffer; compressed?: Buffer }>();

  constructor(folder = distFile('web')) {
    for (const name of attempt(() => readdirSync(folder, { recursive: true, encoding: 'utf8' })) ?? []) {
      const type = TYPES[extname(name)];
      if (type) this.#files.set(`/${name.replaceAll(sep, '/')}`, { type, bytes: readFileSync(join(folder, name)) });
    }
  }

  /** Every view has an address of its own, and all of them get the one page. */
  serve(response: ServerResponse, path: string): void {
    const isAsset = path.startsWith(ASSETS);
    const file = this.#files.get(path) ?? (isAsset ? undefined : this.#files.get('/index.html'));
    if (!file) throw new TrueupError({ code: 'NotFound', message: 'there is no such file' });
    const headers = {
      'content-type': file.type,
      'cache-control': isAsset ? 'public, max-age=31536000, immutable' : 'no-cache',
    };
    if (!takesGzip(response.req)) return send(response, 200, headers, file.bytes);
    send(response, 200, { ...headers, 'content-encoding': 'gzip' }, (file.compressed ??= gzipSync(file.bytes)));
  }
}
