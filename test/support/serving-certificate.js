// Gives an API server the certificate that it would make itself, but with EC keys, which cost far less than RSA keys
// to make and to sign with. lean-programs.js runs this with the server's own arguments.

import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { authority, bundle, certificate, EXTENSIONS } from './certificates.js';

const FLAG = '--cert-dir=';
const folder = process.argv.find((argument) => argument.startsWith(FLAG)).slice(FLAG.length);

if (!existsSync(join(folder, 'apiserver.key'))) {
  const issuer = authority(`127.0.0.1-ca@${Date.now()}`);
  const server = certificate({
    issuer,
    hosts: ['kubernetes.default.svc', 'kubernetes.default', 'kubernetes', '127.0.0.1', '127.96.0.1'],
    extensions: [EXTENSIONS.extendedKeyUsage('server')],
  });
  mkdirSync(folder, { recursive: true });
  // The sandbox reads the certificate once the key is there.
  writeFileSync(join(folder, 'apiserver.crt'), bundle(server, issuer));
  writeFileSync(join(folder, 'apiserver.key'), server.key, { mode: 0o600 });
}
