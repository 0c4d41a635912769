// The system's roots, found as Go's crypto/x509 finds them. Node would use the list that it was built with.

import { readdirSync, readFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import tls from 'node:tls';
import { attempt } from '../../../base/errors.ts';
import type { Environment } from '../../../base/programs.ts';
import { certificatesIn } from './roots.ts';

/** The first that exists is read. */
const BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/pki/tls/cacert.pem',
  '/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem',
  '/etc/ssl/cert.pem',
];
/** Every file of each is read. */
const FOLDERS = ['/etc/ssl/certs', '/etc/pki/tls/certs'];

export function systemRoots({ SSL_CERT_FILE, SSL_CERT_DIR, NODE_EXTRA_CA_CERTS }: Environment): string[] {
  const bundle = (SSL_CERT_FILE ? [SSL_CERT_FILE] : BUNDLES).find((file) => textOf(file) !== undefined);
  const inFolders = (SSL_CERT_DIR ? SSL_CERT_DIR.split(delimiter) : FOLDERS).flatMap(filesIn);
  const found = [bundle, ...inFolders].flatMap(certificatesInFile);
  // macOS and Windows keep their roots elsewhere, and a slim image has none.
  const needsNodes = /darwin|win32/.test(process.platform) || !(found.length > 0 || SSL_CERT_FILE || SSL_CERT_DIR);
  return [...new Set([...found, ...(needsNodes ? nodesRoots() : []), ...certificatesInFile(NODE_EXTRA_CA_CERTS)])];
}

/** Node's own list and, from Node 22.15, the keychain or the certificate store. */
function nodesRoots(): string[] {
  const { getCACertificates } = tls as { getCACertificates?: (store: 'system') => string[] };
  return [...tls.rootCertificates, ...(getCACertificates?.('system') ?? [])];
}

function textOf(file: string): string | undefined {
  return attempt(() => readFileSync(file, 'latin1'));
}

function filesIn(folder: string): string[] {
  return attempt(() => readdirSync(folder).map((name) => join(folder, name))) ?? [];
}

function certificatesInFile(file: string | undefined): string[] {
  return certificatesIn((file && textOf(file)) ?? '');
}
