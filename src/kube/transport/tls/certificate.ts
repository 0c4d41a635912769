// The parts of a certificate that Node's X509Certificate does not show, read from its DER (RFC 5280, section 4.1).

import type { X509Certificate } from 'node:crypto';

/** Identifiers are the hexadecimal bytes of an OID. */
export interface CertificateFields {
  readonly signatureAlgorithm: string;
  readonly issuer: Buffer;
  readonly subject: Buffer;
  readonly extensions: readonly { readonly id: string; readonly isCritical: boolean }[];
  /** How many more authorities may stand between this one and a server. */
  readonly maxPathLength: number;
}

interface Element {
  readonly tag: number;
  readonly content: Buffer;
}

const TAGS = { boolean: 0x01, integer: 0x02, version: 0xa0, extensions: 0xa3 };
export const BASIC_CONSTRAINTS = '551d13';

/** Throws if the certificate is not DER. */
export function fieldsOf({ raw }: X509Certificate): CertificateFields {
  const signed = inside(inside(elementsOf(raw)[0])[0]).filter(({ tag }) => tag !== TAGS.version);
  const [_serial, algorithm, issuer, _validity, subject] = signed;
  const wrapper = signed.find(({ tag }) => tag === TAGS.extensions);
  const extensions = (wrapper ? inside(inside(wrapper)[0]) : []).map(inside).map(([id, ...rest]) => ({
    id: id!.content.toString('hex'),
    isCritical: rest.some(({ tag, content }) => tag === TAGS.boolean && content[0] !== 0),
    value: rest.at(-1),
  }));
  const constraints = extensions.find(({ id }) => id === BASIC_CONSTRAINTS);
  const limit = constraints && inside(inside(constraints.value)[0]).find(({ tag }) => tag === TAGS.integer)?.content;
  return {
    signatureAlgorithm: inside(algorithm)[0]!.content.toString('hex'),
    issuer: issuer!.content,
    subject: subject!.content,
    extensions,
    maxPathLength: limit ? limit.readIntBE(0, limit.length) : Infinity,
  };
}

function inside(element: Element | undefined): Element[] {
  return elementsOf(element!.content);
}

function elementsOf(bytes: Buffer): Element[] {
  const elements: Element[] = [];
  for (let at = 0; at < bytes.length;) {
    // A length above 127 is given as a count of the bytes that hold it.
    const first = bytes.readUInt8(at + 1);
    const start = at + 2 + (first < 0x80 ? 0 : first - 0x80);
    const end = start + (first < 0x80 ? first : bytes.readUIntBE(at + 2, first - 0x80));
    elements.push({ tag: bytes.readUInt8(at), content: bytes.subarray(start, end) });
    at = end;
  }
  return elements;
}
