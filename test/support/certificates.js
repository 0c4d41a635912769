// Makes certificates, odd and faulty ones included, without starting a program for each.

import { generateKeyPairSync, randomBytes, sign } from 'node:crypto';

const DAY = 86_400_000;
const USAGES = { server: '2b06010505070301', client: '2b06010505070302', any: '551d2500' };
const SIGNATURES = { 'ec sha256': '2a8648ce3d040302', 'ec sha1': '2a8648ce3d0401', 'rsa sha256': '2a864886f70d01010b' };

function der(tag, ...parts) {
  const content = Buffer.concat(parts.filter(Boolean).map((part) => Buffer.from(part)));
  const { length } = content;
  const size = length < 0x80 ? [length] : length < 0x100 ? [0x81, length] : [0x82, length >> 8, length & 0xff];
  return Buffer.concat([Buffer.from([tag, ...size]), content]);
}

const sequence = (...parts) => der(0x30, ...parts);
const oid = (hex) => der(0x06, Buffer.from(hex, 'hex'));
const TRUE = der(0x01, [0xff]);
const extension = (id, value, isCritical) => sequence(oid(id), isCritical && TRUE, der(0x04, value));
const attribute = (id, text) => text !== undefined && der(0x31, sequence(oid(id), der(0x0c, text)));
const nameOf = (common, organization) => sequence(attribute('55040a', organization), attribute('550403', common));
const time = (days) => der(0x17, new Date(Date.now() + days * DAY).toISOString().replace(/^..|[-:T]|\.\d+/g, ''));

function alternativeName(host) {
  if (host === '::1') return der(0x87, [...Buffer.alloc(15), 1]);
  return /^[\d.]+$/.test(host) ? der(0x87, host.split('.').map(Number)) : der(0x82, host);
}

/** For `extensions`. */
export const EXTENSIONS = {
  netscapeClient: extension('6086480186f8420101', der(0x03, [7, 0x80])),
  keyUsage: (bits) => extension('551d0f', der(0x03, [0, bits]), true),
  extendedKeyUsage: (usage) => extension('551d25', sequence(oid(USAGES[usage]))),
  onlyUnder: (domain) => extension('551d1e', sequence(der(0xa0, sequence(der(0x82, domain))))),
  unknownAndCritical: extension('2a0304', der(0x05), true),
};

/** A server's certificate and key, as PEM. With no `issuer` it is self-signed. It has no key identifiers. */
export function certificate({
  name = 'server',
  organization,
  issuer,
  hosts = ['127.0.0.1'],
  days = [-1, 1],
  hash = 'sha256',
  extensions = [],
  keys = generateKeyPairSync('ec', { namedCurve: 'P-256' }),
} = {}) {
  const signer = (issuer?.keys ?? keys).privateKey;
  const algorithm = sequence(oid(SIGNATURES[`${signer.asymmetricKeyType} ${hash}`]));
  const all = [hosts.length > 0 && extension('551d11', sequence(...hosts.map(alternativeName))), ...extensions];
  const signed = sequence(
    der(0xa0, der(0x02, [2])),
    der(0x02, [1], randomBytes(8)),
    algorithm,
    nameOf(issuer?.name ?? name),
    sequence(...days.map(time)),
    nameOf(name, organization),
    keys.publicKey.export({ type: 'spki', format: 'der' }),
    all.some(Boolean) && der(0xa3, sequence(...all)),
  );
  const whole = sequence(signed, algorithm, der(0x03, [0], sign(hash, signed, signer)));
  const lines = whole.toString('base64').replace(/.{1,64}/g, '$&\n');
  const cert = `-----BEGIN CERTIFICATE-----\n${lines}-----END CERTIFICATE-----\n`;
  return { name, keys, cert, key: keys.privateKey.export({ type: 'pkcs8', format: 'pem' }) };
}

export function authority(name, { maxPathLength, extensions = [], ...rest } = {}) {
  const constraints = sequence(TRUE, maxPathLength !== undefined && der(0x02, [maxPathLength]));
  return certificate({ name, hosts: [], extensions: [extension('551d13', constraints, true), ...extensions], ...rest });
}

/** Certificates, or any text, as one file. */
export const bundle = (...parts) => parts.map((part) => part.cert ?? part).join('');

/** The options for a TLS server that presents this chain, however weak. */
export const serving = (...chain) => ({ cert: bundle(...chain), key: chain[0].key, ciphers: 'DEFAULT:@SECLEVEL=0' });
