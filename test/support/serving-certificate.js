// Gives an API server one self-signed EC certificate. It would make itself a chain of two with RSA keys, which costs far
// more to make, and to parse and verify at every connection. lean-programs.js runs this with the server's own arguments.

import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { certificate, EXTENSIONS } from './certificates.js';

const FLAG = '--cert-dir=';
const folder = process.argv.find((argument) => argument.startsWith(FLAG)).slice(FLAG.length);

if (!existsSync(join(folder, 'apiserver.key'))) {
  const server = certificate({
    hosts: ['kubernetes.default.svc', 'kubernetes.default', 'kubernetes', '127.0.0.1', '127.96.0.1'],
    extensions: [EXTENSIONS.extendedKeyUsage('server')],
  });
  mkdirSync(folder, { recursive: true });
  // The sandbox reads the certificate once the key is there.
  writeFileSync(join(folder, 'apiserver.crt'), server.cert);
  writeFileSync(join(folder, 'apiserver.key'), server.key, { mode: 0o600 });
}
