// Makes a certificate. Node can read X.509 but not write it. Import this file lazily: the library is slow to load.

// oxlint-disable-next-line import/no-unassigned-import -- the library needs this polyfill
import 'reflect-metadata';
import { KeyObject, randomBytes, webcrypto } from 'node:crypto';
import { isIP } from 'node:net';
import * as x509 from '@peculiar/x509';

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
/** For an API server whose clock is behind ours. */
const BACKDATING = 60 * 60_000;

/** Self-signed, and no CA: it is trusted as it stands, and its key can vouch for no other name. */
export async function issueCertificate(
  host: string,
  now: number,
  lifetime: number,
): Promise<{ cert: string; key: string }> {
  const keys = await webcrypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    // A bundle holds several at once, and clients tell them apart by name.
    name: `CN=trueup-webhook-${randomBytes(4).toString('hex')}`,
    notBefore: new Date(now - BACKDATING),
    notAfter: new Date(now + lifetime),
    keys,
    signingAlgorithm: ALGORITHM,
    extensions: [
      new x509.BasicConstraintsExtension(false, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
      new x509.SubjectAlternativeNameExtension([{ type: isIP(host) ? 'ip' : 'dns', value: host }]),
    ],
  });
  const key = KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' });
  return { cert: `${certificate.toString('pem')}\n`, key: key.toString() };
}
